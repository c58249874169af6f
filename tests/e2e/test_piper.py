"""Piper's voices, against the piper-tts package and a recogniser's ears."""

import json
import shutil
import wave

import numpy as np
import pytest
from piper import PiperVoice, SynthesisConfig

from harness import failure, plain_words, run
from reference.piper import SENTENCES
from reference.speech import word_errors
from serving import SPEECH, serving
from sound_card import sound_card


def spoken(piper, folder, text, *flags):
    run("speak", "-m", piper, "--noise", 0, "-o", folder / "a.wav", *flags, "--", text)
    with wave.open(str(folder / "a.wav")) as file:
        return file.getframerate(), np.frombuffer(file.readframes(10**8), np.int16) / 32768


@pytest.mark.parametrize(("speed", "threads"), [(1, 1), (1, 2), (2, 2)])
def test_the_samples_are_piper_tts_own(piper, tmp_path, speed, threads):
    text = " ".join(SENTENCES[:6])
    settings = SynthesisConfig(noise_scale=0, noise_w_scale=0, length_scale=1 / speed)
    expected = np.concatenate([chunk.audio_float_array for chunk in PiperVoice.load(piper).synthesize(text, settings)])
    rate, ours = spoken(piper, tmp_path, text, "--speed", speed, "--threads", threads)
    assert (rate, len(ours)) == (22050, len(expected))
    assert np.abs(ours - expected).max() < 1e-3


def test_whisper_small_understands_it(piper, published, tmp_path):
    spoken(piper, tmp_path, " ".join(SENTENCES))
    heard = run("transcribe", "-m", published("openai/whisper-small"), tmp_path / "a.wav").stdout
    truth = plain_words(" ".join(SENTENCES)).split()
    print(errors := word_errors(truth, plain_words(heard).split()), "errors in", len(truth), "words")
    assert errors < 0.05 * len(truth)


def test_text_stays_text(piper, tmp_path):
    assert np.array_equal(spoken(piper, tmp_path, "Say [[h@l]] now")[1], spoken(piper, tmp_path, "Say [ [h@l]] now")[1])
    assert len(spoken(piper, tmp_path, f"-w {tmp_path}/b.wav")[1]) > 22050
    assert not (tmp_path / "b.wav").exists()


def test_sentences_need_no_download(tmp_path):
    text = "# Dusk\nAsk **Dr. Lee**, e.g. at 3.50 pm. Is it\nlate? 🌇 你好。再见"
    printed = run("speak", "-m", "piper", "--dry-run", text, env={"HF_HOME": tmp_path, "HF_HUB_OFFLINE": 1}).stdout
    assert printed.splitlines() == ["Dusk", "Ask Dr. Lee, e.g. at 3.50 pm.", "Is it late?", "你好。", "再见"]


def test_only_the_chosen_voice_is_fetched_with_its_licence(hub, piper, tmp_path):
    for voice in ("en_US-a-low", "en_US-b-low"):
        folder = tmp_path / "voices/en" / voice
        folder.mkdir(parents=True)
        (folder / f"{voice}.onnx").write_bytes(voice.encode())
        shutil.copy(f"{piper}.json", folder / f"{voice}.onnx.json")
        (folder / "MODEL_CARD").write_text("# Model card\n\n* License: CC BY 4.0\n")
    (tmp_path / "voices/voices.json").write_text("{}")
    hub.publish(tmp_path / "voices")
    assert "the licence of en_US-a-low: CC BY 4.0" in run("pull", "owner/model:en_US-a-low", env=hub.env).stderr
    assert [path.name for path in hub.cache.rglob("*.onnx")] == ["en_US-a-low.onnx"]
    for name in ("owner/model", "owner/model:en_US-c-low"):
        assert "owner/model:en_US-b-low" in run("pull", name, env=hub.env, status=2).stderr
    run("remove", "owner/model:en_US-a-low", env=hub.env)
    assert not hub.cache.exists()


def test_what_it_cannot_do_is_named(piper, tmp_path):
    call = ["speak", "-m", piper, "-o", tmp_path / "a.wav", "Hi"]
    assert "apt install espeak-ng" in failure(*call, env={"PATH": tmp_path})
    assert "cannot clone" in failure(*call, "--voice", "me.wav", status=2)
    assert "gloam speak" in failure("chat", "-m", piper, "Hi", status=2)
    assert "ONNX already" in failure("export", piper, "-o", tmp_path / "package", status=2)
    assert "22050 Hz" in run("info", piper).stdout
    (tmp_path / "v.onnx").symlink_to(piper)
    assert "v.onnx.json" in failure("info", tmp_path / "v.onnx")
    assert not (tmp_path / "a.wav").exists()


def test_every_front_end_gives_the_same_sound_at_24_khz(piper, gloam, tmp_path):
    _, own = spoken(piper, tmp_path, SENTENCES[0])
    pcm = run("speak", "-m", piper, "--noise", 0, "--format", "pcm", SENTENCES[0], binary=True).stdout
    assert len(pcm) / 2 == pytest.approx(len(own) * 24000 / 22050, abs=2)
    python = np.concatenate(list(gloam.load(piper).speak(SENTENCES[0], noise=0)))
    assert np.abs(python - np.frombuffer(pcm, np.int16) / 32768).max() < 1e-4
    with serving("--tts", piper) as server:
        request = {
            "input": SENTENCES[0],
            "voice": "alloy",
            "noise": 0,
            "response_format": "pcm",
            "instructions": "Warmly",
        }
        response = server.ask("POST", SPEECH, request)
        assert (response.body, "instructions" in response.getheader("Gloam-Warning")) == (pcm, True)
        assert json.loads(server.ask("GET", "/v1/audio/voices").body)["voices"] == ["default"]
        assert "cannot clone" in server.refusal(400, "POST", SPEECH, {"input": "Hi", "ref_audio": "x"})["message"]


def test_play(piper, tmp_path):
    assert run("speak", "-m", piper, "--noise", 0, "--play", "Hello.", env=sound_card(tmp_path)).stdout == ""
    assert "-r 22050" in (tmp_path / "flags").read_text()
    assert np.array_equal(np.fromfile(tmp_path / "played", np.int16) / 32768, spoken(piper, tmp_path, "Hello.")[1])
