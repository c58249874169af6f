"""The inputs on which gloam is compared with GLM-TTS's own modules, and the random numbers that both are given."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import audio_utils

from reference.checkpoints import Tensors
from reference.glm_tts import CODES, TINY, normal
from reference.speech import ROOT, read_audio, write_wav

EXPECTED = ROOT / "tests/e2e/glm_tts_expected.safetensors"
SAMPLE = ROOT / "examples/dusk.flac"
SPEECH_RATE = 24000

# A whole narration. The text is already as it is spoken, and it is long enough for a piece to be forgotten.
SEED = 7
VOICE_SECONDS = 9  # More than two of the speech tokenizer's blocks.
TRANSCRIPT = "the light is fading over the harbor."
PIECES = [
    "a ferry waited at the pier until the evening bell had rung, and then it slowly made its way across the quiet "
    "water to the island on the other side. nobody on the shore had seen it leave.",
    "for every window in the little town was shuttered early in the winter, and the only lamp still burning was the "
    "baker's. by morning there was frost on every rope and railing.",
    "and the gulls were standing in a row along the roof as if they had been waiting there all night. it never came "
    "back to the harbor.",
]
RATIOS = (2.2, 2.6)

# (temperature, top k, top p, window, threshold)
SAMPLINGS = [(1, 25, 0.8, 10, 0.1), (0.7, 4, 0.95, 6, 0.3), (1.5, 50, 0.5, 20, 0.1)]


def codes(name: str, count: int) -> Any:
    return (normal(name, count).abs() * 1e6).long() % CODES


def voice_inputs() -> Tensors:
    """Its length leaves the last key of the speech tokenizer masked."""
    return {"at_16k": torch.from_numpy(read_audio(SAMPLE)[:19400]), "at_24k": normal("at_24k", 12100) * 0.1}


def save_long_voice(path: Path) -> Path:
    """The sample over and over, for a little more than the 30 s that the speech tokenizer takes at once."""
    return write_wav(path, np.resize(read_audio(SAMPLE), 39 * 16000 + 200))


def llama_ids() -> Any:
    text = codes("text", 20) % TINY.text_tokens
    return torch.cat([text, torch.tensor([TINY.begin_audio]), codes("voice", 30) + TINY.first_code])


def flow_inputs(new_codes: int) -> Tensors:
    """With 37 new codes there are 57 in all, which give 113 frames and not 114."""
    return {
        "voice_codes": codes("voice", 20),
        "voice_mel": normal("voice_mel", 39, 80) * 2 - 5,
        "speaker": torch.nn.functional.normalize(normal("speaker", 1, 192)),
        "codes": codes("codes", new_codes),
        "noise": normal("flow_noise", 2 * (20 + new_codes), 80),
    }


def vocoder_inputs(frames: int) -> Tensors:
    return {
        "mel": normal("mel", frames, 80),
        "noise": normal("source_noise", 480 * frames, 9),
        "source": normal("source", 480 * frames) * 0.1,
    }


def sampler_inputs() -> Tensors:
    """A few tokens are likely throughout, so that there are repeats."""
    logits = normal("logits", 400, 300) + 2.5 * normal("favourites", 300)
    return {"logits": logits, "uniforms": torch.special.ndtr(normal("uniforms", 800))}


def seeded_uniforms(seed: int) -> Iterator[float]:
    """The top 53 bits of each value of C++'s mt19937_64."""
    state = [seed]
    for index in range(1, 312):
        state.append((6364136223846793005 * (state[-1] ^ state[-1] >> 62) + index) % 2**64)
    while True:
        for index in range(312):
            joined = state[index] >> 31 << 31 | state[(index + 1) % 312] % 2**31
            value = state[index] = state[(index + 156) % 312] ^ joined >> 1 ^ joined % 2 * 0xB5026F5AA96619E9
            value ^= value >> 29 & 0x5555555555555555
            value ^= value << 17 & 0x71D67FFFEDA60000
            value ^= value << 37 & 0xFFF7EEE000000000
            yield ((value ^ value >> 43) >> 11) / 2**53


def seeded_normals(seed: int, count: int) -> Any:
    """By Box and Muller's method. `count` is even."""
    first, second = np.fromiter(islice(seeded_uniforms(seed), count), float).reshape(-1, 2).T
    points = np.sqrt(-2 * np.log(1 - first)) * np.exp(2j * math.pi * second)
    return torch.from_numpy(points.view(float)).float()


def kaldi_fbank(samples: Any) -> Any:
    """[frames, 80], less each bin's mean."""
    filters = audio_utils.mel_filter_bank(257, 80, 20, 8000, 16000, mel_scale="kaldi", triangularize_in_mel_space=True)
    window = audio_utils.window_function(400, "povey", periodic=False)
    options = {"preemphasis": 0.97, "mel_floor": 1.1920929e-7, "log_mel": "log", "remove_dc_offset": True}
    bank = audio_utils.spectrogram(samples.numpy(), window, 400, 160, 512, 2, False, mel_filters=filters, **options).T
    return torch.from_numpy(bank - bank.mean(0))


def band_levels(sound: Any) -> Any:
    """The log energy of 8 bands in every 20 ms. Unlike samples, these bear the drift of HiFT's F32 phase."""
    frames = sound.reshape(-1, 480) * torch.hann_window(480)
    return torch.fft.rfft(frames).abs()[:, 1:].square().reshape(-1, 8, 30).mean(2).log()
