"""Transcribing, from odd inputs to the files that it writes."""

import os
import pty
import re
import resource
import select
import signal
import socket
import subprocess

import numpy as np
import pytest

from harness import DUSK_WORDS, failure, plain_words, run, start, transcripts, wait_until
from reference.processes import measure
from reference.speech import FFMPEG, GLOAM, RATE, ROOT, read_audio, word_errors, write_wav


def ffmpeg(*arguments):
    return subprocess.run([FFMPEG, "-v", "error", *map(str, arguments)], check=True, capture_output=True).stdout


def is_dusk(text):
    return word_errors(DUSK_WORDS.split(), plain_words(text).split()) <= 1


def test_the_readme_sample(whisper_base):
    assert plain_words(run("transcribe", "-m", whisper_base, ROOT / "examples/dusk.flac").stdout) == DUSK_WORDS


def test_every_clip_and_format_runs(whisper_tiny, speech):
    files = sorted(
        path for path in speech.rglob("*.*") if path.suffix not in (".md", ".tsv") and "long" not in path.name
    )
    heard = dict(zip(files, transcripts(whisper_tiny, *files), strict=True))
    for path in speech.rglob("jfk*"):
        assert "what your country can do for you" in plain_words(heard[path]["text"]), path
        assert heard[path]["duration"] == pytest.approx(11, abs=0.1)
    assert heard[speech / "formats/f32_stereo_big_endian.wav"]["duration"] == 0.01
    assert "我还能" in heard[speech / "glm_asr_example_zh.wav"]["text"], "speech at -59 dBFS is not silence"


