"""The table and the chart that bench/run writes."""

from xml.etree import ElementTree

from bench.contest import LIMIT, Outcome, Setting
from bench.report import HEADER, chart, merge_into
from reference.speech import ROOT


def test_a_new_row_replaces_its_old_self_and_nothing_else(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        f"Before\n\n{HEADER}| A | 1 s | x | 9 s | 9.00x | 2x |  | 1 |\n"
        "| B | 1 s | y | 3 s | 3.00x | 2x |  | 1 |\n\nAfter\n"
    )
    setting = Setting(2, 3, page, page, tmp_path, False, "", None, None, None, None, None)
    setting.publish(Outcome("A", {"gloam": [4, 2, 9], LIMIT: [1], "slow": [8], "fast & <new>": [3]}), "2x")
    rows = merge_into(page, setting.rows)
    assert page.read_text() == (
        f"Before\n\n{HEADER}| A | 4 s | fast & <new> | 3 s | 0.75x | 2x | 25% | 3 |\n"
        "| B | 1 s | y | 3 s | 3.00x | 2x |  | 1 |\n\nAfter\n"
    )
    bars = {part.get("class"): part.get("width") for part in ElementTree.fromstring(chart(rows))}
    assert (bars["behind"], bars["ahead"]) == ("75", "300")


def test_the_chart_is_that_of_the_table(tmp_path):
    (tmp_path / "page.md").write_bytes((ROOT / "docs/performance.md").read_bytes())
    assert chart(merge_into(tmp_path / "page.md", [])) == (ROOT / "docs/speed.svg").read_text()
