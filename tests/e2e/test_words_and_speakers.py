"""Word times, scripts, subtitles and speakers."""

import itertools
import subprocess

import numpy as np
import pytest

from harness import DUSK_WORDS, failure, plain_words, run, transcripts
from reference.speech import FFMPEG, RATE, read_audio, write_wav
from reference.timing import border_errors, read_turns, read_words, speaker_times
from serving import serving


def words_of(transcript):
    return [(word["start"], word["end"], word["word"]) for word in transcript["words"]]


def aligned(model, *arguments):
    rows = [line.split("\t") for line in run("align", "-m", model, *arguments).stdout.splitlines()[1:]]
    return [(int(start) / 1000, int(end) / 1000, word) for start, end, word in rows]


def test_word_times_of_read_speech_keep_to_the_files_timeline(whisper_base, shared, tmp_path):
    """Against another program's forced alignment, with a minute of silence between the two clips."""
    first, second = (shared / f"truth/words/austen_{number}.flac" for number in ("0880", "0920"))
    samples = np.r_[read_audio(first), np.zeros(60 * RATE)]
    truth = read_words(first.with_suffix(".tsv"))
    truth += [
        (a + len(samples) / RATE, b + len(samples) / RATE, w) for a, b, w in read_words(second.with_suffix(".tsv"))
    ]
    recording = write_wav(tmp_path / "a.wav", np.r_[samples, read_audio(second)])
    heard = words_of(transcripts(whisper_base, recording, "--word-times")[0])
    for words in (heard, aligned(whisper_base, recording, " ".join(word for _, _, word in truth))):
        errors = border_errors(truth, words)
        assert len(errors) >= 1.7 * len(truth)
        assert np.mean(np.array(errors) <= 0.1) >= 0.85


def test_a_long_script_is_shared_out_among_the_pieces(whisper_tiny, dusk, tmp_path):
    samples = read_audio(dusk)
    recording = write_wav(tmp_path / "a.wav", np.tile(samples, 5))
    (tmp_path / "script.txt").write_text("\ufeff" + f"{DUSK_WORDS}\n" * 5, newline="\r\n")
    words = aligned(whisper_tiny, recording, tmp_path / "script.txt")
    assert [word for _, _, word in words] == DUSK_WORDS.split() * 5
    turns = [int((start + end) / 2 * RATE / len(samples)) for start, end, _ in words]
    assert turns == [turn for turn in range(5) for _ in DUSK_WORDS.split()]
    assert "No such file" in failure("align", recording, "missing.txt")
    assert "the script" in failure("align", recording, tmp_path / "script.txt", "-o", tmp_path / "script.txt", status=2)


def test_speech_that_is_not_in_the_script_is_passed_over(whisper_base, speech, tmp_path):
    names = ["librispeech_6930-75918-0000.wav", "jfk.wav", "librispeech_7902-96591-0000.wav"]
    first, other, last = (np.r_[read_audio(speech / name), np.zeros(RATE)] for name in names)
    recording = write_wav(tmp_path / "a.wav", np.r_[first, other, last])
    opening, closing = "Concord returned to its place amidst the tents.", "I am from the cutter lying off the coast."
    last_begins = (len(first) + len(other)) / RATE
    assert aligned(whisper_base, recording, closing)[0][0] >= last_begins
    words = aligned(whisper_base, recording, f"{opening} {closing}")
    assert words[7][1] <= len(first) / RATE
    assert words[8][0] >= last_begins


def test_chinese_is_timed_by_the_character(whisper_base, speech):
    text = "苹果此举是为了节约用电量"
    words = aligned(whisper_base, speech / "aishell_sample_3.wav", text)
    assert [word for _, _, word in words] == list(text)
    assert all(0.04 < end - start < 0.8 for start, end, _ in words)  # The length of a syllable.
    assert all(one[1] <= other[0] for one, other in itertools.pairwise(words))


