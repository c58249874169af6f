"""Typing at `gloam chat`, on a terminal that can be drawn on."""

import contextlib
import json
import os
import pty
import select
import signal
import threading

import pytest

from harness import run, start

LEFT, UP = "\x1b[D", "\x1b[A"
LONG = "First line\n\tsecond 黄昏\n" + "x" * 9000


class Screen:
    def __init__(self, keyboard):
        self.keyboard, self.shown = keyboard, b""

    def await_prompt(self):
        while b"> " not in self.shown.partition(b"\x1b[?2004h")[2]:
            assert select.select([self.keyboard], [], [], 60)[0], self.shown
            self.shown += os.read(self.keyboard, 65536)

    def enter(self, *bursts):
        """Returns what is shown until the next prompt."""
        self.await_prompt()
        self.shown = b""
        for burst in (*bursts, "\r"):
            writer = threading.Thread(target=os.write, args=(self.keyboard, burst.encode()))
            writer.start()
            assert select.select([self.keyboard], [], [], 60)[0]  # Its echo, so that the next is a burst of its own.
            self.shown += os.read(self.keyboard, 65536)
            writer.join()
        self.await_prompt()
        return self.shown.decode()


@contextlib.contextmanager
def dialogue(model, folder):
    keyboard, device = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    with start("chat", "-m", model, "--max-tokens", 1, **streams, env={"TERM": "xterm"}, cwd=folder) as process:
        try:
            yield process, (screen := Screen(keyboard))
            screen.await_prompt()
            os.write(keyboard, b"/bye\r")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(keyboard)
            os.close(device)


def said(screen, folder):
    (folder / "chat.json").unlink(missing_ok=True)
    screen.enter("/save chat.json")
    return [
        message["content"]
        for message in json.loads((folder / "chat.json").read_text())
        if message["role"] != "assistant"
    ]


def test_editing_and_history(glm5, tmp_path):
    with dialogue(glm5, tmp_path) as (process, screen):
        screen.enter("黄昏!", LEFT, LEFT, "é")
        screen.enter(UP, "?")
        assert said(screen, tmp_path) == ["黄é昏!", "黄é昏!?"]
        screen.shown = b""
        process.send_signal(signal.SIGINT)
        assert "exists" in screen.enter("/save chat.json")


@pytest.mark.parametrize(
    "paste", ["\x1b[200~" + LONG.replace("\n", "\r") + "\x1b[201~", LONG], ids=["marked", "unmarked"]
)
def test_a_paste_of_any_length_is_one_text(glm5, tmp_path, paste):
    with dialogue(glm5, tmp_path) as (_, screen):
        assert "[paste 1: 3 lines]" in screen.enter("Fix: ", paste, " please")
        assert said(screen, tmp_path) == [f"Fix: {LONG} please"]


def test_commands(glm5, tmp_path):
    with dialogue(glm5, tmp_path) as (_, screen):
        assert "/clear" in screen.enter("/help")
        assert "no command /sav" in screen.enter("/sav")
        screen.enter("/usr/bin is what?")
        screen.enter("/system Be brief.")
        assert said(screen, tmp_path) == ["Be brief.", "/usr/bin is what?"]
        screen.enter("/clear")
        assert said(screen, tmp_path) == ["Be brief."]


def test_piped_text_and_a_question_are_both_read(smollm2):
    call = ["chat", "-m", smollm2, "--max-tokens", 20]
    both = run(*call, "What is my cat called?", stdin="\ufeffMy cat is called Juniper.\r\n".encode()).stdout
    assert "Juniper" in both
    assert both == run(*call, "My cat is called Juniper.\n\nWhat is my cat called?").stdout


def test_a_pipe_that_stays_silent_does_not_hold_up_a_question(glm5):
    reading, writing = os.pipe()
    with start("chat", "-m", glm5, "--max-tokens", 1, "Hi", stdin=reading) as process:
        assert b"nothing was piped in" in process.communicate(timeout=60)[1]
    assert process.returncode == 0
    os.close(reading)
    os.close(writing)
