"""What a large request costs the server, while it is read and afterwards."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import wait_until
from serving import CHAT, SPEECH, TEXT, serving, user

MANY = "[" + ",".join(["{}"] * 2_600_000) + "]"  # 7.8 MB, and hundreds as a tree.
USUAL = {
    CHAT: {"messages": user("Hi"), "max_tokens": 1},
    TEXT: {"prompt": "Hi", "max_tokens": 1},
    SPEECH: {"input": "Hi."},
}


@pytest.fixture(scope="module")
def server(glm5, glm_tts):
    with serving("--chat", glm5, "--tts", glm_tts) as running:
        for path, body in USUAL.items():
            assert running.ask("POST", path, body).status == 200
        yield running


def megabytes(server, field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1000


@pytest.mark.parametrize(
    ("path", "key", "value", "refused"),
    [
        pytest.param(CHAT, "metadata", MANY, None, id="metadata"),
        pytest.param(TEXT, "user", MANY, None, id="completion-user"),
        pytest.param(SPEECH, "user", MANY, None, id="speech-user"),
        pytest.param(CHAT, "messages", MANY, "messages", id="messages"),
        pytest.param(CHAT, "tools", MANY, "tools", id="tools"),
        pytest.param(CHAT, "unknown", MANY, "unknown", id="unknown"),
        pytest.param(TEXT, "prompt", MANY.replace("{}", "1"), "prompt", id="ids"),
        pytest.param(SPEECH, "voice", MANY, "voice", id="voice"),
    ],
)
def test_millions_of_values_take_little_memory(server, path, key, value, refused):
    body = json.dumps(USUAL[path] | {key: "VALUE"}).replace('"VALUE"', value)
    before = megabytes(server, "VmRSS")
    response = server.ask("POST", path, body)
    assert response.status == (400 if refused else 200), response.body[:300]
    assert not refused or json.loads(response.body)["error"]["param"] == refused
    assert megabytes(server, "VmHWM") < before + 120


@pytest.mark.parametrize("calls", [1, 26])
def test_nor_do_those_in_the_arguments_of_earlier_calls(server, calls):
    arguments = '{"a":[' + ",".join(["{}"] * (2_600_000 // calls)) + "]}"
    message = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}
    before = megabytes(server, "VmRSS")
    assert "more than 250000 values" in server.refusal(400, "POST", CHAT, {"messages": [message] * calls})["message"]
    assert megabytes(server, "VmHWM") < before + 120


def test_the_memory_of_large_requests_is_given_back(server):
    """Each is within the limits, so all of it is built before its second message is refused."""
    body = json.dumps({"messages": user("Hi") + [{"role": "x" * 140}] * 45_000})
    before = megabytes(server, "RssAnon")
    with ThreadPoolExecutor(8) as pool:
        errors = list(pool.map(lambda _: server.refusal(400, "POST", CHAT, body), range(16)))
    assert {error["param"] for error in errors} == {"messages[1].role"}
    wait_until(lambda: megabytes(server, "RssAnon") < before + 20)


def test_token_ids_may_fill_the_context(server):
    """So it is the last id that is refused, and not their number."""
    assert server.refusal(400, "POST", TEXT, {"prompt": [1] * 300_000 + [-1]})["param"] == "prompt[300000]"


def test_what_follows_an_ignored_parameter_is_read(server):
    body = {"metadata": {"max_tokens": [{"n": 2}]}, "max_tokens": 3, "user": [[]], "stop_token_ids": []}
    response = server.ask("POST", CHAT, body | {"messages": user("Hi")})
    assert json.loads(response.body)["usage"]["completion_tokens"] == 3
    assert "JSON" in server.refusal(400, "POST", CHAT, '{"metadata": [1,], "messages": []}')["message"]
