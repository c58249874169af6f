"""Every kind of write, on a disk that fills and in a process that dies. Nothing is lost, and a rerun finishes."""

import resource
import shutil
import signal
from pathlib import Path

import pytest

from harness import DUSK_WORDS, run
from loopback_hub import MODEL, loopback_hub
from packages import contents
from reference.speech import GLOAM, ROOT
from shipped import namespace
from speaking import BRIEF

SAMPLE = ROOT / "examples/dusk.flac"
VOICE = ("--voice-text", DUSK_WORDS)
PAGE = 4096
# The call, which writes to `out`; and the least that has to fit for it to come as far as the write in question.
WRITES = {
    "transcript": (lambda m: ["transcribe", "-m", m["whisper_tiny"], SAMPLE, "-o", "out"], 0),
    "transcripts": (lambda m: ["transcribe", "-m", m["whisper_tiny"], SAMPLE, SAMPLE, "-o", "out"], 0),
    "sound": (lambda m: ["speak", "-m", m["glm_tts"], "Good evening to you all.", *BRIEF, "-o", "out"], PAGE),
    "trace": (lambda m: ["trace", "-m", m["llama"].folder, "--ids", "1,2,3", "-o", "out"], PAGE),
    "package": (lambda m: ["export", m["llama"].folder, "-o", "out"], 4 * PAGE),
    "container": (lambda m: ["convert", m["glm5"], "-o", "out"], 4 * PAGE),
    "voice": (lambda m: ["voices", "add", "out", SAMPLE, *VOICE], 4 * PAGE),
    "download": (lambda m: ["pull", MODEL], 16 * PAGE),
}
FILES = ("transcript", "transcripts", "sound", "trace")


@pytest.fixture
def writing(whisper_tiny, glm_tts, llama, glm5, tmp_path):
    """write(kind, folder) runs that call, with the folder as all the places that it writes to."""
    models = {"whisper_tiny": whisper_tiny, "glm_tts": glm_tts, "llama": llama, "glm5": glm5}
    with loopback_hub(tmp_path) as hub:
        hub.publish(llama.folder)

        def write(kind, folder, within=(), **options):
            env = hub.env | {"GLOAM_VOICES": folder, "HF_HUB_CACHE": folder / "hub"}
            return run(*WRITES[kind][0](models), env=env, within=[*within, "env", "-C", folder], **options)

        yield write


def results(folder):
    """Without drafts and locks, and without a voice's date."""
    passing = (".partial", ".gloam-partial", ".incomplete", ".lock", "voice.json")
    return {name: data for name, data in contents(folder).items() if not any(word in name for word in passing)}


def prepare(kind, write, folder, seen, within=()):
    """Returns what a good run leaves. Whatever can be replaced is then there already, in another form."""
    if kind in FILES:
        (seen / "out").write_text("old")
    write(kind, folder, within)
    good = results(seen)
    if kind in FILES:
        (seen / "out").write_text("old")
    elif kind in ("container", "download"):
        shutil.rmtree(next(seen.iterdir()))
    return good


def assert_nothing_is_lost(kind, seen, before, good):
    if kind == "container":
        assert not (seen / "out").exists() or (seen / "out/.converting").exists()
    elif kind == "download":
        assert results(seen).items() <= good.items()
    else:
        assert results(seen) == before


def dying_past(size):
    """The process gets SIGKILL in the very write that passes this size."""
    return {
        "within": ["env", f"LD_PRELOAD={GLOAM.with_name('libkill_switch.so')}"],
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "status": -signal.SIGKILL,
    }


@pytest.fixture
def small_disk(tmp_path):
    """The folder, the same as this process sees it, the way in, and a function that fills all but some bytes."""
    (disk := tmp_path / "disk").mkdir()
    with namespace('mount -t tmpfs -o size=64m none "$1"', disk) as (within, root):
        seen = Path(root + str(disk))
        (seen / "work").mkdir()

        def fill(spare):
            (seen / "filler").write_bytes(b"")
            if spare is not None:
                (seen / "filler").write_bytes(bytes(shutil.disk_usage(seen).free - spare))

        yield disk / "work", seen / "work", within, fill


@pytest.mark.parametrize("kind", WRITES)
def test_a_full_disk(kind, writing, small_disk):
    folder, seen, within, fill = small_disk
    good = prepare(kind, writing, folder, seen, within)
    before = results(seen)
    fill(WRITES[kind][1])
    message = writing(kind, folder, within, status=1).stderr
    assert str(folder) in message or " out" in message
    assert "No space left" in message or "free" in message
    assert ".partial" not in message
    assert_nothing_is_lost(kind, seen, before, good)
    assert list(seen.rglob("*partial")) == []
    fill(None)
    writing(kind, folder, within)
    assert results(seen) == good


@pytest.mark.parametrize("kind", WRITES)
def test_a_kill(kind, writing, tmp_path):
    (folder := tmp_path / "work").mkdir()
    good = prepare(kind, writing, folder, folder)
    before = results(folder)
    writing(kind, folder, **dying_past(WRITES[kind][1] + 20))
    assert_nothing_is_lost(kind, folder, before, good)
    writing(kind, folder)
    assert results(folder) == good


@pytest.fixture(params=["packed weights", "onnx", "voice features"])
def cached_call(request, llama, glm_tts):
    if request.param == "voice features":
        return ["speak", "-m", glm_tts, "Hi.", *BRIEF, "--format", "pcm"], "voices"
    device = ["--device", "onnx:cpu"] * (request.param == "onnx")
    return ["trace", "-m", llama.folder, "--ids", "1,2,3", *device, "-o", "/dev/stdout"], request.param.split()[0]


def test_a_kill_while_the_cache_is_written(cached_call, tmp_path):
    call, part = cached_call
    options = {"env": {"GLOAM_CACHE": tmp_path}, "binary": True}
    good = run(*call, **options).stdout
    shutil.rmtree(tmp_path / part)
    run(*call, **options, **dying_past(PAGE))
    assert run(*call, **options).stdout == good


def test_a_full_disk_under_the_cache(cached_call, small_disk):
    (call, part), (folder, _, within, fill) = cached_call, small_disk
    options = {"env": {"GLOAM_CACHE": folder}, "within": within, "binary": True}
    good = run(*call, binary=True).stdout
    fill(PAGE)
    # ONNX Runtime needs its files. The other caches only save time.
    result = run(*call, **options, status=int(part == "onnx"))
    assert result.stdout == (b"" if part == "onnx" else good)
    assert "No space left" in result.stderr or "free" in result.stderr
    fill(None)
    assert run(*call, **options).stdout == good


def test_a_full_standard_output(llama):
    with open("/dev/full", "wb") as full:
        assert "No space left" in run("info", llama.folder, stdout=full, status=1).stderr
