"""What drafting by lookup gains where text is copied, and costs where it is not, on real weights."""

import sys
from functools import partial
from pydoc_data.topics import topics

from bench.contest import Setting, contest, timed
from reference.checkpoints import download

PASSAGE = " ".join(topics["objects"].split()[6:156])
PROMPTS = {
    "editing a passage": f'Rewrite this text, replacing each "object" with "item":\n\n{PASSAGE}',
    "free prose": "Write a long story about a lighthouse keeper.",
}


def lookup(setting: Setting) -> str:
    """Whole processes, with their loading and their prompts."""
    model = download("HuggingFaceTB/SmolLM2-360M-Instruct")

    def answer(prompt: str, *flags: object) -> str:
        return setting.gloam("chat", "-m", model, "--temperature", 0, "--max-tokens", 200, prompt, *flags).stdout

    tables = []
    for work, prompt in PROMPTS.items():
        ways = {"gloam": partial(answer, prompt), "gloam, --draft 0": partial(answer, prompt, "--draft", 0)}
        if len({way() for way in ways.values()}) > 1:
            sys.exit("drafting changed the text")
        tables.append(
            str(contest(f"SmolLM2-360M, {work}", {name: timed(way) for name, way in ways.items()}, setting.rounds))
        )
    return "\n\n".join(tables)
