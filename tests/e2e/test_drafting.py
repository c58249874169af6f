"""Drafts by lookup and by a smaller model, on real weights."""

import os
import pty
import re
from types import SimpleNamespace

import pytest

from harness import failure, start

PASSAGE = (
    "The harbor master keeps a list of every boat that leaves before dawn. When the light fades, she walks along the "
    "pier, counts the masts, and writes down the names of those that have not yet come home."
)


def run(*arguments):
    """With stderr on a terminal, where a dense model's figures are reported."""
    screen, device = pty.openpty()
    with start(*arguments, stderr=device, env={"TERM": "dumb"}) as process:
        answer = process.communicate(timeout=600)[0].decode()
    os.close(device)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        return SimpleNamespace(stdout=answer, stderr=shown.read(4096).decode())


def drafts_of(result):
    return tuple(map(int, re.search(r"(\d+) of (\d+) drafts", result.stderr).groups()))


@pytest.mark.parametrize("sampling", [["--temperature", 0], ["--temperature", 0.3, "--seed", 1]])
def test_lookup_is_on_by_default_and_changes_no_text(smollm2, sampling):
    call = ["chat", "-m", smollm2, "--max-tokens", 60, *sampling, f"Repeat this text exactly: {PASSAGE}"]
    plain, drafted = run(*call, "--draft", 0), run(*call)
    assert drafted.stdout == plain.stdout
    assert "drafts" not in plain.stderr
    right, tried = drafts_of(drafted)
    assert right > max(10, tried / 2)


def test_a_draft_model_changes_no_text(smollm2, smollm2_answer):
    call = ["chat", "-m", smollm2, "--precision", "f32", "--temperature", 0, "--max-tokens", 64]
    result = run(*call, "--draft-model", smollm2, "--draft", 3, smollm2_answer["question"])
    assert result.stdout.strip() == smollm2_answer["text"].strip()
    assert drafts_of(result)[0] > 5


def test_a_draft_model_needs_the_same_tokens(smollm2, llama):
    assert "same tokenizer" in failure("chat", "-m", smollm2, "--draft-model", llama.folder, "Hi", status=2)
