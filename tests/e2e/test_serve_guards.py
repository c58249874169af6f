"""Who may use the server, and how much."""

import json
import re

import openai
import pytest

from harness import failure
from reference.folders import linked_copy
from serving import BRIEF, CHAT, FORM, SPEECH, TEXT, TRANSCRIPTIONS, form, serving, user


@pytest.fixture(scope="module")
def server(glm5):
    with serving("--chat", glm5, "--allow-host", "gloam.test", "--allow-origin", "https://app.test") as running:
        yield running


def test_models_health_and_metrics(server, glm5):
    [model] = server.client.models.list()
    assert model.id == glm5.name == server.client.models.retrieve(glm5.name).id
    assert json.loads(server.ask("GET", "/health").body) == {"status": "ok"}
    before = server.metric("gloam_prompt_tokens_total")
    server.ask("POST", TEXT, BRIEF)
    assert server.metric("gloam_prompt_tokens_total") == before + 2
    assert server.metric(f'gloam_request_seconds_bucket{{route="{TEXT}",le="+Inf"}}') >= 1
    sample = r'[a-z_]+(\{[a-z]+="[^"]*"(,[a-z]+="[^"]*")*\})? [\d.e+-]+'
    for line in server.ask("GET", "/metrics").body.decode().splitlines():
        assert re.fullmatch(f"# TYPE [a-z_]+ (counter|gauge|histogram)|{sample}", line)


def test_a_missing_model_names_its_flag(server):
    assert "--asr" in server.refusal(404, "POST", TRANSCRIPTIONS, form(file=b"x"), FORM)["message"]
    assert "--tts" in server.refusal(404, "POST", SPEECH, {})["message"]
    assert "/v1" in server.refusal(404, "POST", "/chat/completions", {})["message"]
    assert "POST" in server.refusal(405, "GET", CHAT)["message"]


def test_it_listens_on_loopback_and_shares_no_port(server, glm5):
    assert "http://127.0.0.1:" in server.log()
    assert "--port" in failure("serve", "--chat", glm5, "--port", server.port)
    assert "--asr" in failure("serve", status=2)
    assert "empty" in failure("serve", "--chat", glm5, "--api-key", "", status=2)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "GLOAM.test", "Origin": "https://gloam.test"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "127.0.0.1.other.test"}, 403),
        ({"Host": "other.test", "Origin": "http://other.test"}, 403),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_other_hosts_and_origins(server, headers, status):
    response = server.ask("POST", TEXT, BRIEF, headers)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (status, None)


def test_an_allowed_origin(server):
    for request in (("OPTIONS", TEXT, None), ("POST", TEXT, BRIEF)):
        response = server.ask(*request, {"Origin": "https://app.test"})
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "https://app.test")


def test_the_key(glm5):
    with serving("--chat", glm5, env={"GLOAM_API_KEY": "secret"}) as server:
        for wrong in ("secre", "secrets", "Secret"):
            with pytest.raises(openai.AuthenticationError):
                server.client.with_options(api_key=wrong).models.list()
        assert len(server.client.with_options(api_key="secret").models.list().data) == 1
        assert [server.ask("GET", path).status for path in ("/metrics", "/health", "/")] == [401, 200, 200]
        assert "secret" not in server.log()


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b'{"prompt": "\xff"}', b"[" * 1_000_000, json.dumps(dict.fromkeys(range(400_000))).encode()],
    ids=["empty", "cut", "list", "not-utf8", "deep", "wide"],
)
def test_malformed_bodies(server, body):
    assert "JSON" in server.refusal(400, "POST", TEXT, body)["message"]


def test_a_syntax_error_is_located(server):
    assert "line 1, column 9" in server.refusal(400, "POST", TEXT, b'{"a": 1,}')["message"]


def test_a_large_body_is_refused_before_it_is_sent(server):
    assert "8 MB" in server.refusal(413, "POST", TEXT, None, {"Content-Length": 9_000_000})["message"]
    server.refusal(413, "POST", TEXT, iter([b" " * 1_000_000] * 9))


def test_curls_default_content_type_is_read_as_json(server):
    body = BRIEF | {"user": "u" * 10_000}
    assert server.ask("POST", TEXT, body, {"Content-Type": "application/x-www-form-urlencoded"}).status == 200


def test_the_log_and_the_metrics_hold_no_text(server):
    server.ask("POST", CHAT, {"messages": user("private"), "max_tokens": 1})
    server.ask("POST", CHAT, {"messages": user("x"), "private": 1})
    server.ask("POST", CHAT, {"messages": user("x"), "tool_choice": "private"})
    server.ask("GET", "/v1/models/private?private")
    server.ask("GET", "/private")
    assert f"POST {CHAT} 400" in server.log()
    assert "private" not in server.log() + server.ask("GET", "/metrics").body.decode()


def test_a_model_without_a_known_template_still_completes(smollm2, tmp_path):
    model = linked_copy(smollm2, tmp_path / "model")
    (model / "chat_template.jinja").write_text("{{ unknown }}")
    with serving("--chat", model) as server:
        assert server.ask("POST", TEXT, BRIEF).status == 200
        assert "--chat-format" in server.refusal(400, "POST", CHAT, {"messages": user("Hi")})["message"]
