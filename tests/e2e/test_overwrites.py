"""-o never destroys what the same call reads."""

import os
import shutil

import pytest
from safetensors.torch import load_file

from harness import DUSK_WORDS, failure, run
from packages import contents
from reference.folders import linked_copy
from reference.tts_cases import SAMPLE
from speaking import BRIEF

SAID = ("--voice-text", DUSK_WORDS)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOAM_VOICES", str(tmp_path / "voices"))


@pytest.fixture
def assert_refused(tmp_path):
    def check(*call, cause="would overwrite", status=2, **options):
        before = contents(tmp_path)
        assert cause in failure(*call, status=status, **options)
        assert contents(tmp_path) == before

    return check


@pytest.mark.parametrize(
    "call",
    [
        ("transcribe", "in.wav"),
        ("trace", "--ids", 1, "--audio", "in.wav"),
        ("speak", "Hi.", "--format", "wav", "--voice", "in.wav"),
    ],
    ids=lambda call: call[0],
)
def test_a_recording_under_any_name(assert_refused, dusk, tmp_path, call):
    shutil.copy(dusk, "in.wav")
    os.symlink("in.wav", "soft.txt")
    os.link("in.wav", "hard.txt")
    os.symlink(".", "here")
    call = (*call, "-m", "none", "-o")
    for name in ("in.wav", "./in.wav", tmp_path / "in.wav", "soft.txt", "hard.txt", "here/in.wav"):
        assert_refused(*call, name)
    assert_refused(*call, "missing/../in.wav", cause="no folder missing")
    assert_refused(*call, "/dev/fd/3", cause="not open")


@pytest.mark.parametrize(
    "call", [("transcribe", "-"), ("trace", "--ids", 1, "--audio", "-"), ("speak", "Hi.", "--voice", "-")]
)
def test_a_recording_on_standard_input(assert_refused, dusk, call):
    shutil.copy(dusk, "in.wav")
    assert_refused(*call, "-m", "none", "-o", "in.wav", within=["bash", "-c", '"$@" <in.wav', "bash"])


def test_the_text_to_speak(assert_refused, tmp_path):
    (tmp_path / "book").write_text("Hello.")
    assert_refused("speak", "--file", "book", "-o", "book")
    assert_refused("speak", "-o", "book", within=["bash", "-c", '"$@" <book', "bash"])


def test_another_recording_of_the_same_call(assert_refused, dusk):
    os.mkdir("out")
    for name in ("a.wav", "out/a.txt"):
        shutil.copy(dusk, name)
    os.symlink("out/a.txt", "b.wav")
    assert_refused("transcribe", "-m", "none", "a.wav", "b.wav", "-o", "out")


@pytest.mark.usefixtures("_no_recogniser")
def test_a_saved_voice(assert_refused):
    run("voices", "add", "anna", SAMPLE, *SAID)
    for name in ("recording.flac", "voice.json"):
        assert_refused("speak", "Hi.", "--voice", "Anna", "--format", "flac", "-o", f"voices/anna/{name}")


@pytest.mark.parametrize("command", ["trace", "transcribe", "speak"])
def test_each_file_of_the_model(assert_refused, glm5, glm_asr, glm_tts, dusk, tmp_path, command):
    model, arguments = {
        "trace": (glm5, ("--ids", 1)),
        "transcribe": (glm_asr.folder, (dusk,)),
        "speak": (glm_tts, ("Hi.", *BRIEF, "--format", "wav")),
    }[command]
    stored = shutil.copytree(model, tmp_path / "stored")
    linked_copy(stored, "model")  # As in Hugging Face's cache, where a snapshot holds links.
    files = [file for file in stored.rglob("*") if file.is_file()]
    assert len(files) >= 3
    for file in files:
        assert_refused(command, "-m", "model", *arguments, "-o", file)


def test_the_recogniser_of_a_voice(assert_refused, glm_asr, glm_tts):
    shutil.copytree(glm_asr.folder, "asr")
    call = ("speak", "-m", glm_tts, "Hi.", *BRIEF, "--voice", SAMPLE, *SAID, "--asr", "asr", "--format", "wav")
    assert_refused(*call, "-o", "asr/model.safetensors")


def test_each_part_of_a_gguf_file(assert_refused, tmp_path):
    parts = [f"m-0000{number}-of-00002.gguf" for number in (1, 2)]
    for part in parts:
        (tmp_path / part).write_bytes(b"GGUF")
    for part in parts:
        assert_refused("trace", "-m", parts[0], "--ids", 1, "-o", part)


def test_a_models_folder_takes_other_files_but_none_that_would_hide_its_own(assert_refused, glm5):
    shutil.copytree(glm5, "model")
    for ids in ("1", "1,2"):
        run("trace", "-m", "model", "--ids", ids, "-o", "model/trace.safetensors")
    assert len(load_file("model/trace.safetensors")["logits"]) == 2
    for name in ("model.safetensors", "out-1.safetensors"):
        assert_refused("trace", "-m", "model", "--ids", 1, "-o", f"model/{name}", cause="would be taken for")


@pytest.mark.parametrize("command", ["export", "convert"])
def test_the_source_of_a_folder(assert_refused, llama, glm5, command):
    shutil.copytree(llama.folder if command == "export" else glm5, "model")
    os.symlink("model", "link")
    for name in ("model", "link/", ".", "model/config.json"):
        assert_refused(command, "model", "-o", name, cause="choose another -o", status=1)
    assert_refused(command, "model", "-o", "model/missing/..", cause="no folder model/missing")
    assert_refused(command, "model", "-o", "model/config.json/", cause="cannot make the folder", status=1)


def closing(descriptors):
    return {"within": ["bash", "-c", '"$@" ' + " ".join(f"{number}>&-" for number in descriptors), "bash"]}


@pytest.mark.parametrize("closed", ["2", "02", "12", "012"])
def test_a_warning_stays_out_of_the_output_when_stderr_is_closed(whisper_tiny, dusk, tmp_path, closed):
    (tmp_path / "cut.wav").write_bytes(dusk.read_bytes()[:60_000])
    call = ("transcribe", "-m", whisper_tiny, "cut.wav", "cut.wav", "-o")
    assert "cut short" in run(*call, "open.txt").stderr
    run(*call, "closed.txt", **closing(closed))
    assert (tmp_path / "closed.txt").read_text() == (tmp_path / "open.txt").read_text()


def test_a_closed_stdout_or_stdin_is_an_error(assert_refused, whisper_tiny, dusk, tmp_path):
    assert_refused("speak", "--dry-run", "Hi", cause="cannot write to standard output", status=1, **closing("1"))
    assert_refused("speak", "--dry-run", cause="cannot read standard input", status=1, **closing("0"))
    shutil.copy(dusk, "in.wav")
    run("transcribe", "-m", whisper_tiny, "in.wav", "-o", "/dev/stdout", **closing("1"))
    assert (tmp_path / "in.wav").read_bytes() == dusk.read_bytes()
