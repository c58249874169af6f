"""Live sound, the tracks and channels of films, and folders of recordings."""

import os
import select
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

from harness import failure, run, start
from reference.speech import FFMPEG, RATE, read_audio, write_wav


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


def next_line(process):
    assert select.select([process.stdout], [], [], 120)[0]
    return process.stdout.readline().decode().lower()


def test_a_sentence_comes_at_its_pause_and_ctrl_c_finishes_the_rest(whisper_tiny, dusk):
    samples = read_audio(dusk)
    call = ["transcribe", "-m", whisper_tiny, "--live", "--raw", RATE, "-"]
    with start(*call, stdin=subprocess.PIPE, bufsize=0) as process:
        try:
            process.stdin.write(pcm(np.r_[samples[int(4.2 * RATE) :], np.zeros(RATE), samples[: 2 * RATE]]))
            assert "first stars" in next_line(process)
            process.send_signal(signal.SIGINT)
            assert "the light is" in next_line(process)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_the_microphone_is_read_through_arecord(whisper_tiny, dusk, tmp_path):
    call = ["transcribe", "-m", whisper_tiny, "--microphone"]
    assert "alsa-utils" in failure(*call, env={"PATH": tmp_path})
    (tmp_path / "said").write_bytes(pcm(read_audio(dusk)))
    (tmp_path / "arecord").write_text(f'#!/bin/sh\necho "$@" >{tmp_path}/asked\ncat {tmp_path}/said\n')
    (tmp_path / "arecord").chmod(0o755)
    assert "first stars" in run(*call, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}).stdout
    assert "-t raw -f S16_LE -r 16000 -c 1" in (tmp_path / "asked").read_text()


@pytest.fixture
def sentences(dusk, tmp_path):
    samples, cut = read_audio(dusk), int(4.2 * RATE)
    return write_wav(tmp_path / "boats.wav", samples[:cut]), write_wav(tmp_path / "stars.wav", samples[cut:])


def test_a_films_track_by_number_or_language(whisper_tiny, sentences, tmp_path):
    tracks = ["-i", sentences[0], "-i", sentences[1], "-map", "0", "-map", "1"]
    tags = ["-metadata:s:a:0", "language=eng", "-metadata:s:a:1", "language=ger"]
    subprocess.run([FFMPEG, "-v", "error", *tracks, *tags, "-c:a", "flac", tmp_path / "film.mkv"], check=True)
    call = ["transcribe", "-m", whisper_tiny, tmp_path / "film.mkv"]
    assert "1 (eng), 2 (ger)" in run(*call).stderr
    assert "boats" in run(*call, "--track", 1).stdout
    assert "stars" in run(*call, "--track", "de").stdout
    assert "no sound track fr; it has 1 (eng), 2 (ger)" in failure(*call, "--track", "french")


def test_a_channel_can_be_chosen_and_the_centre_is_favoured(whisper_tiny, sentences, tmp_path):
    boats, stars = map(read_audio, sentences)
    channels = np.c_[(np.resize(stars, len(boats)) / 4,) * 6]
    channels[:, 2] = boats
    call = ["transcribe", "-m", whisper_tiny, write_wav(tmp_path / "film.wav", channels)]
    assert "coming home" in run(*call).stdout
    assert "stars" in run(*call, "--channel", 1).stdout
    assert "no channel 7" in failure(*call, "--channel", 7)


def test_a_folder_is_resumed_and_names_do_not_collide(whisper_tiny, sentences, tmp_path):
    for folder, recording in zip("ab", sentences, strict=True):
        (tmp_path / "in" / folder).mkdir(parents=True)
        shutil.copy(recording, tmp_path / "in" / folder / "memo.wav")
    (tmp_path / "in/notes.txt").write_text("no recording")
    call = ["transcribe", "-m", whisper_tiny, "--skip-existing", "-o"]
    run(*call, tmp_path / "tree", tmp_path / "in")
    assert "stars" in (tmp_path / "tree/b/memo.txt").read_text()
    assert "2 of 2 recordings were done" in run(*call, tmp_path / "tree", tmp_path / "in").stderr

    for folder in "abab":
        run(*call, f"{tmp_path}/out/", tmp_path / "in" / folder / "memo.wav")
    texts = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert {name: "stars" in text for name, text in texts.items()} == {"memo.txt": False, "memo-2.txt": True}


def test_recordings_that_differ_only_off_their_middle_do_not_collide(whisper_tiny, sentences, tmp_path):
    for folder, recording in zip("ab", sentences, strict=True):
        (tmp_path / folder).mkdir()
        samples = read_audio(recording)
        write_wav(tmp_path / folder / "memo.wav", np.pad(samples, (0, 15 * RATE - len(samples))))
    call = ["transcribe", "-m", whisper_tiny, "--skip-existing", "-o", f"{tmp_path}/out/"]
    both = [tmp_path / folder / "memo.wav" for folder in "ab"]
    for recording in both:
        run(*call, recording)
    assert "stars" in (tmp_path / "out/memo-2.txt").read_text()
    assert "2 of 2 recordings were done" in run(*call, *both).stderr


def test_another_channel_is_not_done_already(whisper_tiny, sentences, tmp_path):
    boats, stars = map(read_audio, sentences)
    recording = write_wav(tmp_path / "call.wav", np.c_[boats, np.resize(stars, len(boats))])
    for channel, word in [(1, "boats"), (2, "stars")]:
        run("transcribe", "-m", whisper_tiny, recording, "--skip-existing", "--channel", channel, "-o", tmp_path)
        assert word in (tmp_path / "call.txt").read_text()


def feed_in_real_time(process, samples):
    start = time.monotonic()
    for at in range(0, len(samples), RATE // 10):
        time.sleep(max(start + at / RATE - time.monotonic(), 0))
        process.stdin.write(pcm(samples[at : at + RATE // 10]))


def test_ctrl_c_ends_a_silent_pipe_that_was_live_without_the_flag(whisper_tiny, dusk):
    with start("transcribe", "-m", whisper_tiny, "--raw", RATE, "-", stdin=subprocess.PIPE, bufsize=0) as process:
        try:
            feed_in_real_time(process, np.r_[read_audio(dusk), np.zeros(3 * RATE)])
            while not select.select([process.stdout], [], [], 0)[0]:  # Until it is seen to be live.
                feed_in_real_time(process, np.zeros(RATE))
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
            assert b"first stars" in process.stdout.read()
        finally:
            process.kill()


def test_a_given_count_of_speakers_does_not_split_the_first_one_while_live(whisper_tiny, speech):
    samples = read_audio(speech / "librispeech_6930-75918-0001.wav")
    call = ["transcribe", "-m", whisper_tiny, "--live", "--raw", RATE, "--speakers", 2, "-"]
    with start(*call, stdin=subprocess.PIPE, bufsize=0) as process:
        feed_in_real_time(process, samples[: 9 * RATE])
        lines = process.communicate(timeout=120)[0].decode().splitlines()
    assert {line[:2] for line in lines} == {"A:"}
