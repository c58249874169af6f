"""`gloam speak` as people use it."""

import io
import json
import shutil
import signal
import subprocess
import wave

import pytest
import torch

from harness import DUSK_WORDS, correlation, failure, plain_words, run, start, transcripts, wait_until
from reference.glm_tts import FULL, save_glm_tts
from reference.processes import measure
from reference.speech import FFMPEG, GLOAM, word_errors
from reference.tts_cases import PIECES, SAMPLE
from speaking import BRIEF, decoded, spoken

TEXT = "Good evening to you all."


@pytest.fixture(scope="module")
def sound(glm_tts):
    return spoken(glm_tts, TEXT, *BRIEF)[0]


def piped(model, *arguments):
    with start("speak", "-m", model, TEXT, *BRIEF, *arguments) as process:
        return process.communicate()[0]


@pytest.mark.parametrize(
    ("extension", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "mp3"), ("opus", "opus"), ("aac", "aac")]
)
@pytest.mark.parametrize("to_pipe", [False, True])
def test_formats(glm_tts, sound, tmp_path, extension, codec, to_pipe):
    path = tmp_path / f"out.{extension}"
    if to_pipe:
        path.write_bytes(piped(glm_tts, "--format", extension))
    else:
        run("speak", "-m", glm_tts, TEXT, *BRIEF, "-o", path)
    probed = subprocess.check_output([FFMPEG.with_name("ffprobe"), "-v", "error", "-show_streams", "-of", "json", path])
    assert [(stream["codec_name"], stream["channels"]) for stream in json.loads(probed)["streams"]] == [(codec, 1)]
    heard = decoded(path)
    if extension in ("wav", "flac"):
        assert torch.equal(heard, sound)
    else:  # A lossy codec may start late, and fills its last frame.
        delays = range(len(heard) - len(sound) + 1)
        assert 0 < len(delays) < 2500
        assert max(correlation(heard[delay : delay + len(sound)], sound) for delay in delays) > 0.6


def test_a_wav_file_states_its_length_and_a_pipe_has_one_header(glm_tts, sound, tmp_path):
    run("speak", "-m", glm_tts, TEXT, *BRIEF, "-o", tmp_path / "out.wav")
    with wave.open(io.BytesIO((tmp_path / "out.wav").read_bytes())) as file:
        assert (file.getnframes(), file.getframerate()) == (len(sound), 24000)
    assert piped(glm_tts, "--stream", "chunks").count(b"RIFF") == 1


