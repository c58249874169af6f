"""Spoken conversations: the Realtime API through the openai package, Wyoming through its own, and gloam talk."""

import asyncio
import audioop
import base64
import contextlib
import json
import random
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydantic
import pytest
import websockets
from openai.types.realtime import RealtimeServerEvent
from websockets.sync.client import connect
from wyoming import asr, audio, info, tts
from wyoming.client import AsyncTcpClient

from agent_model import save_agent
from harness import plain_words, run, wait_until
from serving import CHAT, SPEECH, serving, user
from sound_card import sound_card

QUESTION = "What is the capital of France?"
SECOND = 48000  # Bytes.
EVENT = pydantic.TypeAdapter(RealtimeServerEvent)
HEARD = "conversation.item.input_audio_transcription.completed"


@pytest.fixture(scope="module")
def server(whisper_base, smollm2, steady_piper):
    with serving("--asr", whisper_base, "--chat", smollm2, "--tts", steady_piper, "--wyoming", 0) as running:
        running.wyoming = int(re.search(r"Wyoming is at 127.0.0.1, port (\d+)", running.log())[1])
        yield running


@pytest.fixture(scope="module")
def said(steady_piper):
    """With a second of silence on either side."""

    def say(text):
        pcm = run("speak", "-m", steady_piper, "--format", "pcm", text, binary=True).stdout
        return bytes(SECOND) + pcm + bytes(SECOND)

    return say


def words_in(whisper, pcm):
    return plain_words(run("transcribe", "-m", whisper, "--raw", 24000, "-", stdin=pcm).stdout)


def send_sound(session, pcm, size=4801):
    for first in range(0, len(pcm), size):
        session.input_audio_buffer.append(audio=base64.b64encode(pcm[first : first + size]).decode())


def until(session, kind):
    """Each event must fit the package's own types."""
    events = []
    while not events or events[-1].type != kind:
        events.append(EVENT.validate_json(session.recv_bytes()))
        assert events[-1].type != "error" or kind == "error", events[-1]
    return events


def sound_of(events):
    return b"".join(base64.b64decode(event.delta) for event in events if event.type == "response.output_audio.delta")


def ask(session, text, **response):
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
    session.conversation.item.create(item=item)
    session.response.create(response=response)


def raw(server, **arguments):
    return connect(f"ws://127.0.0.1:{server.port}/v1/realtime", open_timeout=60, **arguments)


def test_a_spoken_question_gets_a_spoken_answer(server, said, whisper_base):
    with server.client.realtime.connect(model="any") as session:
        session.session.update(session={"type": "realtime", "max_output_tokens": 12})
        send_sound(session, said(QUESTION))
        events = until(session, "response.done")
    by_type = {event.type: event for event in events}
    assert list(by_type)[:6] == [
        "session.created",
        "session.updated",
        "input_audio_buffer.speech_started",
        "input_audio_buffer.speech_stopped",
        "input_audio_buffer.committed",
        "conversation.item.added",
    ]
    started, stopped = events[2:4]
    assert started.audio_start_ms == pytest.approx(1000 - 300, abs=200)
    assert stopped.audio_end_ms == pytest.approx(len(said(QUESTION)) / 48 - 1000 + 500, abs=300)
    assert (by_type[HEARD].item_id, plain_words(by_type[HEARD].transcript)) == (started.item_id, plain_words(QUESTION))
    assert "Paris" in events[-1].response.output[0].content[0].transcript
    assert "paris" in words_in(whisper_base, sound_of(events))


def test_speech_interrupts_an_answer_and_the_unheard_part_is_forgotten(server, said):
    wait = said("Please wait a moment.")
    with server.client.realtime.connect(model="any") as session:
        session.session.update(session={"type": "realtime", "max_output_tokens": 4000})
        ask(session, "Write a very long story about a lighthouse.")
        item_id = until(session, "response.output_audio.delta")[-1].item_id
        send_sound(session, wait)
        response = until(session, "response.done")[-1].response
        assert (response.status, response.status_details.reason) == ("cancelled", "turn_detected")
        session.conversation.item.truncate(item_id=item_id, content_index=0, audio_end_ms=700)
        session.conversation.item.retrieve(item_id=item_id)
        while (event := json.loads(session.recv_bytes()))["type"] != "conversation.item.retrieved":
            pass
        kept, whole = event["item"]["content"][0]["transcript"], response.output[0].content[0].transcript
        assert whole.startswith(kept)
        assert 0 < len(kept.split()) <= 4
        assert kept != whole
        until(session, "response.output_audio.delta")


