"""Recordings that are cut, joined, mislabelled or late. A file, a pipe and an upload must all be read alike."""

import contextlib
import functools
import json
import os
import struct
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import DUSK_WORDS, plain_words, run
from reference.speech import FFMPEG, RATE, ROOT, read_audio, word_errors
from serving import FORM, TRANSCRIPTIONS, form, serving

# A steady tone never reaches the model, which keeps the tests of lengths quick.
TONE = "-f lavfi -i sine=d=6:r=16000"
SPEECH = f"-i {ROOT / 'examples/dusk.flac'}"
PICTURE = "-f lavfi -i color=s=32x32:r=5:d=40"


@functools.cache
def made(name, options="", source=TONE, *, piped=False):
    """What FFmpeg writes for this name. Into a pipe, it cannot go back to fill in the sizes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        command = [FFMPEG, "-v", "error", *source.split(), *options.split(), *["-seekable", "0"] * piped, path]
        subprocess.run(command, check=True)
        return path.read_bytes()


def resized(wav, size):
    """A WAV whose header states `size` bytes of samples."""
    at = wav.index(b"data") + 4
    return (
        wav[:4] + struct.pack("<I", min(size + at - 4, 2**32 - 1)) + wav[8:at] + struct.pack("<I", size) + wav[at + 4 :]
    )


def id3_tag(size):
    return b"ID3\3\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + bytes(size)


@dataclass
class Heard:
    transcript: dict
    warnings: str

    @property
    def seconds(self):
        return self.transcript["duration"]

    def says_dusk(self, times=1):
        return word_errors(DUSK_WORDS.split() * times, plain_words(self.transcript["text"]).split()) <= 2 * times


@pytest.fixture(scope="module")
def server(whisper_tiny):
    with serving("--asr", whisper_tiny, "--max-audio", 2) as running:
        yield running


@pytest.fixture(params=["file", "pipe", "upload"])
def hear(request, whisper_tiny, tmp_path):
    def upload(name, content):
        transcriptions = request.getfixturevalue("server").client.audio.transcriptions.with_raw_response
        response = transcriptions.create(model="any", file=(name, content), response_format="verbose_json")
        return Heard(json.loads(response.text), response.headers.get("Gloam-Warning", ""))

    def feed(path, content):
        with contextlib.suppress(BrokenPipeError):
            path.write_bytes(content)

    def command(name, content):
        path = Path(tempfile.mkdtemp(dir=tmp_path), name)
        if request.param == "pipe":
            os.mkfifo(path)
            threading.Thread(target=feed, args=(path, content), daemon=True).start()
        else:
            path.write_bytes(content)
        result = run("transcribe", "-m", whisper_tiny, "--format", "json", path)
        return Heard(json.loads(result.stdout), result.stderr)

    return upload if request.param == "upload" else command


def assert_whole(heard, seconds, slack=0.2):
    assert (heard.seconds, heard.warnings) == (pytest.approx(seconds, abs=slack), "")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[(f"a.{extension}", "") for extension in ("wav", "w64", "aiff", "au", "caf", "avi", "webm", "mka")],
        *[(f"a.{extension}", "") for extension in ("ogg", "opus", "mp3", "flac", "wv", "wma")],
        ("a.wav", "-rf64 always"),
        ("a.webm", "-live 1"),
        ("a.m4a", "-movflags faststart"),
        ("a.m4a", "-frag_duration 700000"),
        ("a.flv", "-c:a aac"),
    ],
)
def test_part_of_a_file_gets_a_warning_and_a_whole_one_none(hear, name, options):
    content = made(name, options)
    assert_whole(hear(name, content), 6)
    part = hear(name, content[: len(content) * 3 // 4])
    assert "cut short" in part.warnings
    assert 1 < part.seconds < 5


def test_an_ogg_that_is_cut_between_pages(hear):
    content = made("a.opus")
    assert "cut short" in hear("a.opus", content[: content.rindex(b"OggS")]).warnings


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[(f"a.{extension}", "") for extension in ("wav", "au", "caf", "avi", "webm", "flac", "wma")],
        ("a.wav", "-rf64 always"),
    ],
)
def test_sizes_that_were_left_unknown_are_no_fault(hear, name, options):
    assert_whole(hear(name, made(name, options, piped=True)), 6)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000])
def test_the_placeholders_of_other_recorders(hear, size):
    assert_whole(hear("a.wav", resized(made("a.wav"), size)), 6, slack=0)


def test_no_published_recording_gets_a_warning(whisper_tiny, speech):
    files = [path for path in speech.rglob("*.*") if path.suffix not in (".md", ".tsv")]
    result = run("transcribe", "-m", whisper_tiny, "--format", "json", *files)
    assert [line for line in result.stderr.splitlines() if "the model" not in line] == []
    for path, line in zip(files, result.stdout.splitlines(), strict=True):
        if "big_endian" not in path.name:  # FFmpeg cannot read it.
            assert json.loads(line)["duration"] == pytest.approx(len(read_audio(path)) / RATE, abs=0.03), path


def test_sound_past_a_stale_header_is_heard(hear):
    heard = hear("a.wav", resized(made("a.wav", "-ar 16000", SPEECH), 2 * RATE))
    assert heard.says_dusk()
    assert "longer than its header states" in heard.warnings


def test_sound_past_a_stale_aiff_header_is_reported(hear):
    assert "cannot be read as sound" in hear("a.aiff", made("a.aiff") + made("a.raw", "-f s16be")).warnings


@pytest.mark.parametrize(
    "trailer",
    [
        b"LIST" + struct.pack("<I", 8001) + b"x" * 8001 + b"\0id3 " + struct.pack("<I", 4010) + id3_tag(4000),
        id3_tag(40_000) + b"TAG" + b"x" * 125,
        bytes(4000),
    ],
    ids=["chunks", "tags", "padding"],
)
def test_what_follows_a_wav_is_not_always_sound(hear, trailer):
    assert_whole(hear("a.wav", made("a.wav") + trailer), 6, slack=0)


@pytest.mark.parametrize(
    "parts",
    [
        [("a.wav", ""), ("a.wav", "-ar 44100 -ac 2 -c:a pcm_s24le"), ("a.wav", "-rf64 always")],
        [("a.ogg", ""), ("a.ogg", "-ac 2 -ar 44100"), ("a.opus", ""), ("a.opus", "-ac 2")],
        [("a.webm", "-live 1"), ("a.webm", "-ac 2"), ("a.m4a", ""), ("a.m4a", ""), ("a.aiff", ""), ("a.mp3", "")],
    ],
    ids=["wav", "ogg", "mixed"],
)
def test_joined_recordings_play_in_turn(hear, parts):
    assert_whole(hear("joined", b"".join(made(*part) for part in parts)), 6 * len(parts))


def test_joined_wavs_of_unknown_size(hear):
    assert_whole(hear("a.wav", made("a.wav", piped=True) + made("a.wav", "-ar 8000", piped=True)), 12, slack=0.01)


def test_a_chained_ogg_keeps_its_words_where_its_channels_change(hear):
    heard = hear("a.ogg", made("a.ogg", "-af apad=whole_dur=28", SPEECH) + made("a.ogg", "-ac 2", SPEECH))
    assert heard.says_dusk(times=2)


@pytest.mark.parametrize("name", ["a.flac", "a.aac", "a.wav", "a.mp3", "a.m4a"])
def test_sound_behind_a_large_tag(hear, name):
    assert_whole(hear("untitled", id3_tag(3_000_000) + id3_tag(100) + made(name)), 6)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.g722", "-ar 16000"), ("a.UL", "-ar 8000"), ("a.al", "-ar 8000"), ("a.sln", "-ar 8000 -f s16le")],
)
def test_a_format_that_only_its_extension_names(hear, name, options):
    heard = hear(name, made(name, options, SPEECH))
    assert (heard.says_dusk(), heard.warnings) == (True, "")


def test_a_guessed_rate_is_reported(hear):
    heard = hear("a.sw", made("a.sw", "-ar 44100"))
    assert (heard.seconds, "44100 Hz" in heard.warnings) == (6, True)


def test_content_counts_for_more_than_an_extension(hear):
    assert_whole(hear("a.g722", made("a.mp3")), 6)


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "mp2"), ("a.ts", "aac"), ("a.mpg", "mp2"), ("a.flv", "aac")])
@pytest.mark.parametrize("delay", [15, 100])
def test_sound_that_starts_after_the_picture_keeps_its_time(hear, name, codec, delay):
    picture = f"-f lavfi -i color=s=32x32:r=25:d={delay + 10}"
    heard = hear(name, made(name, f"-c:a {codec} -ar 48000", f"{picture} -itsoffset {delay} {SPEECH}"))
    assert_whole(heard, delay + len(read_audio(ROOT / "examples/dusk.flac")) / RATE)
    assert heard.says_dusk()
    assert heard.transcript["segments"][0]["start"] == pytest.approx(delay, abs=1)


def test_a_broadcast_whose_sound_pauses_while_its_picture_runs(hear):
    assert_whole(hear("a.ts", made("a.ts", r"-af asetpts=PTS+gte(T\,3)*20/TB", f"{PICTURE} {TONE}")), 26)


def test_a_broadcast_clock_that_jumps_makes_no_silence(hear):
    parts = [made("a.ts", f"-t 6 -output_ts_offset {start}", f"{PICTURE} {TONE}") for start in (0, 60)]
    assert hear("a.ts", b"".join(parts)).seconds == pytest.approx(12, abs=0.3)


@pytest.mark.parametrize("name", ["a.ts", "a.flv", "a.mkv"])
def test_a_silent_film_has_no_sound_track(server, name):
    refusal = server.refusal(400, "POST", TRANSCRIPTIONS, form(file=made(name, "", PICTURE)), FORM)
    assert "no sound track" in refusal["message"]


def test_a_length_guessed_from_the_bit_rate_refuses_nothing(server, tmp_path):
    source = "-f lavfi -i anoisesrc=d=40:r=16000:seed=1"
    content = made("a.aac", "-af adelay=20s -aac_coder fast", source)
    (tmp_path / "a.aac").write_bytes(content)
    probe = [FFMPEG.with_name("ffprobe"), "-v", "error", "-show_entries", "format=duration", "-of", "csv=p=0"]
    assert float(subprocess.check_output([*probe, tmp_path / "a.aac"])) > 120, "the guess is past the limit"
    assert json.loads(server.ask("POST", TRANSCRIPTIONS, form(file=content), FORM).body)["usage"]["seconds"] == 61


def test_a_header_that_overstates_refuses_nothing(server):
    content = made("a.mka", "-c:a flac", "-f lavfi -i sine=d=200:r=8000")
    response = server.ask("POST", TRANSCRIPTIONS, form(file=content[: len(content) // 10]), FORM)
    assert response.status == 200
    assert ["cut short" in warning for warning in response.headers.get_all("Gloam-Warning")] == [True]


def test_a_recording_past_the_limit_is_refused_before_its_stream_starts(server):
    body = form(file=made("a.flac", "", "-f lavfi -i sine=d=121:r=8000"), stream="true")
    assert server.refusal(400, "POST", TRANSCRIPTIONS, body, FORM)["code"] == "audio_too_long"


def test_a_stream_ends_with_its_warnings(server):
    *_, done = server.client.audio.transcriptions.create(model="any", file=made("a.wav")[:99_000], stream=True)
    assert ["cut short" in warning for warning in done.warnings] == [True]
