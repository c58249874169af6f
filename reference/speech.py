"""Reading and writing audio through the ffmpeg program, and scoring transcripts."""

import csv
import json
import subprocess
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt

ROOT = Path(__file__).resolve().parent.parent
GLOAM = ROOT / "build/release/gloam"
FFMPEG = ROOT / ".env/build/bin/ffmpeg"
RATE = 16000

Samples = npt.NDArray[np.float32]


def read_audio(path: Path, rate: int = RATE) -> Samples:
    """The mean of the channels."""
    command = [str(FFMPEG), "-v", "error", "-i", str(path), "-rematrix_maxval", "1", "-ac", "1", "-ar", str(rate)]
    raw = subprocess.run([*command, "-f", "f32le", "-"], check=True, capture_output=True).stdout
    return np.frombuffer(raw, np.float32).copy()


def write_wav(path: Path, samples: Samples) -> Path:
    """Writes [frames] or [frames, channels] in 16 bits."""
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1 if samples.ndim == 1 else samples.shape[1])
        file.setsampwidth(2)
        file.setframerate(RATE)
        file.writeframes(np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2").tobytes())
    return path


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def english_words(whisper_folder: Path) -> Callable[[str], list[str]]:
    """Splits text into words after Whisper's normalisation, which evens out case, numbers and spellings."""
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    normalize = EnglishTextNormalizer(json.loads((whisper_folder / "normalizer.json").read_text()))
    return lambda text: list(normalize(text.replace("’", "'")).split())


def word_errors(truth: list[str], heard: list[str], *, anywhere: bool = False) -> int:
    """The edit distance; or, if `anywhere`, the distance to the closest stretch of `heard`."""
    row = [0 if anywhere else j for j in range(len(heard) + 1)]
    for i, word in enumerate(truth, 1):
        above, row = row, [i]
        for j, other in enumerate(heard, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (word != other)))
    return min(row) if anywhere else row[-1]
