"""Scoring word times and speakers against published labels."""

import difflib
import itertools
import re
from pathlib import Path

import numpy as np

from reference.speech import read_table

Span = tuple[float, float, str]


def read_words(path: Path) -> list[Span]:
    return [(float(row["start_s"]), float(row["end_s"]), row["word"]) for row in read_table(path)]


def read_turns(path: Path) -> list[Span]:
    """From an RTTM file."""
    lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
    return [(float(line[3]), float(line[3]) + float(line[4]), line[7]) for line in lines]


def border_errors(truth: list[Span], heard: list[Span]) -> list[float]:
    """In seconds, for the start and the end of each word that the two have in common."""
    spellings = [[re.sub(r"[^\w']", "", word.lower()) for _, _, word in words] for words in (truth, heard)]
    blocks = difflib.SequenceMatcher(None, spellings[0], spellings[1], autojunk=False).get_matching_blocks()
    pairs = [(truth[a + i], heard[b + i]) for a, b, size in blocks for i in range(size)]
    return [round(abs(error), 3) for one, other in pairs for error in (one[0] - other[0], one[1] - other[1])]


def speaker_times(truth: list[Span], heard: list[Span]) -> dict[str, float]:
    """Seconds, under the best pairing of names, with no collar. `speech` counts overlapping speakers each.

    `error` is the numerator of the diarization error rate. `labelled` is the time in which one person speaks and some
    speaker is named, and `right` the part of that with the right one.
    """
    times = np.arange(0.005, max(end for _, end, _ in truth + heard), 0.01)

    def activity(spans: list[Span], least: int) -> list[np.ndarray]:
        names = sorted({name for _, _, name in spans})
        rows = [np.any([(a <= times) & (times < b) for a, b, name in spans if name == each], 0) for each in names]
        return rows + [times < 0] * (least - len(rows))

    theirs = np.array(activity(truth, 1))
    ours = np.array(activity(heard, len(theirs)))
    pairings = itertools.permutations(range(len(ours)), len(theirs))
    agreed = max(((theirs & ours[list(pairing)]).sum(0) for pairing in pairings), key=np.sum)
    alone = (theirs.sum(0) == 1) & ours.any(0)
    frames = {"speech": theirs.sum(), "error": (np.maximum(theirs.sum(0), ours.sum(0)) - agreed).sum()}
    frames |= {"labelled": alone.sum(), "right": agreed[alone].sum()}
    return {name: float(count) / 100 for name, count in frames.items()}
