"""The files and the text that a call gives: through pipes, and however they were saved."""

import json
import os
import re
import signal
import socket
import threading

import pytest

from harness import DUSK_WORDS, failure, run, start, wait_until
from reference.tts_cases import SAMPLE
from speaking import BRIEF

SAID = ("--voice-text", DUSK_WORDS)
TOOLS = json.dumps([{"name": "weather", "description": "Tells the weather"}], indent=1)


@pytest.fixture(params=["-", "/dev/stdin", "/dev/fd", "fifo"])
def through_a_pipe(request, tmp_path):
    """call(content, *arguments) runs gloam with a pipe's name as its last argument."""

    def call(content, *arguments, **options):
        if request.param in ("-", "/dev/stdin"):
            return run(*arguments, request.param, stdin=content, **options)
        (tmp_path / "content").write_bytes(content)
        script = {
            "/dev/fd": '"$@" <(cat content)',
            # The writer comes late, and stops on the way.
            "fifo": 'mkfifo pipe; (sleep 0.3; (head -c 3; sleep 0.3; cat) <content >pipe) >&- 2>&- & "$@" pipe',
        }[request.param]
        return run(*arguments, within=["bash", "-c", script, "bash"], cwd=tmp_path, **options)

    return call


def prompt_tokens(result):
    return int(re.search(r"read (\d+) tokens", result.stderr)[1])


def test_text_to_speak_from_a_pipe(through_a_pipe):
    assert through_a_pipe(b"Hello there", "speak", "--dry-run", "--file").stdout == "hello there.\n"


def test_tools_from_a_pipe(through_a_pipe, glm5, tmp_path):
    (tmp_path / "tools.json").write_text(TOOLS)
    call = ("chat", "-m", glm5, "--max-tokens", 1, "Hi")
    stored = prompt_tokens(run(*call, "--tools", tmp_path / "tools.json"))
    assert prompt_tokens(through_a_pipe(TOOLS.encode(), *call, "--tools")) == stored > prompt_tokens(run(*call))


@pytest.mark.usefixtures("_no_recogniser")
def test_a_voice_is_saved_from_a_pipe(through_a_pipe, tmp_path):
    env = {"GLOAM_VOICES": tmp_path / "voices"}
    through_a_pipe(SAMPLE.read_bytes(), "voices", "add", *SAID, "anna", env=env)
    assert (tmp_path / "voices/anna/recording").read_bytes() == SAMPLE.read_bytes()


@pytest.mark.usefixtures("_no_recogniser")
def test_a_voice_is_cloned_from_a_pipe(through_a_pipe, glm_tts):
    call = ("speak", "-m", glm_tts, "Hi.", *BRIEF, *SAID, "--voice")
    assert through_a_pipe(SAMPLE.read_bytes(), *call, binary=True).stdout == run(*call, SAMPLE, binary=True).stdout


def test_a_trace_hears_a_pipe(through_a_pipe, whisper_tiny, dusk, tmp_path):
    call = ("trace", "-m", whisper_tiny, "--ids", 50258, "-o")
    run(*call, tmp_path / "stored", "--audio", dusk)
    through_a_pipe(dusk.read_bytes(), *call, tmp_path / "piped", "--audio")
    assert (tmp_path / "piped").read_bytes() == (tmp_path / "stored").read_bytes()


def test_standard_input_may_be_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs, start("speak", "--dry-run", "--file", "/dev/stdin", stdin=theirs) as process:
        ours.sendall(b"Hello")
        ours.shutdown(socket.SHUT_WR)
        assert process.communicate(timeout=60)[0] == b"hello.\n"


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (("speak", "--dry-run", "--file"), "20 MB"),
        (("chat", "-m", "none", "Hi", "--tools"), "16 MB"),
        (("voices", "add", "anna"), "200 MB"),
    ],
)
def test_an_endless_input_meets_its_limit(call, limit):
    assert f"longer than {limit}" in failure(*call, within=["bash", "-c", '"$@" <(yes)', "bash"])


def test_waiting_for_a_pipe_can_be_cancelled(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with start("speak", "--dry-run", "--file", pipe) as process:
        writer = []
        threading.Thread(target=lambda: writer.append(os.open(pipe, os.O_WRONLY)), daemon=True).start()
        wait_until(lambda: writer)
        process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=60)[1] == b"gloam: stopped\n"
        os.close(writer[0])


@pytest.mark.parametrize(
    "call",
    [
        ("chat", "-m", "none", "--tools", "/dev/stdin"),
        ("speak", "--voice", "/dev/stdin"),
        ("transcribe", "-", "/dev/stdin"),
    ],
)
def test_standard_input_is_read_once(call):
    assert "only once" in failure(*call, stdin=b"[]", status=2)


def test_a_model_cannot_be_a_pipe():
    assert "is a pipe" in failure("info", "/dev/stdin", stdin=b"GGUF", status=2)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_text_in_a_wide_encoding_is_refused(encoding, tmp_path):
    (tmp_path / "text").write_text("Hello there", encoding)
    assert "save it as UTF-8" in failure("speak", "--dry-run", "--file", tmp_path / "text")


def as_saved(text, newline, mark=""):
    """What "$(cat FILE)" gives for a file that ends in an empty line."""
    return (mark + text + "\n\n").replace("\n", newline).rstrip("\n")


@pytest.mark.parametrize("flag", [("Hi", "--system"), ("--",)], ids=["system", "prompt"])
def test_text_on_the_command_line_reads_the_same_however_it_was_saved(glm5, flag):
    def outcome(text):
        result = run("chat", "-m", glm5, "--temperature", 0, "--max-tokens", 8, *flag, text)
        return prompt_tokens(result), result.stdout, result.stderr.rpartition("gloam: read")[0].rpartition("\n\n")[0]

    text = "Be brief.\n\nBe kind."
    outcome(text)  # The first run also reports on the cache.
    expected = outcome(text)
    assert outcome(text + "\n")[0] > expected[0]
    for newline, mark in (("\r\n", ""), ("\r", ""), ("\n", "\ufeff"), ("\r\n", "\ufeff")):
        assert outcome(as_saved(text, newline, mark)) == expected


@pytest.mark.usefixtures("_no_recogniser")
def test_a_voices_transcript_reads_the_same_however_it_was_saved(tmp_path):
    text = as_saved(DUSK_WORDS.replace(" soon", "\n\x1b[1;32msoon\x1b[0m"), "\r\n", "\ufeff")
    run("voices", "add", "a", SAMPLE, "--voice-text", text, env={"GLOAM_VOICES": tmp_path})
    assert json.loads((tmp_path / "a/voice.json").read_text())["transcript"] == DUSK_WORDS


def test_hot_words_may_be_parted_in_any_usual_way(whisper_base, dusk):
    def heard(*flags):
        return run("transcribe", "-m", whisper_base, dusk, *flags).stdout

    assert "harbour" not in heard()
    words = ["Ljubljana", "harbour", "Kubernetes"]
    for text in (as_saved("harbour\nLjubljana", "\r\n", "\ufeff"), *(mark.join(words) for mark in "\n，、;\t")):
        assert "harbour" in heard("--hotwords", text), repr(text)
    assert "harbour" in heard("--hotwords", "\x1b[1;32mharbour\x1b[0m", "--hotwords", "Ljubljana")
