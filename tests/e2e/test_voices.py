"""Recordings as voices, and the folder that keeps them."""

import json
import re

import numpy as np
import pytest
import torch

from harness import DUSK_WORDS, failure, plain_words, run, start
from reference.folders import edit_json, linked_copy
from reference.speech import RATE, read_audio, write_wav
from reference.tts_cases import SAMPLE
from speaking import BRIEF, spoken

SAID = ("--voice-text", DUSK_WORDS)


@pytest.fixture(autouse=True)
def voices(tmp_path, monkeypatch, _no_recogniser):
    """No recogniser is at hand unless a test names one."""
    monkeypatch.setenv("GLOAM_VOICES", str(tmp_path / "voices"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return tmp_path / "voices"


def described(voices, name):
    return json.loads((voices / name / "voice.json").read_text())


def listed():
    return [line.split("\t")[0] for line in run("voices", "list").stdout.splitlines()]


def test_add_list_and_remove(voices):
    run("voices", "add", "Anna", SAMPLE, *SAID)
    assert listed() == ["default", "anna"]
    assert (voices / "anna/recording.flac").read_bytes() == SAMPLE.read_bytes()
    assert described(voices, "anna").items() >= {"format": 1, "transcript": DUSK_WORDS, "start": 0}.items()
    run("voices", "remove", "ANNA")
    assert listed() == ["default"]
    assert "no saved voice" in failure("voices", "remove", "anna")
    assert "no voice" in failure("speak", "hi", "--voice", "anna", "-o", voices / "out.wav", status=2)


def test_a_saved_voice_sounds_as_its_file_and_needs_neither_network(glm_tts, tmp_path):
    model = linked_copy(glm_tts, tmp_path / "model")
    from_file, _ = spoken(model, "Hello.", *BRIEF, "--voice", SAMPLE, *SAID)
    run("voices", "add", "anna", SAMPLE, *SAID, "-m", model)
    (model / "campplus.onnx").unlink()
    assert torch.equal(spoken(model, "Hello.", *BRIEF, "--voice", "anna")[0], from_file)


def test_a_replaced_voice_and_a_damaged_cache_are_prepared_again(glm_tts, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOAM_CACHE", str(tmp_path / "cache"))
    other = write_wav(tmp_path / "other.wav", read_audio(SAMPLE)[::-1])
    expected, _ = spoken(glm_tts, "Hello.", *BRIEF, "--voice", other, *SAID)
    run("voices", "add", "anna", SAMPLE, *SAID, "-m", glm_tts)
    run("voices", "add", "anna", other, *SAID)
    assert torch.equal(spoken(glm_tts, "Hello.", *BRIEF, "--voice", "anna")[0], expected)
    [cached] = (tmp_path / "cache/voices/anna").glob("*.safetensors")
    cached.write_bytes(cached.read_bytes()[:500])
    assert torch.equal(spoken(glm_tts, "Hello.", *BRIEF, "--voice", "anna")[0], expected)


def test_the_recogniser_supplies_the_transcript(voices, whisper_base):
    run("voices", "add", "anna", SAMPLE, "--asr", whisper_base)
    assert plain_words(described(voices, "anna")["transcript"]) == DUSK_WORDS
    assert plain_words(run("voices", "list").stdout.splitlines()[0].split("\t")[2]) == DUSK_WORDS


def test_a_transcript_that_does_not_match_gets_a_warning(whisper_base):
    wrong = (
        "--voice-text",
        "A very different sentence, which has about as many words in it as the right one does have.",
    )
    assert "seems not to match" in run("voices", "add", "a", SAMPLE, *wrong, "--asr", whisper_base).stderr
    assert "match" not in run("voices", "add", "a", SAMPLE, *SAID, "--asr", whisper_base).stderr
    assert "too short" in run("voices", "add", "a", SAMPLE, "--voice-text", "Hello.").stderr


def test_chinese_in_other_characters_is_no_mismatch(whisper_base, speech):
    call = ("voices", "add", "a", speech / "aishell_sample_2.wav", "--asr", whisper_base)
    assert "match" not in run(*call, "--voice-text", "延长各类设施使用年限").stderr
    assert "seems not to match" in run(*call, "--voice-text", "今天的天气真是好极了").stderr
    assert "mistakes Chinese" in run(*call).stderr


def test_a_folder_copied_in_under_any_case(voices):
    run("voices", "add", "anna", SAMPLE, *SAID)
    (voices / "anna").rename(voices / "Carla")
    assert listed() == ["default", "Carla"]
    run("voices", "remove", "carla")
    assert listed() == ["default"]


def test_a_long_recording_is_cut_at_a_pause(voices, whisper_base, tmp_path):
    silence, speech = np.zeros(RATE, np.float32), read_audio(SAMPLE)
    long = np.concatenate([*[silence] * 12, *[speech, silence] * 3])
    long[:2400] = 0.1 * np.sin(np.arange(2400) / 3)  # A recorder's beep.
    run("voices", "add", "a", write_wav(tmp_path / "long.wav", long), "--asr", whisper_base)
    voice = described(voices, "a")
    assert 11.5 < voice["start"] < 12.2
    assert 12 + len(speech) / RATE - 0.3 < voice["end"] < 13.2 + len(speech) / RATE
    assert plain_words(voice["transcript"]) == DUSK_WORDS


def test_a_bad_recording_leaves_the_earlier_voice(voices, tmp_path):
    run("voices", "add", "a", SAMPLE, *SAID)
    silent = write_wav(tmp_path / "silent.wav", np.zeros(5 * RATE, np.float32))
    short = write_wav(tmp_path / "short.wav", read_audio(SAMPLE)[: RATE // 2])
    (tmp_path / "text.wav").write_text("no sound")
    for path, cause in ((silent, "silent"), (short, "lasts only"), (tmp_path / "text.wav", "text.wav")):
        assert cause in failure("voices", "add", "a", path, *SAID)
    assert (voices / "a/recording.flac").read_bytes() == SAMPLE.read_bytes()


@pytest.mark.parametrize("name", ["../out", "a/b", ".", "..", ".hidden", "", "a\nb", "x" * 51])
def test_a_name_stays_in_the_folder(name, tmp_path):
    assert "cannot name a voice" in failure("voices", "add", name, SAMPLE, *SAID, status=2)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("change", "cause"), [({"format": 2}, "later gloam"), ({"recording": "../b"}, "outside"), ({"end": 99}, "at most")]
)
def test_a_wrong_description_is_named_and_hides_no_other_voice(voices, change, cause):
    for name in "ab":
        run("voices", "add", name, SAMPLE, *SAID)
    edit_json(voices / "a/voice.json", **change)
    assert re.search(f"voice.json.*{cause}", failure("speak", "hi", "--voice", "a", "-o", voices / "out.wav"))
    assert listed() == ["default", "b"]


def test_several_processes_may_save_one_name(voices):
    processes = [start("voices", "add", "a", SAMPLE, *SAID) for _ in range(4)]
    for process in processes:
        with process:
            assert process.wait() == 0, process.stderr.read()
    assert sorted(file.name for file in (voices / "a").iterdir()) == ["recording.flac", "voice.json"]
