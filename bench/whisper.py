"""Whisper, with its real weights. All decode greedily, in English, with timestamps and without earlier text."""

import json
import math
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from bench.contest import LIMIT, Contender, Setting, contest
from reference.checkpoints import download
from reference.processes import measure
from reference.speech import GLOAM, RATE, english_words, read_audio, read_table, word_errors, write_wav


def whisper_cpp_command(setting: Setting, size: str, recording: Path) -> list[str]:
    """It is given a 16 kHz WAV, so it has nothing to decode."""
    programs, model = setting.peer("whisper_cpp"), setting.work / f"whisper-{size}-q8_0.bin"
    if not model.exists():
        source = download(f"openai/whisper-{size}")
        with tempfile.TemporaryDirectory(dir=setting.work) as folder:
            assets = Path(folder, "whisper/assets")
            assets.mkdir(parents=True)
            np.savez(assets / "mel_filters", mel_80=transformers.WhisperFeatureExtractor().mel_filters.T.astype("f4"))
            measure([sys.executable, setting.peer("whisper_cpp_converter"), source, folder, folder])
            measure([programs / "whisper-quantize", Path(folder, "ggml-model.bin"), model, "q8_0"])
    wav = write_wav(setting.work / "recording.wav", read_audio(recording))
    greedy = ["--beam-size", 1, "--best-of", 1, "--no-fallback", "--max-context", 0, "--language", "en"]
    return list(map(str, [programs / "whisper-cli", "-m", model, "-t", setting.threads, "--no-prints", *greedy, wav]))


def faster_whisper_model(setting: Setting, source: Path, size: str) -> Any:
    import ctranslate2
    import faster_whisper

    converted = setting.work / f"whisper-{size}-ct2"
    if not (converted / "tokenizer.json").exists():
        converter = ctranslate2.converters.TransformersConverter(str(source), copy_files=["tokenizer.json"])
        converter.convert(str(converted), quantization="int8", force=True)
    return faster_whisper.WhisperModel(str(converted), "cpu", compute_type="int8", cpu_threads=setting.threads)


def least_work(setting: Setting, source: Path, recording: Path) -> dict[str, float]:
    """Every window is encoded. Then all are decoded together, and each token reads its window's keys and values."""
    config = transformers.WhisperConfig.from_pretrained(source)
    width, layers, states = config.d_model, config.encoder_layers, config.max_source_positions
    run = setting.gloam("transcribe", "-m", source, "--language", "en", "--format", "json", recording)
    transcript = json.loads(run.stdout)
    windows = math.ceil(transcript["duration"] / 30)
    tokens = sum(len(segment["tokens"]) for segment in transcript["segments"])
    decoder_bytes = layers * 14 * width**2 + config.vocab_size * width
    return {
        "int8": windows * 2 * states * layers * (12 + 2) * width**2,
        "bf16": windows * 4 * states**2 * layers * width,
        "memory": tokens / windows * decoder_bytes + tokens * layers * 2 * states * width * 2,
    }


def word_error_table(source: Path, recording: Path, heard: dict[str, str]) -> str:
    listing = recording.with_name("transcripts.tsv")
    truths = [
        row["transcript"] for row in (read_table(listing) if listing.exists() else []) if row["file"] == recording.name
    ]
    if not truths:
        return f"{listing} does not have {recording.name}, so word errors are not counted."
    words = english_words(source)
    truth = words(truths[0])
    lines = [f"| {name} | {word_errors(truth, words(text)) / len(truth):.2%} |" for name, text in heard.items()]
    return "\n".join([f"| {len(truth)} words | Word error |", "|---|---|", *lines])


def transcription(setting: Setting, recording: Path) -> str:
    """gloam and whisper.cpp are timed as whole processes, and faster-whisper once it has loaded."""
    import faster_whisper

    source = download("openai/whisper-small")
    model = faster_whisper_model(setting, source, "small")
    heard: dict[str, str] = {}

    def process(name: str, command: list[str]) -> float:
        run = measure(command)
        heard[name] = re.sub(r"\[[\d:.]+ --> [\d:.]+\]", "", run.stdout)  # whisper.cpp's times.
        return run.seconds

    def library(name: str, path: Path = recording) -> float:
        greedy = {"language": "en", "beam_size": 1, "temperature": 0, "condition_on_previous_text": False}
        start = time.perf_counter()
        heard[name] = "".join(segment.text for segment in model.transcribe(str(path), **greedy)[0])
        return time.perf_counter() - start

    ours = [str(GLOAM), "transcribe", "-m", str(source), "--language", "en", "--threads", str(setting.threads)]
    faster = f"faster-whisper {faster_whisper.__version__}, int8"
    process("gloam, int8", [*ours, str(setting.clip)])
    library(faster, setting.clip)
    commands = {
        "gloam, int8": [*ours, str(recording)],
        "whisper.cpp, Q8_0": whisper_cpp_command(setting, "small", recording),
    }
    contenders: dict[str, Contender] = {name: partial(process, name, command) for name, command in commands.items()}
    contenders |= {faster: partial(library, faster), LIMIT: setting.floor(**least_work(setting, source, recording))}
    outcome = contest(f"Whisper small, {len(read_audio(recording)) / RATE:.0f} s of speech", contenders, setting.rounds)
    return f"{setting.publish(outcome, '1.5x')}\n\n{word_error_table(source, recording, heard)}"


def seconds_to_a_letter(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        while not (byte := process.stdout.read(1)).isalpha():
            if not byte:
                sys.exit(f"{command[0]} said nothing")
        seconds = time.perf_counter() - start
        process.stdout.read()
    return seconds


def first_word(setting: Setting) -> str:
    ours = [
        GLOAM,
        "transcribe",
        "-m",
        download("openai/whisper-base"),
        "--language",
        "en",
        "--threads",
        setting.threads,
    ]
    commands = {
        "gloam, int8": list(map(str, [*ours, setting.clip])),
        "whisper.cpp, Q8_0": whisper_cpp_command(setting, "base", setting.clip),
    }
    contenders: dict[str, Contender] = {name: partial(seconds_to_a_letter, call) for name, call in commands.items()}
    for contender in contenders.values():
        contender()
    return setting.publish(contest("Whisper base, from the start to the first word", contenders, setting.rounds), "1x")