@pytest.mark.parametrize(("kind", "encode"), [("pcmu", audioop.lin2ulaw), ("pcma", audioop.lin2alaw)])
def test_a_telephones_codings_and_turns_that_the_client_commits(server, said, whisper_base, kind, encode):
    pcm = np.frombuffer(said(QUESTION), np.int16).reshape(-1)
    narrow = np.convolve(pcm, np.ones(3) / 3, "same")[::3].astype(np.int16).tobytes()
    wire = {"type": f"audio/{kind}"}
    with server.client.realtime.connect(model="any") as session:
        settings = {"input": {"format": wire, "turn_detection": None}, "output": {"format": wire}}
        session.session.update(session={"type": "realtime", "audio": settings, "max_output_tokens": 12})
        send_sound(session, encode(narrow, 2))
        session.input_audio_buffer.commit()
        session.response.create()
        events = until(session, "response.done")
    assert "input_audio_buffer.speech_started" not in [event.type for event in events]
    decode = {"pcmu": audioop.ulaw2lin, "pcma": audioop.alaw2lin}[kind]
    answer = np.frombuffer(decode(sound_of(events), 2), np.int16).repeat(3).tobytes()
    assert "paris" in words_in(whisper_base, answer)


def test_a_transcription_session_gives_each_turn_in_order(server, said):
    texts = ["Good morning to you all.", "The train is late again."]
    with server.client.realtime.connect(extra_query={"intent": "transcription"}) as session:
        send_sound(session, b"".join(map(said, texts)), size=10**7)
        heard = [until(session, HEARD)[-1].transcript for _ in texts]
        session.response.create()
        assert "transcription session" in until(session, "error")[-1].error.message
    assert list(map(plain_words, heard)) == list(map(plain_words, texts))


def test_a_tool_round_trip(tmp_path):
    tool = {"type": "function", "name": "f", "parameters": {"properties": {"n": {"type": "integer"}}}}
    with (
        serving("--chat", save_agent(tmp_path / "model"), "--chat-format", "glm-4.7", "--precision", "f32") as server,
        server.client.realtime.connect(model="m") as session,
    ):
        session.session.update(session={"type": "realtime", "tools": [tool], "reasoning": {"effort": "high"}})
        ask(session, "Go")
        call = until(session, "response.done")[-1].response.output[-1]
        assert (call.name, json.loads(call.arguments)) == ("f", {"n": 7})
        session.conversation.item.create(item={"type": "function_call_output", "call_id": call.call_id, "output": "7"})
        session.response.create()
        assert until(session, "response.done")[-1].response.output[0].content[0].text == "w2"


def test_a_long_conversation_forgets_its_start(smollm2):
    with serving("--chat", smollm2, "--context", 200) as server, server.client.realtime.connect(model="m") as session:
        for _ in range(8):
            ask(session, "Name a colour. " * 8, max_output_tokens=2)
            assert until(session, "response.done")[-1].response.usage.input_tokens <= 150


