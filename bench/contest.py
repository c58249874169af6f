"""Taking turns, so that a machine's drift falls on every contender alike."""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.report import Row
from reference.processes import Measurement, measure
from reference.speech import GLOAM

# Does the work once, and returns the seconds that count.
Contender = Callable[[], float]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


@dataclass
class Outcome:
    """The first contender is gloam."""

    title: str
    times: dict[str, list[float]]

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(seconds) for name, seconds in self.times.items()}

    def __str__(self) -> str:
        ours = next(iter(self.medians().values()))
        lines = [f"| {self.title} | Median | Range | Time against gloam's |", "|---|---|---|---|"]
        for name, median in self.medians().items():
            spread = f"{duration(min(self.times[name]))} to {duration(max(self.times[name]))}"
            lines.append(f"| {name} | {duration(median)} | {spread} | {median / ours:.2f}x |")
        return "\n".join(lines)


@dataclass
class Setting:
    threads: int
    rounds: int
    recording: Path
    clip: Path
    work: Path
    avx2: bool
    colibri: str
    crispasr: list[Path] | None
    glm_tts: Path | None
    llama_cpp: Path | None
    whisper_cpp: Path | None
    whisper_cpp_converter: Path | None
    truth: Path | None = None
    glm_ranks: Path | None = None
    release: Path | None = None
    rows: list[Row] = field(default_factory=list)

    def gloam(self, *arguments: object) -> Measurement:
        return measure([GLOAM, *arguments, "--threads", self.threads])

    def bench(self, model: Path, *arguments: object) -> dict[str, float]:
        figures: dict[str, float] = json.loads(self.gloam("bench", "-m", model, "--json", *arguments).stdout)
        return figures

    def peer(self, name: str) -> Path:
        return Path(getattr(self, name) or sys.exit(f"give --{name.replace('_', '-')}"))

    def floor(self, **work: float) -> Contender:
        """The seconds that so many operations, or bytes of memory, take at the rates of this very moment."""

        def contender() -> float:
            rates = json.loads(measure([GLOAM.with_name("limits"), self.threads]).stdout)
            print(f"limits: {rates}", file=sys.stderr)
            return sum(amount / float(rates[kind]) for kind, amount in work.items())

        return contender

    def publish(self, outcome: Outcome, target: str, avx2_target: str = "1x") -> str:
        """Makes a row of gloam against the fastest peer, and returns the whole table."""
        (_, ours), *others = outcome.medians().items()
        floor = outcome.medians().get(LIMIT)
        seconds, peer = min((seconds, name) for name, seconds in others if name != LIMIT)
        self.rows.append(
            Row(
                work=outcome.title + ", AVX2" * self.avx2,
                ours=duration(ours),
                peer=peer,
                theirs=duration(seconds),
                ratio=f"{seconds / ours:.2f}x",
                target=avx2_target if self.avx2 else target,
                share=f"{floor / ours:.0%}" if floor else "",
                rounds=str(self.rounds),
            )
        )
        return str(outcome)


# The name of a contender that is not a peer, but the least time that the machine allows.
LIMIT = "The physical limit"


def timed(work: Callable[[], object]) -> Contender:
    def contender() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return contender


def contest(title: str, contenders: dict[str, Contender], rounds: int) -> Outcome:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            times[name].append(contender())
            print(f"{title}: {name}: {duration(times[name][-1])}", file=sys.stderr, flush=True)
    return Outcome(title, times)


def has_flag(name: str) -> bool:
    return name in Path("/proc/cpuinfo").read_text().split()


def has_vnni() -> bool:
    return has_flag("avx512_vnni") or has_flag("avx_vnni")


def describe_machine(setting: Setting) -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = filter(has_flag, ("avx2", "avx512_vnni", "avx512_bf16", "amx_int8"))
    processor = f"{facts.get('model name')}, family {facts.get('cpu family')}, model {facts.get('model')}"
    return f"{processor} ({', '.join(flags)}); {setting.threads} threads; {setting.rounds} rounds"
