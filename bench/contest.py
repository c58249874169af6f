"""Taking turns, so that a machine's drift falls on every contender alike."""

import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reference.processes import Measurement, measure
from reference.speech import GLOAM

# Does the work once, and returns the seconds that count.
Contender = Callable[[], float]


@dataclass
class Setting:
    threads: int
    rounds: int
    recording: Path
    work: Path
    colibri: str
    glm_tts: Path | None

    def gloam(self, *arguments: object) -> Measurement:
        return measure([GLOAM, *arguments, "--threads", self.threads])


def timed(work: Callable[[], object]) -> Contender:
    def contender() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return contender


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def contest(title: str, contenders: dict[str, Contender], rounds: int) -> str:
    """A table of median times. The first contender is gloam."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            times[name].append(contender())
            print(f"{title}: {name}: {duration(times[name][-1])}", file=sys.stderr, flush=True)
    ours = statistics.median(next(iter(times.values())))
    lines = [f"| {title} | Median | Range | Time against gloam's |", "|---|---|---|---|"]
    for name, seconds in times.items():
        median = statistics.median(seconds)
        spread = f"{duration(min(seconds))} to {duration(max(seconds))}"
        lines.append(f"| {name} | {duration(median)} | {spread} | {median / ours:.2f}x |")
    return "\n".join(lines)


def describe_machine(setting: Setting) -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = [flag for flag in ("avx2", "avx512_vnni", "avx512_bf16") if flag in facts.get("flags", "").split()]
    processor = f"{facts.get('model name')}, family {facts.get('cpu family')}, model {facts.get('model')}"
    return f"{processor} ({', '.join(flags)}); {setting.threads} threads; {setting.rounds} rounds"
