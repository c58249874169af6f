"""Music, pauses, quiet speakers and changes of language: no word is invented, and none is lost."""

import json

import numpy as np
import pytest
import transformers

from harness import DUSK_WORDS, failure, plain_words, run, transcripts
from reference.checkpoints import log_mel
from reference.speech import RATE, read_audio, read_table, word_errors, write_wav
from serving import FORM, form, serving

JFK = "and so my fellow americans ask not what your country can do for you ask what you can do for your country"


@pytest.fixture(scope="module")
def sounds(shared):
    names = {"jfk": "speech/jfk.wav", "reader": "speech/librispeech_6930-75918-0001.wav"}
    names |= {"mandarin": "speech/aishell_sample_0.wav", "jazz": "truth/nonspeech/music_jazz.ogg"}
    return {name: read_audio(shared / path) for name, path in names.items()}


@pytest.fixture
def hear(whisper_base, tmp_path):
    def joined(*parts, flags=()):
        return transcripts(whisper_base, write_wav(tmp_path / "a.wav", np.concatenate(parts)), *flags)[0]

    return joined


def errors_in(transcript, *truths):
    return word_errors(plain_words(" ".join(truths)).split(), plain_words(transcript["text"]).split())


def test_music_and_noise_give_no_text(whisper_base, shared):
    heard = transcripts(whisper_base, *(shared / "truth/nonspeech").iterdir(), "--hotwords", "Ljubljana")
    assert [transcript["text"] for transcript in heard] == [""] * 6


def test_a_second_speaker_is_not_lost(hear, sounds, speech):
    [read] = [row["transcript"] for row in read_table(speech / "transcripts.tsv") if "75918-0001" in row["file"]]
    jfk, reader = sounds["jfk"], sounds["reader"]
    assert errors_in(hear(reader, jfk), read, JFK) <= 3
    assert errors_in(hear(jfk, reader * 10 ** (-30 / 20) * jfk.std() / reader.std()), JFK, read) <= 3


def test_faint_speech_straight_after_loud_sound_is_heard(hear, sounds, speech):
    faint = read_audio(speech / "librispeech_7902-96591-0000.wav") / 100
    assert (
        errors_in(hear(sounds["jfk"], np.zeros(RATE // 2), faint), JFK, "I am from the cutter lying off the coast") <= 2
    )
    example = read_audio(speech / "glm_asr_example_zh.wav")  # At -59 dBFS.
    for loud in (sounds["jazz"][: 12 * RATE], sounds["jfk"]):
        assert "也能" in hear(loud, example)["text"]


def test_speech_after_music_keeps_its_time_and_its_language(hear, sounds):
    transcript = hear(sounds["jazz"][: 12 * RATE], sounds["jfk"])
    assert errors_in(transcript, JFK) <= 1
    assert 11.5 < transcript["segments"][0]["start"] < 12.5
    transcript = hear(sounds["jazz"][: 35 * RATE], sounds["mandarin"])
    assert (transcript["language"], transcript["segments"][0]["start"] > 35) == ("chinese", True)


def test_a_change_of_language_is_followed(hear, sounds):
    first, *rest = hear(sounds["mandarin"], sounds["jfk"])["segments"]
    assert (first["language"], {segment["language"] for segment in rest}) == ("chinese", {"english"})
    assert errors_in({"text": " ".join(segment["text"] for segment in rest)}, JFK) <= 2


def test_an_accented_meeting_is_english(whisper_base, shared):
    assert transcripts(whisper_base, shared / "truth/turns/ami_trn08.flac")[0]["language"] == "english"


def test_no_segment_spans_a_long_pause(hear, dusk):
    samples, cut = read_audio(dusk), int(2.2 * RATE)  # At the first comma.
    transcript = hear(samples[:cut], np.zeros(100 * RATE), samples[cut:])
    assert errors_in(transcript, DUSK_WORDS) <= 1
    assert all(segment["end"] < 3 or segment["start"] > 101.5 for segment in transcript["segments"])


@pytest.mark.parametrize(("locale", "word"), [("zh-CN", "各类设施"), ("zh-TW", "各類設施")])
def test_a_chinese_locale_gives_its_script(whisper_base, speech, locale, word):
    assert word in transcripts(whisper_base, speech / "aishell_sample_2.wav", "--language", locale)[0]["text"]


def tokens_by_transformers(folder, recording, **settings):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    features, _ = log_mel(read_audio(recording), 80)
    return model.generate(features, return_timestamps=True, force_unique_generate_call=True, **settings)[0, 3:-1]


def test_translation_gives_the_text_of_transformers(whisper_base, glm_asr, speech):
    recording = speech / "aishell_sample_3.wav"
    tokens = tokens_by_transformers(whisper_base, recording, task="translate", language="zh")
    expected = transformers.AutoTokenizer.from_pretrained(whisper_base).decode(tokens, skip_special_tokens=True)
    with serving("--asr", whisper_base, "--precision", "f32") as server:
        reply = server.ask("POST", "/v1/audio/translations", form(file=recording.read_bytes(), vad="false"), FORM)
    assert json.loads(reply.body)["text"] == expected.strip()
    assert "does not translate" in failure("transcribe", "-m", glm_asr.folder, "--translate", recording, status=2)


def test_a_beam_search_gives_the_tokens_of_transformers(whisper_tiny, dusk):
    expected = tokens_by_transformers(whisper_tiny, dusk, num_beams=4, language="en", early_stopping=True).tolist()
    [transcript] = transcripts(whisper_tiny, dusk, "--beams", 4, "--precision", "f32", "--no-vad")
    assert [token for segment in transcript["segments"] for token in segment["tokens"]] == expected
    assert "does not sample" in run("transcribe", dusk, "--beams", 2, "--temperature", 1, status=2).stderr


def test_whisper_small_skips_none_of_three_read_sentences(published, speech, tmp_path):
    rows = [row for row in read_table(speech / "transcripts.tsv") if row["file"].startswith("librispeech")][:3]
    recording = write_wav(tmp_path / "a.wav", np.concatenate([read_audio(speech / row["file"]) for row in rows]))
    [heard] = transcripts(published("openai/whisper-small"), recording)
    assert len(rows) == 3
    assert errors_in(heard, *(row["transcript"] for row in rows)) <= 5