def test_an_argument_a_file_and_stdin_sound_alike_on_any_threads(glm_tts, sound, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    assert torch.equal(spoken(glm_tts, "-f", tmp_path / "text", *BRIEF, "--threads", 3)[0], sound)
    assert torch.equal(spoken(glm_tts, *BRIEF, "--threads", 1, stdin=TEXT.encode())[0], sound)


@pytest.mark.parametrize(
    "flag",
    [("--seed", 1), ("--top-k", 1), ("--top-p", 0), ("--temperature", 2), ("--flow-precision", "int8")],
    ids=str,
)
def test_a_setting_changes_the_take(glm_tts, sound, flag):
    assert not torch.equal(spoken(glm_tts, TEXT, *BRIEF, *flag)[0], sound)


def test_a_top_p_of_nothing_leaves_only_the_likeliest_code(glm_tts):
    assert torch.equal(spoken(glm_tts, TEXT, *BRIEF, "--top-p", 0)[0], spoken(glm_tts, TEXT, *BRIEF, "--top-k", 1)[0])


@pytest.mark.parametrize("speed", [0.25, 1.5, 4])
@pytest.mark.parametrize("streaming", ["pieces", "chunks"])
def test_speed(glm_tts, sound, speed, streaming):
    faster, _ = spoken(glm_tts, TEXT, *BRIEF, "--speed", speed, "--stream", streaming)
    assert abs(len(faster) - len(sound) / speed) <= 240


@pytest.mark.parametrize("codes", [1, 24, 25, 26, 75, 76])
def test_chunks_lose_no_tail_and_leak_no_prompt(glm_tts, codes):
    """The text is two tokens, and the voice's 180 codes have 360 frames."""
    bounds = ("--min-ratio", codes / 2, "--max-ratio", codes / 2, "--steps", 1)
    for streaming in ("pieces", "chunks"):
        sound, _ = spoken(glm_tts, "a", *bounds, "--stream", streaming)
        assert len(sound) == 480 * (int((180 + codes) / 25.0 * 50) - 360)


def test_a_piece_that_never_ends_gets_a_warning(glm_tts):
    assert "reached its limit" in spoken(glm_tts, TEXT, *BRIEF)[1]


def test_sound_flows_before_the_text_is_done_and_a_closed_pipe_ends_it(glm_tts):
    with start("speak", "-m", glm_tts, " ".join(PIECES * 200), *BRIEF, "--format", "pcm") as process:
        assert len(process.stdout.read(48000)) == 48000
        assert process.poll() is None
        process.stdout.close()
        process.wait(60)


def test_an_interrupt_keeps_the_earlier_file(glm_tts, tmp_path):
    (tmp_path / "out.wav").write_text("earlier")
    with start("speak", "-m", glm_tts, " ".join(PIECES * 200), *BRIEF, "-o", tmp_path / "out.wav") as process:
        wait_until(lambda: len(list(tmp_path.iterdir())) > 1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_memory_does_not_grow_with_the_text(glm_tts):
    def peak(copies):
        text = " ".join(PIECES * copies)
        return measure([GLOAM, "speak", "-m", glm_tts, text, *BRIEF, "--format", "pcm", "-o", "/dev/null"]).peak_bytes

    peak(1)  # Fills the caches.
    assert peak(6) < peak(2) + 8e6  # The further sound alone is 12 MB.


def test_wrong_calls(glm_tts, llama, tmp_path):
    out = tmp_path / "out.wav"
    assert ".xyz" in failure("speak", "-m", glm_tts, "hi", "-o", tmp_path / "out.xyz", status=2)
    assert "--speed" in failure("speak", "-m", glm_tts, "hi", "--speed", 0, "-o", out, status=2)
    assert "not GLM-TTS" in failure("speak", "-m", llama.folder, "hi", "-o", out, status=2)
    assert "gloam speak" in failure("chat", "-m", glm_tts, "hi", status=2)
    assert "needs" in failure("speak", "-m", glm_tts, "hi", "--memory", "1M", "-o", out)
    assert list(tmp_path.iterdir()) == []


def test_info_and_bench(glm_tts):
    assert "GLM-TTS" in run("info", glm_tts).stdout
    figures = json.loads(run("bench", "-m", glm_tts, "--repeats", 1, "--json").stdout)
    assert all(figures[f"{stage}_s"] > 0 for stage in ("voice", "first_chunk", "prefill", "decode", "flow", "vocoder"))


def test_a_package_speaks_as_its_checkpoint_does_in_onnx_runtime(glm_tts, tmp_path):
    run("export", glm_tts, "-o", tmp_path / "package")
    assert "GLM-TTS" in run("info", tmp_path / "package").stdout
    direct, _ = spoken(glm_tts, TEXT, *BRIEF, "--device", "onnx:cpu")
    assert torch.equal(spoken(tmp_path / "package", TEXT, *BRIEF)[0], direct)


@pytest.mark.real
def test_full_size_in_under_4_gb(tmp_path):
    model = save_glm_tts(tmp_path / "model", FULL)
    try:
        listed = run("info", model, "--tensors").stdout
        counts = [
            listed.count(f"\n{part}/") + listed.startswith(part) for part in ("llm", "speech_tokenizer", "flow", "hift")
        ]
        assert counts == [254, 249, 308, 328]
        voice = ["--voice", SAMPLE, "--voice-text", DUSK_WORDS]
        result = measure([GLOAM, "speak", "-m", model, PIECES[0], *voice, "-o", tmp_path / "out.wav"])
        assert result.peak_bytes < 4e9
        assert len(decoded(tmp_path / "out.wav")) > 8 * 24000
    finally:
        shutil.rmtree(model)


@pytest.mark.real
def test_whisper_understands_the_real_model(whisper_base, tmp_path):
    with start("pull", "zai-org/GLM-TTS") as process:
        if (error := process.communicate()[1]) and process.returncode != 0:
            pytest.skip(f"GLM-TTS cannot be downloaded: {error.decode().splitlines()[-1]}")
    text = "The morning train was late again, so we walked along the river to the old stone bridge."
    run("speak", text, "-o", tmp_path / "out.wav")
    heard = transcripts(whisper_base, tmp_path / "out.wav")[0]["text"]
    assert word_errors(plain_words(text).split(), plain_words(heard).split()) == 0