def test_a_video_is_recognised_by_content(whisper_tiny, dusk, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=s=32x32:d=9", "-i", dusk, "-c:v", "mpeg4", "-f", "mp4", tmp_path / "film.wav")
    assert is_dusk(run("transcribe", "-m", whisper_tiny, tmp_path / "film.wav").stdout)
    assert is_dusk(run("transcribe", "-m", whisper_tiny, "-", stdin=(tmp_path / "film.wav").read_bytes()).stdout)


@pytest.mark.parametrize("size", [b"\xff\xff\xff\xff", b"\0\0\0\0"])
def test_a_piped_wav_of_unknown_size(whisper_tiny, dusk, size):
    wav = dusk.read_bytes()
    assert is_dusk(
        run("transcribe", "-m", whisper_tiny, "-", stdin=wav[:4] + size + wav[8:40] + size + wav[44:]).stdout
    )


def test_stereo_whose_channels_cancel(whisper_tiny, dusk, tmp_path):
    samples = read_audio(dusk)
    assert is_dusk(
        run("transcribe", "-m", whisper_tiny, write_wav(tmp_path / "a.wav", np.c_[samples, -samples])).stdout
    )


def test_a_playlist_opens_nothing(whisper_tiny, dusk, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlists = [f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{to}\n#EXT-X-ENDLIST\n" for to in (dusk, address)]
        for playlist in [*playlists, "ffconcat version 1.0\nfile dusk.wav\n"]:
            (tmp_path / "list.m3u8").write_text(playlist)
            assert "list.m3u8" in failure("transcribe", "-m", whisper_tiny, tmp_path / "list.m3u8", cwd=dusk.parent)
        assert "No such file" in failure("transcribe", "-m", whisper_tiny, address)
        assert select.select([listener], [], [], 0)[0] == []


def test_silence_gives_empty_text(whisper_tiny, tmp_path):
    result = run("transcribe", "-m", whisper_tiny, write_wav(tmp_path / "a.wav", np.zeros(40 * RATE)))
    assert (result.stdout, result.stderr) == ("", "")


@pytest.mark.parametrize("seconds", [29.99, 30, 30.01, 60])
def test_speech_at_the_very_end_keeps_its_words_and_its_time(whisper_base, dusk, tmp_path, seconds):
    spoken = read_audio(dusk)
    samples = np.r_[spoken, np.zeros(round(seconds * RATE) - 2 * len(spoken)), spoken]
    [transcript] = transcripts(whisper_base, write_wav(tmp_path / "a.wav", samples))
    assert transcript["duration"] == seconds
    assert plain_words(transcript["text"]) == f"{DUSK_WORDS} {DUSK_WORDS}"
    assert seconds - 1 <= transcript["segments"][-1]["end"] <= seconds


def test_a_segment_does_not_start_in_the_silence_before_it(whisper_base, dusk, tmp_path):
    [transcript] = transcripts(
        whisper_base, write_wav(tmp_path / "a.wav", np.r_[np.zeros(15 * RATE), read_audio(dusk)])
    )
    assert 14.4 <= transcript["segments"][0]["start"] <= 15.5


def test_a_broadcast_goes_on_after_a_dropout(whisper_tiny, dusk):
    stream = ffmpeg("-stream_loop", 2, "-i", dusk, "-c:a", "mp2", "-f", "mpegts", "-")
    damaged = stream[: len(stream) // 3] + bytes(300_000) + stream[len(stream) // 3 :]
    [transcript] = transcripts(whisper_tiny, "-", stdin=damaged)
    assert transcript["duration"] == pytest.approx(3 * len(read_audio(dusk)) / RATE, abs=1)


def test_a_failed_write_leaves_the_old_shared_file(whisper_tiny, dusk, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    run("transcribe", "-m", whisper_tiny, dusk, dusk, "-o", tmp_path / "all.json")
    before = (tmp_path / "all.json").read_bytes()
    size = len(before) * 3 // 4
    assert "cannot write" in failure(
        "transcribe", "-m", whisper_tiny, dusk, dusk, "-o", tmp_path / "all.json", preexec_fn=limit
    )
    assert (tmp_path / "all.json").read_bytes() == before


@pytest.mark.parametrize("flag", [["--language", "klingon"], ["--device", "abacus"], ["--precision", "f16"]])
def test_a_wrong_flag_is_refused_before_the_model_is_looked_for(dusk, flag):
    assert flag[1] in failure("transcribe", dusk, "--offline", *flag, status=2)


def test_any_length_works_with_both_families(whisper_tiny, glm_asr, dusk, tmp_path):
    lengths = [0, 1, 960, 1700, 479_840, 480_000, 480_160, 960_000]
    recordings = [write_wav(tmp_path / f"{n}.wav", np.resize(read_audio(dusk)[9000:], n)) for n in lengths]
    for model, files in ((whisper_tiny, recordings[:4]), (glm_asr.folder, recordings)):
        durations = [transcript["duration"] for transcript in transcripts(model, *files)]
        assert durations == [round(length / RATE, 3) for length in lengths[: len(files)]]


def test_batch_and_threads_change_nothing(whisper_tiny, speech):
    recording = speech / "sonnet_1.mp3"
    assert transcripts(whisper_tiny, recording) == transcripts(whisper_tiny, recording, "--batch", 1, "--threads", 3)


@pytest.mark.real
@pytest.mark.parametrize(
    ("longest", "flags"), [(60, []), (180, ["--speakers", "auto", "--word-times", "--format", "srt"])]
)
def test_hours_take_the_memory_of_ten_minutes(whisper_tiny, speech, tmp_path, longest, flags):
    peaks = []
    for minutes in (0.1, 10, longest):  # The first fills the cache of packed weights.
        recording = write_wav(
            tmp_path / "a.wav", np.resize(read_audio(speech / "lj001_long.ogg"), int(minutes * 60 * RATE))
        )
        peaks.append(measure([GLOAM, "transcribe", "-m", whisper_tiny, recording, *flags]).peak_bytes)
    print(f"peak memory: {peaks[1] / 1e6:.0f} MB for ten minutes, {peaks[2] / 1e6:.0f} MB for {longest}")
    assert peaks[2] <= (1.5 * peaks[1] if flags else peaks[1] + 30e6)


def test_hot_words_settle_a_spelling(whisper_base, dusk):
    heard = run("transcribe", "-m", whisper_base, dusk, "--hotwords", "harbour,Kubernetes,Ljubljana").stdout
    assert plain_words(heard) == DUSK_WORDS.replace("harbor", "harbour")


def test_a_token_cap_is_reported(whisper_tiny, dusk):
    assert "reached its cap of 5 tokens" in run("transcribe", "-m", whisper_tiny, dusk, "--max-tokens", 5).stderr


def test_the_language_can_be_given(whisper_tiny, dusk):
    assert transcripts(whisper_tiny, dusk, "--language", "de-AT")[0]["language"] == "german"


@pytest.mark.parametrize("name", ["out.srt", "out.vtt"])
def test_ffmpeg_reads_our_subtitles(whisper_tiny, dusk, tmp_path, name):
    run("transcribe", "-m", whisper_tiny, dusk, "-o", tmp_path / name)
    again = ffmpeg("-i", tmp_path / name, "-f", "srt", "-").decode()
    assert is_dusk(re.sub(r"\d+\n.* --> .*\n", "", again))


@pytest.mark.parametrize(
    ("name", "flags", "holds"),
    [
        ("x.sbv", [], "plain text"),
        ("x.ass", [], None),
        ("x.DOCX", [], "plain text"),
        ("x.vtt", ["--format", "srt"], "SubRip"),
        ("x.srt", [], None),
        ("x.jsonl", [], None),
        ("x.txt", ["--format", "json"], None),
        ("x", [], None),
        ("x.ass/", [], None),
    ],
)
def test_an_extension_that_promises_another_format(whisper_tiny, tmp_path, name, flags, holds):
    silence = write_wav(tmp_path / "a.wav", np.zeros(RATE))
    said = run("transcribe", "-m", whisper_tiny, silence, "-o", f"{tmp_path}/{name}", *flags).stderr
    assert f"{name} will hold {holds}" in said if holds else said == ""


def test_a_bad_file_is_reported_and_the_rest_go_on(whisper_tiny, dusk, tmp_path):
    (tmp_path / "notes.mp3").write_text("not sound at all\n" * 99)
    files = [tmp_path / "missing.wav", tmp_path / "notes.mp3", dusk]
    result = run("transcribe", "-m", whisper_tiny, *files, "-o", tmp_path / "out", status=1)
    assert re.search(r"missing.wav.*\n.*notes.mp3.*\n.*2 of 3", result.stderr)
    assert os.listdir(tmp_path / "out") == ["dusk.txt"]
    assert is_dusk((tmp_path / "out/dusk.txt").read_text())


def test_a_recording_is_never_overwritten(whisper_tiny, dusk):
    assert "overwrite" in failure("transcribe", "-m", whisper_tiny, dusk, "-o", dusk, status=2)


def test_a_forgotten_output_name_costs_no_recording(dusk, tmp_path):
    (tmp_path / "a.wav").write_bytes(dusk.read_bytes())
    assert "not text" in failure("transcribe", "-o", tmp_path / "a.wav", dusk, status=2)
    assert (tmp_path / "a.wav").read_bytes() == dusk.read_bytes()


def test_a_stream_whose_rate_changes_keeps_its_length(whisper_tiny, dusk):
    joined = b"".join(ffmpeg("-i", dusk, "-ar", rate, "-f", "adts", "-") for rate in (16000, 44100))
    [transcript] = transcripts(whisper_tiny, "-", stdin=joined)
    assert transcript["duration"] == pytest.approx(2 * len(read_audio(dusk)) / RATE, abs=0.3)


def test_text_comes_before_the_input_ends(whisper_tiny, dusk):
    wav = ffmpeg("-stream_loop", 80, "-i", dusk, "-f", "wav", "-")
    with start("transcribe", "-m", whisper_tiny, "--batch", 1, "-", stdin=subprocess.PIPE) as process:
        process.stdin.write(wav[: 100 * 2 * RATE])
        assert select.select([process.stdout], [], [], 30)[0]
        assert b"light" in process.stdout.readline()
        process.kill()


def test_ctrl_c_leaves_the_old_output(whisper_tiny, dusk, tmp_path):
    recording = write_wav(tmp_path / "long.wav", np.tile(read_audio(dusk), 400))
    (tmp_path / "out.txt").write_text("old")
    with start("transcribe", "-m", whisper_tiny, "--batch", 1, recording, "-o", tmp_path / "out.txt") as process:
        wait_until(lambda: any(file.stat().st_size for file in tmp_path.glob(".*")))
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=5) == -signal.SIGINT
    assert sorted(os.listdir(tmp_path)) == ["long.wav", "out.txt"]
    assert (tmp_path / "out.txt").read_text() == "old"


def test_a_terminal_gets_a_progress_bar(whisper_tiny, dusk):
    screen, device = pty.openpty()
    with start("transcribe", "-m", whisper_tiny, dusk, stderr=device, env={"TERM": "xterm"}) as process:
        assert is_dusk(process.communicate()[0].decode())
    assert re.search(r"dusk.wav .* 0%", os.read(screen, 1 << 16).decode(errors="replace"))
    os.close(screen)
    os.close(device)