def test_another_recognisers_words_are_timed_by_a_whisper(glm_asr, whisper_base, whisper_tiny, dusk, tmp_path):
    [transcript] = transcripts(whisper_base, dusk, "--script", DUSK_WORDS, "--word-times", "--aligner", whisper_tiny)
    assert max(border_errors(aligned(whisper_tiny, dusk, DUSK_WORDS), words_of(transcript))) == 0
    call = [glm_asr.folder, dusk, "--max-tokens", 8]
    [transcript] = transcripts(*call, "--word-times", "--aligner", whisper_tiny)
    assert all(0 <= start < end <= transcript["duration"] for start, end, _ in words_of(transcript))
    assert words_of(transcript)
    alone = ["transcribe", "-m", *call, "--offline"]
    assert "need the aligner" in failure(*alone, "--word-times", env={"HF_HUB_CACHE": tmp_path})
    assert "only estimates" in run(*alone, "--format", "srt", env={"HF_HUB_CACHE": tmp_path}).stderr


@pytest.mark.parametrize("name", ["out.ass", "out.lrc"])
def test_ffmpeg_reads_the_other_subtitles(whisper_tiny, dusk, tmp_path, name):
    run("align", "-m", whisper_tiny, dusk, DUSK_WORDS, "-o", tmp_path / name, "--line-width", 20, "--lines", 1)
    again = subprocess.check_output([FFMPEG, "-v", "error", "-i", tmp_path / name, "-f", "webvtt", "-"], text=True)
    lines = [line for line in again.splitlines()[1:] if line and "-->" not in line]
    assert plain_words(" ".join(lines)) == DUSK_WORDS
    assert max(map(len, lines)) <= 20


def test_two_speakers_of_a_meeting_are_counted_and_told_apart(whisper_base, shared):
    recording = shared / "truth/turns/ami_dev00.flac"
    with serving("--asr", whisper_base) as server:
        reply = server.client.audio.transcriptions.create(model="any", file=recording, response_format="diarized_json")
    heard = [(segment.start, segment.end, segment.speaker) for segment in reply.segments]
    assert (heard[0][2], {speaker for _, _, speaker in heard}) == ("A", {"A", "B"})
    seconds = speaker_times(read_turns(recording.with_suffix(".rttm")), heard)
    assert seconds["right"] >= 0.85 * seconds["labelled"]


def test_one_reader_is_one_speaker_and_another_model_can_be_given(whisper_tiny, glm_tts, speech):
    call = [whisper_tiny, speech / "librispeech_6930-75918-0001.wav", "--speakers"]
    assert {segment["speaker"] for segment in transcripts(*call, "auto")[0]["segments"]} == {"A"}
    [transcript] = transcripts(*call, 1, "--speaker-model", glm_tts / "campplus.onnx")
    assert {segment["speaker"] for segment in transcript["segments"]} == {"A"}
    assert "none.onnx" in failure("transcribe", "-m", *call, 2, "--speaker-model", "none.onnx")


def test_speakers_by_channel_and_words_in_python_and_the_server(gloam, whisper_tiny, dusk, tmp_path):
    samples = read_audio(dusk)
    left = np.arange(len(samples)) < 4.2 * RATE  # The first sentence.
    stereo = np.c_[samples * left, samples * ~left]
    segments = list(gloam.load(whisper_tiny).transcribe(stereo, rate=RATE, speakers="channels"))
    said = {who: plain_words(" ".join(s.text for s in segments if s.speaker == who)) for who in "AB"}
    assert (said["A"].endswith("coming home"), said["B"].startswith("soon")) == (True, True)
    assert [word.text for word in segments[-1].words] == segments[-1].text.split()

    recording = write_wav(tmp_path / "a.wav", stereo)
    call = ["transcribe", "-m", whisper_tiny, recording, "--speakers", "channels", "--format"]
    for name, mark in {"text": "B: Soon", "srt": "B: Soon", "vtt": "<v B>Soon", "tsv": "\tB\tSoon"}.items():
        assert mark in run(*call, name).stdout
    with serving("--asr", whisper_tiny) as server:
        asked = {"response_format": "verbose_json", "timestamp_granularities": ["word"]}
        reply = server.client.audio.transcriptions.create(model="any", file=recording, **asked)
    assert [word.word for word in reply.words] == reply.text.split()
