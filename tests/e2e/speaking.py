"""Running GLM-TTS, whole and by stages."""

import subprocess
import tempfile

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from harness import run
from reference import tts_cases as cases
from reference.speech import GLOAM, read_audio

# Few codes and one flow step, where the sound itself is not what is tested.
BRIEF = ("--min-ratio", 2, "--max-ratio", 2, "--steps", 1)


def stage(name, model, inputs, device="cpu", precision="f32"):
    matrices = {key: torch.as_tensor(value).float() for key, value in inputs.items()}
    with tempfile.TemporaryDirectory() as folder:
        save_file({key: value.reshape(len(value), -1).contiguous() for key, value in matrices.items()}, f"{folder}/in")
        command = [GLOAM.with_name("speech_probe"), name, model, device, precision, f"{folder}/in", f"{folder}/out"]
        subprocess.run(command, check=True)
        return {key: value.squeeze(1) for key, value in load_file(f"{folder}/out").items()}


def spoken(model, *arguments, **options):
    """The samples that `gloam speak` gives, and what it says on stderr."""
    with tempfile.TemporaryDirectory() as folder:
        result = run("speak", "-m", model, *arguments, "-o", f"{folder}/out.pcm", **options)
        return torch.from_numpy(np.fromfile(f"{folder}/out.pcm", "<i2") / np.float32(32768)), result.stderr


def pieces(text):
    return run("speak", "--dry-run", stdin=text.encode()).stdout.splitlines()


def decoded(path):
    return torch.from_numpy(read_audio(path, cases.SPEECH_RATE))
