"""Agent libraries as their users set them up, pointed at our own server."""

import json

import anthropic
import openai
import pydantic
import pytest

from agent_model import save_agent
from serving import CHAT, serving, user

RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
}


class Answer(pydantic.BaseModel):
    n: int


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = save_agent(tmp_path_factory.mktemp("agent") / "model")
    with (
        serving("--chat", model, "--chat-format", "glm-4.7", "--precision", "f32", "--context", 9000) as running,
        pytest.MonkeyPatch.context() as patch,
    ):
        addresses = {"OPENAI_BASE_URL": f"{running.url}/v1", "ANTHROPIC_BASE_URL": running.url}
        for name, value in (QUIET | addresses | {"OPENAI_API_KEY": "any", "ANTHROPIC_API_KEY": "any"}).items():
            patch.setenv(name, value)
        patch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
        yield running


@pytest.fixture
def f():
    def f(n: int) -> str:
        """Looks a number up."""
        f.calls.append(n)
        return "seven"

    f.calls = []
    return f


def events_of(response):
    blocks = [block.split("\n") for block in response.body.decode().strip().split("\n\n")]
    events = [json.loads(data.removeprefix("data: ")) for _, data in blocks]
    assert [name for name, _ in blocks] == [f"event: {event['type']}" for event in events]
    return events


def test_openai_chat(server):
    client, tools = openai.OpenAI(), [openai.pydantic_function_tool(Answer, name="f")]
    first = client.chat.completions.parse(model="any", messages=user("Go"), tools=tools)
    [call] = first.choices[0].message.tool_calls
    assert (call.function.parsed_arguments, first.usage.completion_tokens_details.reasoning_tokens) == (Answer(n=7), 2)
    history = [*user("Go"), first.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": "seven"}]
    assert client.chat.completions.parse(model="any", messages=history, tools=tools).choices[0].message.content == "w2"
    parsed = client.chat.completions.parse(model="any", messages=user("Go"), response_format=Answer)
    assert parsed.choices[0].message.parsed == Answer(n=7)


@pytest.mark.parametrize("streams", [False, True])
def test_openai_responses(server, streams):
    def ask(**request):
        if not streams:
            return openai.OpenAI().responses.parse(model="any", **request)
        with openai.OpenAI().responses.stream(model="any", **request) as stream:
            return stream.get_final_response()

    tools = [{"type": "function", "name": "f", "parameters": NUMBER, "strict": True}]
    first = ask(input="Go", tools=tools)
    reasoning, call = first.output
    assert (reasoning.content[0].text, call.name, json.loads(call.arguments)) == (" w1", "f", {"n": 7})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "seven"}
    second = ask(input=[*user("Go"), *first.output, result], tools=tools)
    assert (second.output_text, second.status) == ("w2", "completed")
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens
    assert ask(input="Go", text_format=Answer).output_parsed == Answer(n=7)


@pytest.mark.parametrize("streams", [False, True])
def test_anthropic(server, streams):
    def ask(**request):
        if not streams:
            return anthropic.Anthropic().messages.parse(model="any", max_tokens=99, **request)
        with anthropic.Anthropic().messages.stream(model="any", max_tokens=99, **request) as stream:
            return stream.get_final_message()

    tools = [{"name": "f", "input_schema": NUMBER}]
    assert ask(messages=user("Go")).content[0].type == "text"
    asked = {"messages": user("Go"), "tools": tools, "thinking": {"type": "adaptive"}}
    first = ask(**asked)
    thinking, call = first.content
    assert (thinking.thinking, call.name, call.input, first.stop_reason) == (" w1", "f", {"n": 7}, "tool_use")
    counted = anthropic.Anthropic().messages.count_tokens(model="any", **asked)
    assert counted.input_tokens == first.usage.input_tokens + first.usage.cache_read_input_tokens
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "seven"}
    second = ask(messages=[*user("Go"), {"role": "assistant", "content": first.content}, *user([result])], tools=tools)
    assert (second.content[-1].text, second.stop_reason) == ("w2", "end_turn")
    assert ask(messages=user("Go"), output_format=Answer).parsed_output == Answer(n=7)
    stopped = ask(messages=user("Go"), stop_sequences=["2"], thinking={"type": "disabled"})
    assert ([block.text for block in stopped.content], stopped.stop_reason, stopped.stop_sequence) == (
        ["w"],
        "stop_sequence",
        "2",
    )


