"""The table in docs/performance.md, and its chart. The table is the only record, so new rows are merged into it."""

from dataclasses import astuple, dataclass
from html import escape
from pathlib import Path

HEADER = (
    "| Work | gloam | Fastest peer | Its time | Ratio | Target | Share of the limit | Rounds |\n" + "|---" * 8 + "|\n"
)
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, MARGIN = 400, 300, 36, 16
STYLE = (
    "text{font:13px sans-serif;fill:#1f2328}.peer{font-size:11px;fill:#59636e}"
    ".ahead{fill:#5b4bc4}.behind{fill:#c2410c}line{stroke:#1f2328;stroke-dasharray:3}"
)


@dataclass
class Row:
    work: str
    ours: str
    peer: str
    theirs: str
    ratio: str
    target: str
    share: str
    rounds: str


def merge_into(page: Path, new: list[Row]) -> list[Row]:
    before, rest = page.read_text(encoding="utf-8").split(HEADER)
    table, after = f"\n{rest}".split("\n\n", 1)
    old = [Row(*(cell.strip() for cell in line.split("|")[1:-1])) for line in table.strip().splitlines()]
    rows = list({row.work: row for row in old + new}.values())
    lines = "".join(f"| {' | '.join(astuple(row))} |\n" for row in rows)
    page.write_text(f"{before}{HEADER}{lines}\n{after}", encoding="utf-8")
    return rows


def chart(rows: list[Row]) -> str:
    """A bar for each ratio, and a line where the peer is."""
    ratios = [float(row.ratio.removesuffix("x")) for row in rows]
    unit = BAR_WIDTH / max(*ratios, 1)
    top = MARGIN + 28
    width, height = LABEL_WIDTH + BAR_WIDTH + 70, top + ROW_HEIGHT * len(rows) + MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" rx="6" fill="#fff"/>',
        f'<text x="{MARGIN}" y="{MARGIN + 12}" font-weight="bold">Speed against the fastest peer (dashed)</text>',
    ]
    for index, (row, ratio) in enumerate(zip(rows, ratios, strict=True)):
        y = top + index * ROW_HEIGHT
        kind = "ahead" if ratio >= 1 else "behind"
        parts += [
            f'<text x="{MARGIN}" y="{y + 13}">{escape(row.work)}</text>',
            f'<text x="{MARGIN}" y="{y + 27}" class="peer">{escape(row.peer)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{y + 5}" width="{ratio * unit:.0f}" height="20" class="{kind}"/>',
            f'<text x="{LABEL_WIDTH + max(ratio, 1) * unit + 6:.0f}" y="{y + 20}">{row.ratio}</text>',
        ]
    level = f"{LABEL_WIDTH + unit:.0f}"
    return "\n".join([*parts, f'<line x1="{level}" x2="{level}" y1="{top}" y2="{height - MARGIN}"/>', "</svg>\n"])
