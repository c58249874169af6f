"""The routes that hear and speak, through OpenAI's own SDK."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from harness import DUSK_WORDS, plain_words, run, transcripts
from reference.speech import RATE, read_audio, write_wav
from reference.tts_cases import PIECES, SAMPLE
from serving import FORM, SPEECH, TRANSCRIPTIONS, form, serving
from speaking import decoded, spoken

VOICES = "/v1/audio/voices"
DATA_URL = "data:audio/flac;base64," + base64.b64encode(SAMPLE.read_bytes()).decode()


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    return {"GLOAM_VOICES": tmp_path_factory.mktemp("voices")}


@pytest.fixture(scope="module")
def server(whisper_base, glm_tts, voices):
    with serving("--asr", whisper_base, "--tts", glm_tts, "--max-audio", 2, env=voices) as running:
        yield running


def hear(server, file=SAMPLE, **options):
    return server.client.audio.transcriptions.create(model="whisper-1", file=file, **options)


def say(server, text="Hello.", voice="alloy", response_format="pcm", **extra):
    request = {"model": "tts-1", "input": text, "voice": voice, "response_format": response_format, "extra_body": extra}
    return server.client.audio.speech.create(**request).content


def as_pcm(sound):
    return (sound.numpy() * 32768).astype("<i2").tobytes()


def test_each_format_holds_what_the_command_gives(server, whisper_base):
    [expected] = transcripts(whisper_base, SAMPLE)
    assert plain_words(expected["text"]) == DUSK_WORDS
    assert hear(server).text == hear(server, response_format="text").strip() == expected["text"]
    verbose = hear(server, response_format="verbose_json", timestamp_granularities=["segment"]).model_dump()
    openai.types.audio.TranscriptionVerbose.model_validate(verbose)
    assert all(verbose[key] == expected[key] for key in ("segments", "language", "duration"))
    for name in ("srt", "vtt"):
        assert (
            hear(server, response_format=name) == run("transcribe", "-m", whisper_base, SAMPLE, "--format", name).stdout
        )


def test_a_streamed_transcript(server, tmp_path):
    long = write_wav(tmp_path / "long.wav", np.tile(read_audio(SAMPLE), 5))
    *deltas, done = hear(server, long, stream=True)
    assert {event.type for event in deltas} == {"transcript.text.delta"}
    assert (done.type, done.text) == ("transcript.text.done", "".join(event.delta for event in deltas))
    assert done.text == hear(server, long).text


def test_the_prompt_and_the_language_are_honoured(server):
    assert "harbour" in hear(server, prompt="The harbour. A neighbour saw the colour of the harbour.").text
    assert "harbour" in hear(server, keywords=["harbour"]).text
    assert hear(server, language="de", response_format="verbose_json").language == "german"


def test_a_language_by_any_of_its_codes_and_names(server, tmp_path):
    silence = write_wav(tmp_path / "a.wav", np.zeros(100))
    codes = {"nb": "no", "nb_NO": "no", "nn-NO": "nn", "jv": "jw", "iw": "he", "in-ID": "id", "fil-PH": "tl"}
    codes |= {"cmn-Hans-CN": "zh", "zh-TW": "zh", "deu": "de", "GER": "de", "en_US.UTF-8": "en"}
    for given, code in (codes | TO_LANGUAGE_CODE).items():
        if code != "yue":
            assert hear(server, silence, language=given, response_format="verbose_json").language == LANGUAGES[code]
    with pytest.raises(openai.BadRequestError, match="does not know cantonese"):  # It came with large-v3.
        hear(server, silence, language="zh-yue-HK")


def test_recordings_in_one_batch_keep_their_own_words(server, speech):
    files = [SAMPLE, speech / "jfk.mp3", speech / "glm_asr_example_zh.wav"]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda file: hear(server, file), files)) == [hear(server, file) for file in files]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"file": b"not sound"}, "file"),
        ({"language": "klingon"}, "language"),
        ({"response_format": "docx"}, "response_format"),
        ({"response_format": "srt", "stream": "true"}, "response_format"),
        ({"timestamp_granularities[]": "letter"}, "timestamp_granularities[0]"),
        ({"include[]": "logprobs"}, "include[0]"),
        ({"temperature": "warm"}, "temperature"),
        ({"known_speaker_names[]": "a"}, "known_speaker_names"),
    ],
)
def test_wrong_transcription_requests(server, fields, param):
    assert (
        server.refusal(400, "POST", TRANSCRIPTIONS, form(**{"file": SAMPLE.read_bytes(), **fields}), FORM)["param"]
        == param
    )


def test_a_repeated_field_keeps_every_value(server):
    first = form(timestamp_granularities="letter").removesuffix(form())
    body = first + form(timestamp_granularities="segment", temperature=".2", file=b"x")
    assert server.refusal(400, "POST", TRANSCRIPTIONS, body, FORM)["param"] == "timestamp_granularities[0]"


def test_a_recording_past_the_limit_whatever_its_header_says(server, tmp_path):
    honest = write_wav(tmp_path / "long.wav", np.zeros(121 * RATE, np.float32)).read_bytes()
    for file in (honest, honest[:40] + b"\xff" * 4 + honest[44:]):
        assert server.refusal(400, "POST", TRANSCRIPTIONS, form(file=file), FORM)["code"] == "audio_too_long"


def test_glm_asr(glm_asr):
    with serving("--asr", glm_asr.folder) as server:
        assert hear(server).text == transcripts(glm_asr.folder, SAMPLE)[0]["text"]
        assert (
            "prompt"
            in server.refusal(400, "POST", TRANSCRIPTIONS, form(file=SAMPLE.read_bytes(), prompt="a"), FORM)["message"]
        )


def test_speech_is_the_commands_in_every_delivery(server, glm_tts):
    expected = as_pcm(spoken(glm_tts, "Hello.", "--seed", 3, "--speed", 2)[0])
    assert say(server, seed=3, speed=2) == say(server, seed=3, speed=2, stream=True, stream_format="audio") == expected
    *deltas, done = [
        json.loads(block[6:]) for block in say(server, seed=3, speed=2, stream_format="sse").split(b"\n\n")[:-1]
    ]
    assert b"".join(base64.b64decode(event["audio"]) for event in deltas) == expected
    assert (deltas[0]["type"], done["type"], done["usage"]["input_tokens"] > 0) == (
        "speech.audio.delta",
        "speech.audio.done",
        True,
    )


@pytest.mark.parametrize("name", [None, "opus", "aac", "flac", "wav"])
def test_a_long_text_streams_in_every_format(server, tmp_path, name):
    request = {"model": "tts-1", "input": " ".join(PIECES), "voice": "nova", "extra_body": {"max_new_tokens": 25}}
    with server.client.audio.speech.with_streaming_response.create(
        **request, response_format=name or openai.omit
    ) as response:
        response.stream_to_file(tmp_path / "sound")
    assert response.headers["Transfer-Encoding"] == "chunked"
    assert (response.headers["Content-Type"] == "audio/mpeg") == (name is None)
    assert (tmp_path / "sound").read_bytes().count(b"RIFF") == (name == "wav")
    assert 2.9 < len(decoded(tmp_path / "sound")) / 24000 < 3.1


def test_others_in_the_batch_do_not_change_the_chunks(server):
    def speak(seed):
        return say(server, PIECES[0], seed=seed, stream_by="chunks", max_new_tokens=90)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(speak, range(3))) == list(map(speak, range(3)))


def test_voices(server, voices):
    usual = say(server)
    other = (SAMPLE.read_bytes(), "a transcript that has nothing to do with what the speaker in the recording says")
    saved = json.loads(
        server.ask(
            "POST", VOICES, form(name="Alloy", consent="c1", audio_sample=other[0], ref_text=other[1]), FORM
        ).body
    )
    assert (saved["success"], saved["voice"]["name"], saved["voice"]["consent"]) == (True, "alloy", "c1")
    assert "seems not to match" in saved["warnings"][0]
    assert json.loads(server.ask("GET", VOICES).body) == {
        "voices": ["default", "alloy"],
        "uploaded_voices": [saved["voice"]],
    }
    assert "alloy" in run("voices", "list", env=voices).stdout
    assert (
        usual
        != say(server)
        == say(server, voice={"id": "alloy"})
        == say(server, voice="echo", ref_audio=DATA_URL, ref_text=other[1])
    )
    assert json.loads(server.ask("DELETE", f"{VOICES}/alloy").body)["success"]
    server.refusal(404, "DELETE", f"{VOICES}/alloy")
    assert say(server) == usual


def test_the_recogniser_supplies_a_missing_transcript(server, glm_tts):
    assert say(server, ref_audio=DATA_URL) == say(server, ref_audio=DATA_URL, ref_text=hear(server).text)
    with serving("--tts", glm_tts) as alone:
        assert "--asr" in alone.refusal(400, "POST", SPEECH, {"input": "Hi", "ref_audio": DATA_URL})["message"]


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"input": "..."}, "input"),
        ({"input": "a" * 20_001}, "input"),
        ({"voice": "nobody"}, "voice"),
        ({"voice": "../voices"}, "voice"),
        ({"speed": 5}, "speed"),
        ({"ref_text": "words"}, "ref_text"),
        ({"ref_audio": "data:audio/wav;base64,???"}, "ref_audio"),
    ],
)
def test_wrong_speech_requests(server, change, param):
    assert server.refusal(400, "POST", SPEECH, {"input": "Hello.", **change})["param"] == param


def test_no_address_is_fetched_and_no_name_leaves_the_folder(server, voices):
    asked = 'gloam_http_requests_total{route="/health",status="200"}'
    for address in (f"{server.url}/health", f"file://{SAMPLE}", str(SAMPLE)):
        assert "data URL" in server.refusal(400, "POST", SPEECH, {"input": "Hi", "ref_audio": address})["message"]
    assert server.metric(asked) == 0
    server.refusal(400, "POST", VOICES, form(name="../out", consent="c", audio_sample=SAMPLE.read_bytes()), FORM)
    server.refusal(404, "DELETE", f"{VOICES}/..%2F{voices['GLOAM_VOICES'].name}")
    assert not (voices["GLOAM_VOICES"].parent / "out").exists()