def test_responses_that_are_cancelled_aside_silent_or_too_long(server):
    def done():
        events = until(session, "response.done")
        return [event.type for event in events], events[-1].response

    with server.client.realtime.connect(model="any") as session:
        settings = {"type": "realtime", "max_output_tokens": 3, "audio": {"input": {"turn_detection": None}}}
        session.session.update(session=settings)
        send_sound(session, bytes(SECOND))
        session.input_audio_buffer.commit()
        session.response.create(response={"conversation": "none", "output_modalities": None})
        assert "status_details" in until(session, "response.created")[-1].response.model_fields_set
        types, response = done()
        assert (response.output_modalities, "conversation.item.added" in types) == (["audio"], False)

        ask(session, "Write a very long story.", max_output_tokens=4000)
        session.response.cancel(response_id="resp_old")
        until(session, "error")
        session.response.cancel()
        response = done()[1]
        assert (response.status, response.usage.input_token_details.audio_tokens) == ("cancelled", 0)

        rule = {"id": "first", "type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}
        session.conversation.item.create(item=rule)
        ask(session, "word " * 9000)
        assert "context" in until(session, "error")[-1].error.message
        session.conversation.item.retrieve(item_id="first")
        assert until(session, "conversation.item.retrieved")[-1].item.content[0].text == "Hi"


@pytest.mark.parametrize(
    ("event", "problem"),
    [
        ("{", "JSON"),
        ({"type": "sing"}, "not an event"),
        ({"type": "input_audio_buffer.append", "audio": "!"}, "base64"),
        ({"type": "input_audio_buffer.commit"}, "empty"),
        ({"type": "response.cancel"}, "no response"),
        ({"type": "session.update", "session": {"audio": {"output": {"voice": "nobody"}}}}, "voice"),
        ({"type": "session.update", "session": {"tools": [3]}}, "tools"),
        ({"type": "conversation.item.truncate", "item_id": "x", "audio_end_ms": 0}, "no item"),
    ],
)
def test_a_wrong_event_is_an_error_and_the_session_goes_on(server, event, problem):
    with raw(server) as client:
        client.recv()
        client.send(event if isinstance(event, str) else json.dumps(event))
        error = json.loads(client.recv())["error"]
        assert (problem in error["message"], error["type"]) == (True, "invalid_request_error")
        client.send('{"type": "input_audio_buffer.clear"}')
        assert json.loads(client.recv())["type"] == "input_audio_buffer.cleared"


def test_the_buffers_are_bounded(server):
    with raw(server) as client:
        client.send(json.dumps({"type": "session.update", "session": {"audio": {"input": {"turn_detection": None}}}}))
        for _ in range(2):
            client.send(json.dumps({"type": "input_audio_buffer.append", "audio": "A" * (20 << 20)}))
        assert [json.loads(client.recv()) for _ in range(3)][-1]["error"]["code"] == "audio_too_long"
        with pytest.raises(websockets.ConnectionClosed):  # noqa: PT012
            client.send("x" * 22_000_000)
            client.recv()


def test_an_upgrade_meets_the_same_checks_and_silent_sockets_stall_nothing(smollm2):
    def refusal(**arguments):
        with pytest.raises(websockets.InvalidStatus) as caught, raw(server, **arguments):
            pass
        return caught.value.response.status_code

    key = {"additional_headers": {"Authorization": "Bearer k"}}
    with contextlib.ExitStack() as sockets:
        with serving("--chat", smollm2, "--api-key", "k", "--batch", 1, "--queue", 1) as server:
            assert (refusal(), refusal(subprotocols=["gloam-key.6c"]), refusal(origin="http://a.test", **key)) == (
                401,
                401,
                403,
            )
            with (
                socket.create_connection(("127.0.0.1", server.port)) as plain,
                pytest.raises(websockets.InvalidStatus, match="403"),
            ):
                connect("ws://a.test/v1/realtime", sock=plain, **key)
            assert server.ask("GET", "/v1/realtime", headers=key["additional_headers"]).status == 426
            wait_until(
                lambda: b"sockets_open 0" in server.ask("GET", "/metrics", headers=key["additional_headers"]).body
            )
            first = sockets.enter_context(raw(server, **key))
            sockets.enter_context(raw(server, subprotocols=["realtime", "openai-insecure-api-key.k"]))
            assert refusal(**key) == 429
            request = {"messages": user("Hi"), "max_tokens": 1}
            assert server.ask("POST", CHAT, request, key["additional_headers"]).status == 200
        first.recv()
        with pytest.raises(websockets.ConnectionClosed, match="shutting down"):
            first.recv()


async def wyoming_exchange(port, events, last):
    async with AsyncTcpClient("127.0.0.1", port) as client:
        for event in events:
            await client.write_event(event.event())
        answers = [await client.read_event()]
        while answers[-1].type not in (last, "error"):
            answers.append(await client.read_event())
        return answers


def test_wyoming_describes_hears_and_speaks(server, said, whisper_base):
    def exchange(last, *events):
        return asyncio.run(wyoming_exchange(server.wyoming, events, last))

    described = info.Info.from_event(exchange("info", info.Describe())[0])
    assert "de" in described.asr[0].models[0].languages
    assert [(voice.name, voice.languages) for voice in described.tts[0].voices] == [("default", ["en_US"])]

    form, pcm = {"rate": 24000, "width": 2, "channels": 1}, said(QUESTION)
    chunks = [audio.AudioChunk(audio=pcm[at : at + 2048], **form) for at in range(0, len(pcm), 2048)]
    (heard,) = exchange(
        "transcript", asr.Transcribe(language="en-US"), audio.AudioStart(**form), *chunks, audio.AudioStop()
    )
    assert plain_words(asr.Transcript.from_event(heard).text) == plain_words(QUESTION)

    parts = ["The window was op", "en. The lights", " are on."]
    whole = tts.Synthesize("".join(parts))
    streamed = [tts.SynthesizeStart(), *map(tts.SynthesizeChunk, parts), whole, tts.SynthesizeStop()]
    for answers in (exchange("audio-stop", whole), exchange("synthesize-stopped", *streamed)):
        assert audio.AudioStart.from_event(answers[0]).rate == 24000
        assert words_in(whisper_base, b"".join(each.payload or b"" for each in answers)) == plain_words(whole.text)
    assert "saved voice" in exchange("error", tts.Synthesize("Hi", tts.SynthesizeVoice("nobody")))[0].data["text"]


def test_talk_at_the_terminal(whisper_base, smollm2, steady_piper, said, tmp_path):
    models = ["--asr", whisper_base, "--chat", smollm2, "--tts", steady_piper]
    question, answer = run("talk", *models, env=sound_card(tmp_path, said(QUESTION))).stdout.split("\n", 1)
    assert (question, "Paris" in answer) == (f"> {QUESTION}", True)
    assert "paris" in words_in(whisper_base, (tmp_path / "played").read_bytes())
    assert "alsa-utils" in run("talk", *models, env={"PATH": tmp_path / "none"}, status=1).stderr


@pytest.mark.parametrize("seconds", [8, pytest.param(600, marks=pytest.mark.real)])
def test_mixed_clients_that_vanish_give_no_failure_and_flat_memory(server, said, seconds):
    pcm, sizes = said(QUESTION), []

    def converse(vanishes):
        with server.client.realtime.connect(model="any") as session:
            session.session.update(session={"type": "realtime", "max_output_tokens": 8})
            send_sound(session, pcm)
            until(session, vanishes or "response.done")
            if vanishes:
                session._connection.socket.shutdown(socket.SHUT_RDWR)

    def half_an_event():
        with socket.create_connection(("127.0.0.1", server.wyoming)) as client:
            client.sendall(b'{"type": "synthesize", "data": {"text": "Hello there."}}\n')
            client.sendall(b'{"type": "audio-chunk", "payload_length": 99}\n')

    deeds = [
        *(
            lambda at=at: converse(at)
            for at in (None, "input_audio_buffer.committed", "response.created", "response.output_audio.delta")
        ),
        half_an_event,
        lambda: server.send("POST", SPEECH, {"input": "One. Two. Three."}).close(),
        lambda: server.client.chat.completions.create(model="any", messages=user("Hi"), max_tokens=4),
        lambda: server.client.audio.speech.create(model="any", voice="alloy", input="Good evening."),
    ]

    def client(seed):
        choose, end = random.Random(seed).choice, time.monotonic() + seconds
        while time.monotonic() < end:
            choose(deeds)()
            sizes.append(server.metric("process_resident_memory_bytes"))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(client, range(3)))
    wait_until(lambda: server.metric("gloam_sockets_open") == 0)
    wait_until(lambda: [server.load(task) for task in ("asr", "chat", "tts")] == [[0, 0]] * 3)
    assert 'status="5' not in server.ask("GET", "/metrics").body.decode()
    print("megabytes, by thirds:", [round(part.max() / 1e6) for part in np.array_split(np.array(sizes), 3)], len(sizes))
    assert max(sizes[len(sizes) // 2 :]) < 1.1 * max(sizes[: len(sizes) // 2]) + 100e6 * (seconds < 60)
