"""Speech detection, word times and speakers, beside faster-whisper with its own detector and word times."""

import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from bench.contest import Setting, contest
from bench.whisper import faster_whisper_model
from reference.checkpoints import download
from reference.speech import GLOAM, RATE, read_audio
from reference.timing import Span, border_errors, read_turns, read_words, speaker_times

AS_GLOAM = {"beam_size": 1, "temperature": 0, "condition_on_previous_text": False}


def peer_words(model: Any, recording: Path) -> list[Span]:
    segments, _ = model.transcribe(str(recording), language="en", vad_filter=True, word_timestamps=True, **AS_GLOAM)
    return [(word.start, word.end, word.word) for segment in segments for word in segment.words]


def transcript(setting: Setting, command: str, source: Path, *arguments: object) -> Any:
    return json.loads(setting.gloam(command, "-m", source, "--language", "en", "--format", "json", *arguments).stdout)


def our_words(setting: Setting, source: Path, recording: Path, script: str = "") -> list[Span]:
    words = transcript(setting, "transcribe", source, recording, "--word-times", "--script", script)["words"]
    return [(word["start"], word["end"], word["word"]) for word in words]


def timed_words(setting: Setting) -> str:
    """gloam is timed as a whole process, and faster-whisper once it has loaded."""
    source = download("openai/whisper-small")
    model = faster_whisper_model(setting, source, "small")
    hearers = {"gloam, int8": partial(our_words, setting, source), "faster-whisper, int8": partial(peer_words, model)}

    def seconds(name: str, recording: Path = setting.recording) -> float:
        start = time.perf_counter()
        hearers[name](recording)
        return time.perf_counter() - start

    for name in hearers:
        seconds(name, setting.clip)
    title = f"Whisper small with detection and word times, {len(read_audio(setting.recording)) / RATE:.0f} s"
    return str(contest(title, {name: partial(seconds, name) for name in hearers}, setting.rounds))


def live(setting: Setting) -> str:
    """The recording is fed in real time, again and again, for ten minutes."""
    pcm = (np.resize(read_audio(setting.recording), 600 * RATE) * 32767).astype(np.int16).tobytes()
    call = ["transcribe", "-m", download("openai/whisper-base"), "--live", "--raw", RATE, "--format", "tsv", "-"]
    start = time.perf_counter() + 2  # Once the model has loaded.

    def feed(pipe: IO[bytes] | None, block: int = RATE // 10) -> None:
        assert pipe
        with pipe:
            for end in range(block, len(pcm) + 1, block):
                time.sleep(max(start + end / (2 * RATE) - time.perf_counter(), 0))
                pipe.write(pcm[end - block : end])

    command = list(map(str, [GLOAM, *call, "--threads", setting.threads]))
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(feed, process.stdin)
        rows = ((time.perf_counter() - start, line.decode().split("\t")) for line in process.stdout or [])
        delays = [(now, now - int(row[1]) / 1000, row[-1].strip()) for now, row in rows if row[1].isdigit()]
    lines = ["| Minutes | Sentences | Median delay | Longest | Within 2 s |", "|---|---|---|---|---|"]
    for first in (0, 5):
        each = [delay for now, delay, text in delays if (now > 300) == bool(first) and text.endswith((".", "?", "!"))]
        figures = f"{statistics.median(each):.2f} s | {max(each):.2f} s | {sum(delay <= 2 for delay in each)}"
        lines.append(f"| {first} to {first + 5} | {len(each)} | {figures} |")
    return "\n".join(lines)


def words_against_truth(setting: Setting, size: str) -> str:
    truth, source = setting.peer("truth"), download(f"openai/whisper-{size}")
    model = faster_whisper_model(setting, source, size)
    labels = {path: read_words(path.with_suffix(".tsv")) for path in sorted((truth / "words").glob("*.flac"))}
    hearers = {"gloam": partial(our_words, setting, source), "faster-whisper": partial(peer_words, model)}

    def within(heard: dict[Path, list[Span]]) -> str:
        errors = [error for path, words in labels.items() for error in border_errors(words, heard[path])]
        return f"{sum(error <= 0.1 for error in errors) / len(errors):.1%} of {len(errors)}"

    lines = [f"| Whisper {size} | Clips without speech that got text | Word borders within 100 ms |", "|---|---|---|"]
    for name, hear in hearers.items():
        invented = sum(bool(hear(path)) for path in (truth / "nonspeech").iterdir())
        lines.append(f"| {name} | {invented} | {within({path: hear(path) for path in labels})} |")
    scripts = {path: " ".join(word for _, _, word in words) for path, words in labels.items()}
    given = {path: our_words(setting, source, path, script) for path, script in scripts.items()}
    return "\n".join([*lines, f"| gloam, given the true text | | {within(given)} |"])


def speakers_against_truth(setting: Setting) -> str:
    source = download("openai/whisper-base")
    seconds = {}
    for path in sorted((setting.peer("truth") / "turns").glob("*.flac")):
        segments = transcript(setting, "transcribe", source, path, "--speakers", "auto")["segments"]
        heard = [(segment["start"], segment["end"], segment["speaker"]) for segment in segments]
        seconds[path.stem] = speaker_times(read_turns(path.with_suffix(".rttm")), heard)
    seconds["All"] = {kind: sum(each[kind] for each in seconds.values()) for kind in next(iter(seconds.values()))}
    rows = [
        f"| {name} | {each['error'] / each['speech']:.0%} | {each['right']:.1f} of {each['labelled']:.1f} s |"
        for name, each in seconds.items()
    ]
    return "\n".join(["| Meeting | Diarization error | Right speaker, where one is named |", "|---|---|---|", *rows])
