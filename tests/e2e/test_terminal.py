"""Neither a model nor a file's name can drive the terminal, and a pipe gets the exact bytes."""

import contextlib
import json
import os
import pty
import shutil
import tty

import pytest

from harness import run, start
from test_glm_chat import scripted

NAME = "a\x1b[2J\x9b1m\x7f"
SHOWN = r"a\u001b[2J\u009b1m\u007f"


def on_screen(*arguments, term="dumb", **options):
    """All that reaches a terminal which is both stdout and stderr."""
    screen, device = pty.openpty()
    tty.setraw(device)
    shown = b""
    with start(*arguments, stdout=device, stderr=device, env={"TERM": term}, **options):
        os.close(device)
        with contextlib.suppress(OSError):  # EIO, once the process has ended.
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    return shown.decode()


def controls_in(text):
    return {letter for letter in text if letter < " " or "\x7f" <= letter <= "\x9f"} - {"\n", "\t"}


def test_a_models_reasoning_and_answer(tmp_path):
    model = scripted(tmp_path, ["<think>", "H\x07m", "</think>", "O\x1b[\x9b\rk\t!", "<|user|>"])
    piped = run("chat", "-m", model, "Go")
    assert piped.stdout == "O\x1b[\x9b\rk\t!\n"
    assert "H\x07m" in piped.stderr
    shown = on_screen("chat", "-m", model, "Go")
    assert "H\\u0007m\n\nO\\u001b[\\u009bk\t!\n" in shown
    assert not controls_in(shown)
    assert "\x1b[2m\\u0007\x1b[0m" in on_screen("chat", "-m", model, "Go", term="xterm")


@pytest.mark.parametrize(
    "call", [("transcribe", NAME), ("info", "model", NAME), ("speak", "Hi", "--format", NAME), ("speak", "-f", NAME)]
)
def test_a_name_in_a_message(call):
    shown = on_screen(*call)
    assert SHOWN in shown
    assert not controls_in(shown)


def test_a_name_that_is_not_utf8():
    assert "a\ufffd1m" in on_screen("info", "model", os.fsdecode(b"a\x9b1m"))


def test_a_name_as_a_result(llama, tmp_path):
    call = ("export", llama.folder, "-o", NAME)
    assert run(*call, cwd=tmp_path).stdout == NAME + "\n"
    assert on_screen(*call, cwd=tmp_path).endswith(SHOWN + "\n")


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_a_transcript_as_json_keeps_its_meaning(whisper_tiny, dusk, tmp_path, output):
    shutil.copy(dusk, tmp_path / NAME)
    shown = on_screen("transcribe", "-m", whisper_tiny, NAME, "--format", "json", "-o", output, cwd=tmp_path)
    assert json.loads(shown.splitlines()[-1])["file"] == NAME
    assert not controls_in(shown)


def test_sound_and_traces_stay_off_the_screen(llama):
    assert "pipe the sound" in on_screen("speak", "-m", "none", "Hi", "-o", "/dev/stdout")
    assert "not text" in on_screen("trace", "-m", llama.folder, "--ids", 1, "-o", "/dev/stdout")
