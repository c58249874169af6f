"""The Python package, from its wheel, in a process that also holds PyTorch and its libraries."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from harness import DUSK_WORDS, largest_difference, plain_words, transcripts
from reference import tts_cases as cases
from reference.speech import RATE, read_audio
from shipped import output_of
from speaking import spoken
from test_glm_chat import rendered, scripted

ENDLESS = "np.tile(np.load(sys.argv[2]), 500)"  # An hour of speech.


@pytest.fixture(scope="module")
def whisper(gloam, whisper_base):
    with gloam.load(whisper_base) as model:
        yield model


def words_of(segments):
    return plain_words(" ".join(segment.text for segment in segments))


def text_of(deltas):
    return "".join(delta.text for delta in deltas)


def test_a_file_gives_the_segments_of_the_command(whisper, whisper_base, dusk):
    stream = whisper.transcribe(dusk)
    segments = list(stream)
    assert words_of(segments) == DUSK_WORDS
    printed = transcripts(whisper_base, dusk)[0]["segments"]
    assert [(s.start, s.end) for s in segments] == [pytest.approx((s["start"], s["end"]), abs=1e-3) for s in printed]
    assert (stream.summary.language, stream.summary.seconds) == ("english", len(read_audio(dusk)) / RATE)


def test_arrays_of_any_rate_type_and_layout(whisper, dusk):
    samples = read_audio(dusk)
    assert list(whisper.transcribe(samples, rate=RATE)) == list(whisper.transcribe(dusk))
    stereo = np.stack([read_audio(cases.SAMPLE, 44100)] * 2).T
    assert words_of(whisper.transcribe((stereo * 32767).astype(np.int16), rate=44100)) == DUSK_WORDS
    assert words_of(whisper.transcribe(np.append(samples, np.nan).astype(np.float64), rate=RATE)) == DUSK_WORDS
    assert list(whisper.transcribe(np.zeros(0), rate=RATE)) == []


def test_wrong_calls_and_failures_name_their_cause(gloam, whisper, dusk):
    for call, words in [
        (lambda: whisper.transcribe(np.zeros(99)), "need their rate"),
        (lambda: whisper.transcribe(np.zeros((2, 999)), rate=RATE), r"\(frames, channels\)"),
        (lambda: whisper.transcribe([1, 2, 3], rate=RATE), "int64"),
        (lambda: whisper.transcribe(dusk, language="elvish"), "elvish"),
        (lambda: whisper.transcribe(f"{dusk}\0"), "NUL"),
        (lambda: whisper.chat([{"role": "tool", "tool_call_id": "a"}]), "tool_call_id"),
        (lambda: whisper.chat("Hello", seed=-1), "out of range"),
        (lambda: whisper.chat([{"role": "assistant", "content": None}]), "it can transcribe"),
        (lambda: whisper.chat("Hello"), "it can transcribe"),
        (lambda: gloam.load("any/model", precision="int5"), "int5"),
    ]:
        with pytest.raises(gloam.UsageError, match=words):
            list(call())
    with pytest.raises(gloam.Error, match="No such file"):
        list(whisper.transcribe(os.fsdecode(b"caf\xe9.wav")))


def test_a_damaged_recording_warns(gloam, whisper, dusk, tmp_path):
    (tmp_path / "cut.wav").write_bytes(dusk.read_bytes()[:100_000])
    with pytest.warns(gloam.GloamWarning, match="cut short"):
        list(whisper.transcribe(tmp_path / "cut.wav"))


def test_chat_gives_the_greedy_text_of_transformers(gloam, smollm2, smollm2_answer):
    question, text = smollm2_answer["question"], smollm2_answer["text"]
    with gloam.load(smollm2, precision="f32") as model:
        assert text_of(model.chat(question, max_tokens=64)) == text
        stream = model.chat([{"role": "user", "content": question}], stop=text[20:26], max_tokens=64)
        assert text_of(stream) == text[: text.index(text[20:26])]
        assert (stream.summary.reused_tokens, stream.summary.is_cut_off) == (stream.summary.prompt_tokens - 1, False)
        draws = [text_of(model.chat(question, temperature=2, seed=seed, max_tokens=9)) for seed in (0, 0, 1)]
        assert draws[0] == draws[1] != draws[2]
        with pytest.raises(gloam.Error, match="far longer than the model's context"):
            list(model.chat("word " * 10**7))
    with pytest.raises(gloam.UsageError, match="closed"):
        model.chat(question)


def test_reasoning_and_tool_calls_come_out_and_go_back_in(gloam, tmp_path):
    call = ["<tool_call>", "f", "<arg_key>", "n", "</arg_key>", "<arg_value>", "7", "</arg_value>", "</tool_call>"]
    model = gloam.load(scripted(tmp_path, ["<think>", "Hm", "</think>", "\n天!", *call, "<|observation|>"]))
    deltas = list(model.chat("Go", tools=[{"name": "f", "parameters": {"properties": {"n": {"type": "string"}}}}]))
    assert ("".join(delta.reasoning for delta in deltas), text_of(deltas)) == ("Hm", "天!")
    assert deltas[-1].tool_call == gloam.ToolCall("f", {"n": "7"})

    said = gloam.Message("assistant", "天!", "Hm", [deltas[-1].tool_call])
    stream = model.chat([gloam.Message("user", "Go"), said, gloam.Message("tool", "8")], max_tokens=1)
    list(stream)
    calls = [{"name": "f", "arguments": {"n": "7"}}]
    history = [{"role": "assistant", "content": "天!", "reasoning_content": "Hm", "tool_calls": calls}]
    history = [{"role": "user", "content": "Go"}, *history, {"role": "tool", "content": "8"}]
    assert stream.summary.prompt_tokens == len(rendered("glm-5.2", history, tokenizer=str(tmp_path)))
    assert stream.summary.is_cut_off


@pytest.mark.usefixtures("_no_recogniser")
def test_speech_is_that_of_the_command(gloam, glm_tts):
    options = ["--steps", 1, "--seed", 5, "--speed", 2, "--voice", cases.SAMPLE, "--voice-text", DUSK_WORDS]
    expected, _ = spoken(glm_tts, "Hi.", *options)
    stream = gloam.load(glm_tts).speak("Hi.", steps=1, seed=5, speed=2, voice_file=cases.SAMPLE, voice_text=DUSK_WORDS)
    sound = np.concatenate(list(stream))
    assert largest_difference(torch.from_numpy(sound), expected) <= 1 / 32768
    assert stream.summary.seconds == len(sound) / gloam.SPEECH_RATE


def test_progress_is_told_on_the_callers_thread(whisper, dusk):
    told = []
    stream = whisper.transcribe(dusk, on_progress=lambda *report: told.append((threading.current_thread(), *report)))
    assert words_of(stream) == DUSK_WORDS
    assert {thread for thread, *_ in told} == {threading.current_thread()}
    assert told[0][1:] == (str(dusk), 0, pytest.approx(len(read_audio(dusk)) / RATE))
    assert told[-1][2] == told[-1][3]


def test_threads_and_open_streams_share_a_model(whisper, dusk):
    with ThreadPoolExecutor(2) as pool:
        streams = list(pool.map(whisper.transcribe, [dusk] * 3))
    assert [words_of(stream) for stream in reversed(streams)] == [DUSK_WORDS] * 3


def test_python_runs_meanwhile_and_a_dropped_stream_stops(whisper, dusk):
    stream = whisper.transcribe(np.tile(read_audio(dusk), 500), rate=RATE)
    time.sleep(0.2)  # With the GIL held, this would not return before the work had ended.
    assert [thread.name for thread in threading.enumerate()].count("gloam") == 1
    del stream
    assert [thread.name for thread in threading.enumerate()].count("gloam") == 0
    assert words_of(whisper.transcribe(dusk)) == DUSK_WORDS


def test_a_stream_that_outlives_its_model_is_not_taken_for_finished(gloam, whisper_tiny, dusk):
    with gloam.load(whisper_tiny) as model:
        stream = model.transcribe(np.tile(read_audio(dusk), 200), rate=RATE)
    with pytest.raises(gloam.Error, match="closed before"):
        list(stream)


@pytest.fixture
def script(site, whisper_base, dusk, tmp_path):
    np.save(tmp_path / "samples", read_audio(dusk))

    def start(lines):
        opening = "import sys, gloam, numpy as np\nmodel = gloam.load(sys.argv[1], threads=2, batch=2)\n"
        opening += f"stream = model.transcribe({ENDLESS}, rate=16000)\n"
        command = [sys.executable, "-uc", opening + lines, whisper_base, tmp_path / "samples.npy"]
        return subprocess.Popen(command, cwd=site, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    return start


def test_ctrl_c_interrupts_the_wait(script):
    with script("for segment in stream: print(segment.text)") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1].endswith("KeyboardInterrupt\n")


def test_a_program_may_end_while_work_is_under_way(script):
    with script("next(stream)") as process:
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)


FORK = """import os
next(stream)
if os.fork() == 0:
    samples = np.load(sys.argv[2])
    try:
        list(model.transcribe(samples, rate=16000))
    except gloam.UsageError as error:
        print(error)
    del stream
    model = gloam.load(sys.argv[1])
    print(*(segment.text for segment in model.transcribe(samples, rate=16000)))
else:
    stream.close()
    sys.exit(os.wait()[1])
"""


def test_the_child_of_a_fork_loads_its_own_model(script):
    with script(FORK) as process:
        refusal, words = process.communicate(timeout=120)[0].splitlines()
    assert (process.returncode, "after a fork" in refusal) == (0, True)
    assert plain_words(words) == DUSK_WORDS


def test_a_type_checker_sees_its_types(site, tmp_path):
    (tmp_path / "use.py").write_text("import gloam\nreveal_type(next(gloam.load('m').transcribe('a.wav')).start)\n")
    env = os.environ | {"PYTHONPATH": str(site)}
    assert 'float"' in output_of(sys.executable, "-m", "mypy", "--strict", "use.py", cwd=tmp_path, env=env)