def test_pydantic_ai(server, f):
    import pydantic_ai

    assert pydantic_ai.Agent("openai:any", tools=[f]).run_sync("Go").output == "w2"
    assert f.calls == [7]
    assert pydantic_ai.Agent("openai:any", output_type=Answer).run_sync("Go").output == Answer(n=7)


def test_openai_agents(server, f):
    import agents

    def final_output(**settings):
        return agents.Runner.run_sync(agents.Agent(name="Agent", **settings), "Go").final_output

    agents.set_tracing_disabled(True)
    assert final_output(tools=[agents.function_tool(f)]) == "w2"
    assert f.calls == [7]
    assert final_output(output_type=Answer) == Answer(n=7)


def test_langchain(server, f):
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="any")
    first = model.bind_tools([f]).invoke("Go")
    assert model.bind_tools([f]).invoke(["Go", first, tool(f).invoke(first.tool_calls[0])]).content == "w2"
    assert f.calls == [7]
    assert model.with_structured_output(Answer).invoke("Go") == Answer(n=7)


def test_a_request_shaped_like_codexs(server):
    patch = {
        "type": "custom",
        "name": "patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
    }
    group = {
        "type": "namespace",
        "name": "files",
        "description": "Files",
        "tools": [{"type": "function", "name": "f", "parameters": NUMBER}],
    }
    request = {
        "model": "gpt-5-codex",
        "instructions": "Be brief.",
        "input": [
            {"type": "message", "role": role, "content": [{"type": "input_text", "text": "Go"}]}
            for role in ("developer", "user")
        ],
        "tools": [group, {"type": "web_search"}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "text": {"verbosity": "low"},
        "include": ["reasoning.encrypted_content"],
        "client_metadata": {"a": "b"},
        "prompt_cache_key": "k",
        "store": False,
        "stream": True,
    }
    response = server.ask("POST", RESPONSES, request)
    events = events_of(response)
    assert "web_search" in response.getheader("Gloam-Warning")
    for event in events:
        pydantic.TypeAdapter(openai.types.responses.ResponseStreamEvent).validate_python(event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert (events[-1]["type"], events[-1]["response"]["output"]) == ("response.completed", done)
    assert (done[1]["namespace"], done[1]["name"], done[1]["arguments"]) == ("files", "f", '{"n": 7}')

    custom = events_of(server.ask("POST", RESPONSES, request | {"tools": [patch]}))[-1]["response"]["output"][1]
    assert (custom["type"], custom["name"], custom["input"]) == ("custom_tool_call", "patch", "7")
    history = [
        *request["input"],
        custom,
        {"type": "custom_tool_call_output", "call_id": custom["call_id"], "output": "Done"},
    ]
    later = server.ask("POST", RESPONSES, request | {"input": history, "tools": [patch], "tool_choice": "auto"})
    assert events_of(later)[-1]["response"]["output"][-1]["content"][0]["text"] == "w2"
    assert (
        events_of(server.ask("POST", RESPONSES, request | {"max_output_tokens": 1}))[-1]["type"]
        == "response.incomplete"
    )
    assert (
        server.refusal(400, "POST", RESPONSES, {"input": "Go", "previous_response_id": "resp_1"})["param"]
        == "previous_response_id"
    )


def test_a_request_shaped_like_claude_codes(server):
    def ask(billing):
        cached = {"cache_control": {"type": "ephemeral"}}
        picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
        call = {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {"n": 1}}
        request = {
            "model": "claude-sonnet",
            "system": [
                {"type": "text", "text": f"x-anthropic-billing-header: {billing}"},
                {"type": "text", "text": "Be brief.", **cached},
            ],
            "messages": [
                *user([{"type": "text", "text": "Go", **cached}]),
                {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm", "signature": "x"}, call]},
                *user([{"type": "tool_result", "tool_use_id": "toolu_1", "content": [picture], "is_error": False}]),
                {"role": "system", "content": "A reminder."},
            ],
            "tools": [
                {"name": "f", "input_schema": NUMBER | {"$schema": "draft"}},
                {"type": "web_search_20250305", "name": "search"},
            ],
            "thinking": {"type": "adaptive"},
            "output_config": {"effort": "high"},
            "context_management": {"edits": []},
            "metadata": {"user_id": "u"},
            "max_tokens": 32000,
            "stream": True,
        }
        return events_of(server.ask("POST", f"{MESSAGES}?beta=true", request, {"anthropic-beta": "a,b"}))

    ask("cch=1")
    events = ask("cch=2")
    assert [event["delta"].get("text") for event in events if event["type"] == "content_block_delta"][-1] == "w2"
    assert (events[-2]["usage"]["input_tokens"], events[-1]["type"]) == (1, "message_stop")
    overflow = server.ask("POST", MESSAGES, {"messages": user("a" * 9000), "max_tokens": 1})
    assert (overflow.status, json.loads(overflow.body)["type"]) == (400, "error")
    assert json.loads(overflow.body)["error"]["message"].startswith("prompt is too long: 9005 tokens > 8999 maximum")


def test_a_broken_history_does_not_lock_a_conversation_out(server):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"n": 7,'}}
    messages = [
        *user("Go \ud83c"),
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "\\ud83c \udf07🌇"},
    ]
    assert json.loads(server.ask("POST", CHAT, {"messages": messages}).body)["choices"][0]["message"]["content"] == "w2"


@pytest.mark.parametrize(
    "off",
    [
        {"think": False},
        {"enable_thinking": False},
        {"thinking": {"type": "disabled"}},
        {"reasoning": {"effort": "none"}},
    ],
)
def test_other_servers_parameters(server, off):
    harmless = {
        "cache_prompt": True,
        "keep_alive": "5m",
        "typical_p": 1.0,
        "mirostat": 0,
        "n_predict": -1,
        "repeat_penalty": 1,
    }
    response = server.ask("POST", CHAT, {"messages": user("Go"), "colour": "red", **harmless, **off})
    assert json.loads(response.body)["choices"][0]["message"] == {"role": "assistant", "content": "w2"}
    assert response.getheader("Gloam-Warning") == '"ignored the unknown parameters: colour"'


def test_the_key_may_come_as_anthropics_header(llama):
    with serving("--chat", llama.folder, "--api-key", "secret") as server:
        assert server.ask("GET", "/v1/models", None, {"x-api-key": "secret"}).status == 200
        assert server.refusal(401, "POST", MESSAGES, {}, {"x-api-key": "wrong"})["type"] == "authentication_error"


def test_a_long_prefill_is_kept_alive(smollm2):
    messages = user("a " * 8000)
    with serving("--chat", smollm2, "--precision", "f32", "--threads", 1, "--kept-tokens", 0) as server:
        requests = {MESSAGES: {"messages": messages}, RESPONSES: {"input": messages}}
        connections = [server.send("POST", path, request | {"stream": True}) for path, request in requests.items()]
        names = [
            (line for line in connection.getresponse() if line.startswith(b"event:")) for connection in connections
        ]
        assert [next(names[0]).split()[1] for _ in range(2)] == [b"message_start", b"ping"]
        assert [next(names[1]).split()[1] for _ in range(3)] == [b"response.created", *[b"response.in_progress"] * 2]
        for connection in connections:
            connection.close()


@pytest.mark.parametrize("given", [{"ignore_eos": True}, {"min_tokens": 5}, {"add_generation_prompt": False}])
def test_what_would_change_the_answer_is_refused(server, given):
    assert server.refusal(400, "POST", CHAT, {"messages": user("Go"), **given})["param"] == next(iter(given))


def test_allowed_tools_are_the_only_ones_shown(server):
    def prompt_tokens(names, **more):
        tools = [{"type": "function", "name": name, "parameters": NUMBER} for name in names]
        return server.client.responses.create(model="any", input="Go", tools=tools, **more).usage.input_tokens

    only_f = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "f"}]}
    assert prompt_tokens("gf", tool_choice=only_f) == prompt_tokens("f") < prompt_tokens("gf")
