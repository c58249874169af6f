"""The server among many clients, some of whom leave, dawdle or talk nonsense."""

import collections
import contextlib
import itertools
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import wait_until
from reference.speech import RATE, read_audio, write_wav
from reference.tts_cases import PIECES, SAMPLE
from serving import CHAT, ENDLESS, FORM, SPEECH, TEXT, TRANSCRIPTIONS, form, serving, user

LONG_PROMPT = {"prompt": list(range(100, 8000)), "max_tokens": 1}
LONG_SPEECH = {"input": " ".join(PIECES * 35)}
# What would grow if a request ran to its end, and by how much it may while one is being cancelled. Only speech is
# counted as it is made, and the long one has about a hundred pieces.
WORK_DONE = {
    "chat": ("gloam_prompt_tokens_total", 0),
    "asr": ("gloam_transcribed_seconds_total", 0),
    "tts": ("gloam_spoken_seconds_total", 300),
}


@pytest.fixture(scope="module")
def server(smollm2, whisper_tiny, glm_tts):
    with serving("--chat", smollm2, "--asr", whisper_tiny, "--tts", glm_tts, "--batch", 2, "--queue", 1) as running:
        yield running


@pytest.fixture(scope="module")
def long_recording(tmp_path_factory):
    return form(
        file=write_wav(tmp_path_factory.mktemp("long") / "a.wav", np.tile(read_audio(SAMPLE), 250)).read_bytes()
    )


@contextlib.contextmanager
def in_hand(server, task, load, *request):
    """Leaving the block is the client leaving, which must end its work unfinished."""
    counter, slack = WORK_DONE[task]
    before = server.load(task)
    with contextlib.closing(server.send("POST", *request)):
        wait_until(lambda: server.load(task) == load)
        yield
        done = server.metric(counter)
    wait_until(lambda: server.load(task) == before)
    assert server.metric(counter) <= done + slack


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("request_", [ENDLESS, LONG_PROMPT], ids=["answering", "prefill"])
def test_a_client_that_leaves_cancels_its_work(server, request_, stream):
    with in_hand(server, "chat", [1, 0], TEXT, request_ | {"stream": stream}):
        time.sleep(0.3)


def test_the_queue_is_bounded_and_can_be_left(server):
    with in_hand(server, "chat", [1, 0], TEXT, ENDLESS), in_hand(server, "chat", [2, 0], TEXT, ENDLESS):
        for _ in range(2):
            with in_hand(server, "chat", [2, 1], TEXT, ENDLESS | {"stream": True}):
                response = server.ask("POST", TEXT, ENDLESS)
                assert (response.status, response.headers["Retry-After"]) == (429, "1")


def test_long_work_starves_no_short_request(server, long_recording):
    with (
        in_hand(server, "chat", [1, 0], TEXT, {**LONG_PROMPT, "prompt": LONG_PROMPT["prompt"][::-1]}),
        in_hand(server, "asr", [1, 0], TRANSCRIPTIONS, long_recording, FORM),
        in_hand(server, "tts", [1, 0], SPEECH, LONG_SPEECH),
    ):
        assert server.ask("POST", CHAT, {"messages": user("Hi"), "max_tokens": 4}).status == 200
        assert server.ask("POST", TRANSCRIPTIONS, form(file=SAMPLE.read_bytes()), FORM).status == 200
        assert server.ask("POST", SPEECH, {"input": "Hi."}).status == 200
        wait_until(lambda: [server.load(task) for task in ("chat", "asr", "tts")] == [[1, 0]] * 3)


@pytest.mark.parametrize("kind", ["answers", "prompts", "recordings", "speech"])
def test_a_short_request_passes_a_batch_full_of_long_ones(server, long_recording, kind):
    task, path, long, short, headers = {
        "answers": ("chat", TEXT, ENDLESS, {"prompt": "Hi", "max_tokens": 4}, {}),
        "prompts": ("chat", TEXT, LONG_PROMPT | {"prompt": [9] * 7900}, {"prompt": "Hi", "max_tokens": 4}, {}),
        "recordings": ("asr", TRANSCRIPTIONS, long_recording, form(file=SAMPLE.read_bytes()), FORM),
        "speech": ("tts", SPEECH, LONG_SPEECH, {"input": "Hi."}, {}),
    }[kind]
    with in_hand(server, task, [1, 0], path, long, headers), in_hand(server, task, [2, 0], path, long, headers):
        assert server.ask("POST", path, short, headers).status == 200
        wait_until(lambda: server.load(task) == [2, 0])


