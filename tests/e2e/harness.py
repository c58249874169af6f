"""Running gloam as its users do."""

import contextlib
import json
import os
import pty
import re
import subprocess
import tempfile
import time

import numpy as np
from safetensors.torch import load_file

from reference.speech import GLOAM, ROOT

SHARED = ROOT.parent / "shared/data"
GLM_ASR = ("zai-org/GLM-ASR-Nano-2512", "61ba4e0b3309b6656edea3e93e419f7bd5c61957")
# What transformers generates with it for the weather report, before the EOS 59253.
WEATHER_TOKENS = [89, 23039, 524, 775, 40274, 6659, 17652, 309, 35513, 44, 1120, 5325, 283, 10863, 889, 1046, 2739]
WEATHER_TOKENS += [320, 45543, 25485, 17652, 46]
DUSK_WORDS = (
    "the light is fading over the harbor and the last boats are coming home "
    "soon the first stars will appear above the hills"
)


def start(*arguments, env=None, within=(), **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    variables = {name: str(value) for name, value in (env or {}).items()}
    return subprocess.Popen([*within, GLOAM, *map(str, arguments)], env={**os.environ, **variables}, **options)


@contextlib.contextmanager
def typed_into(*arguments):
    """A process whose stdin is a terminal, and the descriptor that types on it."""
    keyboard, device = pty.openpty()
    with start(*arguments, stdin=device) as process:
        try:
            yield process, keyboard
        finally:
            process.kill()
            os.close(keyboard)
            os.close(device)


def run(*arguments, status=0, stdin=b"", binary=False, **options):
    with start(*arguments, stdin=subprocess.PIPE, **options) as process:
        try:
            out, err = process.communicate(stdin, timeout=600)
        finally:
            process.kill()
    assert process.returncode == status, err.decode()
    return subprocess.CompletedProcess(arguments, status, out if binary or out is None else out.decode(), err.decode())


def failure(*arguments, status=1, **options):
    """The message of a call that must fail."""
    result = run(*arguments, status=status, **options)
    assert result.stdout == ""
    return result.stderr


def transcripts(model, *arguments, **options):
    lines = run("transcribe", "-m", model, "--format", "json", *arguments, **options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def trace(model, ids, *arguments, precision="f32", **options):
    with tempfile.TemporaryDirectory() as folder:
        listed = ",".join(map(str, ids))
        chosen = ["--precision", precision] if precision else []
        run("trace", "-m", model, *chosen, "--ids", listed, "-o", f"{folder}/t", *arguments, **options)
        return load_file(f"{folder}/t")


def probes(requests):
    lines = "\n".join(map(json.dumps, requests)).encode()
    result = subprocess.run(GLOAM.with_name("probe"), input=lines, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
    return list(map(json.loads, result.stdout.splitlines()))


def probe(request):
    return probes([request])[0]


def plain_words(text):
    return " ".join(re.findall(r"[\w']+", text.lower()))


def largest_difference(ours, theirs):
    assert ours.shape == theirs.shape
    return float(abs(ours - theirs).max())


def correlation(a, b):
    return np.corrcoef(a.flatten(), b.flatten())[0, 1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