def test_sigterm_finishes_the_work_in_hand(smollm2):
    with serving("--chat", smollm2, "--batch", 1) as server:
        request = ENDLESS | {"max_tokens": 100}
        running = server.send("POST", TEXT, request)
        wait_until(lambda: server.load("chat") == [1, 0])
        queued = server.send("POST", TEXT, request | {"stream": True})
        wait_until(lambda: server.load("chat") == [1, 1])
        server.process.terminate()
        wait_until(lambda: server.ask("GET", "/health").status == 503)
        assert json.loads(running.getresponse().read())["usage"]["completion_tokens"] == 100
        assert queued.getresponse().read().endswith(b"data: [DONE]\n\n")
        assert server.process.wait(30) == 0


def random_request(dice, clip):
    stream = dice.random() < 0.5
    words = " ".join(dice.choices(PIECES[0].split(), k=dice.randint(1, 60)))
    return dice.choice(
        [
            (
                CHAT,
                {"messages": user(words), "max_tokens": dice.randint(1, 40), "stream": stream, "logprobs": True},
                {},
            ),
            (TEXT, {"prompt": PIECES[1] + words, "stream": stream, "stop": "e"}, {}),
            (SPEECH, {"input": words, "max_new_tokens": 20, "stream": stream, "response_format": "opus"}, {}),
            (TRANSCRIPTIONS, form(file=clip, stream=stream), FORM),
            ("/v1/audio/voices", form(name=dice.choice("ab"), consent="c", audio_sample=clip, ref_text=words), FORM),
        ]
    )


def misbehave(server, dice, clip):
    """One request. Returns its status, or how the client left."""
    path, body, headers = random_request(dice, clip)
    body = bytearray(json.dumps(body).encode() if isinstance(body, dict) else body)
    manner = dice.choice(["plain", "plain", "leaves", "slow", "damaged", "cut"])
    for _ in range(3 * (manner == "damaged")):
        body[dice.randrange(min(len(body), 400))] = dice.randrange(256)
    with contextlib.closing(server.send("POST", path, None, headers | {"Content-Length": len(body)})) as connection:
        connection.send(body[: len(body) // 2])
        time.sleep(dice.random() * 0.3 * (manner == "slow"))
        if manner != "cut":
            connection.send(body[len(body) // 2 :])
        if manner in ("leaves", "cut"):
            time.sleep(dice.random() * 0.2)
            return manner
        response = connection.getresponse()
        while response.read(2000):
            time.sleep(0.01 * (manner == "slow"))
        return response.status


@pytest.mark.parametrize("seconds", [20, pytest.param(600, marks=pytest.mark.real)])
def test_a_mixed_load(glm5, whisper_tiny, glm_tts, tmp_path, seconds):
    clip = write_wav(tmp_path / "clip.wav", read_audio(SAMPLE)[: 2 * RATE]).read_bytes()
    models = [
        "--chat",
        glm5,
        "--asr",
        whisper_tiny,
        "--tts",
        glm_tts,
        "--batch",
        3,
        "--queue",
        2,
        "--kept-tokens",
        4000,
    ]
    with serving(*models, env={"GLOAM_VOICES": tmp_path / "voices"}) as server, ThreadPoolExecutor(10) as pool:
        end = time.monotonic() + seconds

        def client(seed):
            dice = random.Random(seed)
            return [
                misbehave(server, dice, clip)
                for _ in itertools.takewhile(lambda now: now < end, iter(time.monotonic, 0))
            ]

        clients, sizes = pool.map(client, range(10)), []
        while time.monotonic() < end:
            sizes.append(server.metric("process_resident_memory_bytes"))
            time.sleep(0.5)
        outcomes = collections.Counter(itertools.chain(*clients))
        wait_until(lambda: [server.load(task) for task in ("chat", "asr", "tts")] == [[0, 0]] * 3)
        half = len(sizes) // 2
        print(
            outcomes, f"peak {max(sizes[:half]) / 1e6:.0f} MB in the first half, {max(sizes[half:]) / 1e6:.0f} MB after"
        )
        assert {200, 400} <= set(outcomes) <= {200, 400, 429, "leaves", "cut"}
        assert 'status="5' not in server.ask("GET", "/metrics").body.decode()
        # The short form ends while the buffers are still reaching their working size.
        assert max(sizes[half:]) < max(sizes[:half]) * (1.05 if seconds > 100 else 1.5)
