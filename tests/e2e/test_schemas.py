"""Answers that are held to a schema, against the jsonschema package."""

import datetime
import enum
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from tokenizers import Tokenizer

from harness import failure, probes, run
from random_schemas import Schemas
from reference.folders import linked_copy
from serving import CHAT, serving, user
from tiny_glm5 import ID

FORMATS = jsonschema.FormatChecker(["date", "uuid", "ipv4", "ipv6"])
CAPITAL = {
    "type": "object",
    "properties": {"capital": {"enum": ["Rome", "Paris", "Oslo"]}, "letters": {"type": "integer", "maximum": 9}},
    "required": ["capital", "letters"],
}


def is_valid(schema, document):
    return jsonschema.Draft202012Validator(schema, format_checker=FORMATS).is_valid(document)


def as_format(schema, strict=True):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": strict}}


@pytest.fixture(scope="module")
def glm(glm5):
    with serving("--chat", glm5) as running:
        yield running


@pytest.fixture(scope="module")
def wildly(glm5):
    """Random weights at the highest temperature, with only enough of a push to close what they open."""
    ids = Tokenizer.from_file(str(glm5 / "tokenizer.json")).get_vocab()
    closers = [*'"]},><', "Ċ", "</think>", "</arg_value>", "</arg_key>", "<|user|>", "<|observation|>"]
    return {"temperature": 2, "top_p": 1, "max_tokens": 400, "logit_bias": {ids[each]: 6 for each in closers}}


def test_a_document_is_accepted_exactly_if_it_is_valid():
    cases = [(schema, [draw() for _ in range(24)]) for schema, draw in (Schemas(seed).root() for seed in range(300))]
    styles = [{}, {"ensure_ascii": False, "indent": 2}, {"separators": (",", ":")}]
    answers = probes(
        {
            "schema": json.dumps(schema),
            "documents": [json.dumps(each, **styles[i % 3]) for i, each in enumerate(documents)],
        }
        for schema, documents in cases
    )
    verdicts = []
    for (schema, documents), answer in zip(cases, answers, strict=True):
        assert answer["unheld"] == []
        for document, accepted in zip(documents, answer["accepted"], strict=True):
            assert accepted == is_valid(schema, document), (schema, document)
        verdicts += answer["accepted"]
    assert 0.25 < sum(verdicts) / len(verdicts) < 0.75


def test_every_finished_answer_is_valid(glm, wildly):
    def answer(seed):
        schema, _ = Schemas(seed).root()
        request = {"messages": user("Go"), "response_format": as_format(schema), "seed": seed, "n": 2}
        return [
            (schema, choice) for choice in glm.client.chat.completions.create(model="any", **request, **wildly).choices
        ]

    with ThreadPoolExecutor(4) as pool:
        finished = [pair for pairs in pool.map(answer, range(60)) for pair in pairs if pair[1].finish_reason == "stop"]
    assert len(finished) > 80
    for schema, choice in finished:
        assert is_valid(schema, json.loads(choice.message.content)), (schema, choice.message.content)


@pytest.mark.parametrize(
    "template", ["GLM-5.1", "GLM-4.5", "GLM-4-0414", "Qwen3", "Qwen3-Coder", "Llama-3.1", "SmolLM3"]
)
def test_strict_calls_are_valid_in_each_syntax(shared, glm5, wildly, tmp_path, template):
    folder = linked_copy(glm5, tmp_path / "model")
    (folder / "chat_template.jinja").write_text((shared / f"glm/published/templates/{template}.jinja").read_text())
    # A random model would never spell a closing mark of many letters, so bare strings are left out of that syntax.
    bare_strings = ('"string"', 'additionalProperties": {') if template == "Qwen3-Coder" else ()
    schemas = [Schemas(seed).root()[0] for seed in range(100, 200)]
    schemas = [schema for schema in schemas if not any(mark in json.dumps(schema) for mark in bare_strings)][:12]
    calls = []
    with serving("--chat", folder) as server:
        for seed, schema in enumerate(schemas):
            tools = [{"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}]
            request = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "seed": seed}
            [choice] = server.client.chat.completions.create(
                model="any", messages=user("Go"), **request, **wildly
            ).choices
            if choice.finish_reason != "length":
                [call] = choice.message.tool_calls
                calls.append(call)
                assert is_valid(schema, json.loads(call.function.arguments)), (schema, call)
    assert len(calls) >= 6


def test_a_bare_string_is_never_read_back_as_a_number(glm, glm5, wildly):
    value = {"anyOf": [{"type": "string", "pattern": "^[0-9x]$"}, {"type": "integer", "minimum": 8, "maximum": 9}]}
    tool = {"name": "f", "strict": True, "parameters": {"properties": {"v": value}, "required": ["v"]}}
    request = {"tools": [{"type": "function", "function": tool}], "tool_choice": "f", "n": 16, "seed": 0}
    choices = glm.client.chat.completions.create(model="any", messages=user("Go"), **request, **wildly).choices
    assert {json.loads(choice.message.tool_calls[0].function.arguments)["v"] for choice in choices} == {"x", 8, 9}


def test_a_strict_tool_leaves_the_choice_to_call_free(glm):
    tool = {"type": "function", "function": {"name": "f", "strict": True, "parameters": CAPITAL}}
    request = {"model": "any", "messages": user("Go"), "tools": [tool], "reasoning_effort": "none", "max_tokens": 200}
    eager = glm.client.chat.completions.create(**request, logit_bias={ID["<tool_call>"]: 50}, parallel_tool_calls=False)
    assert is_valid(CAPITAL, json.loads(eager.choices[0].message.tool_calls[0].function.arguments))
    [quiet] = glm.client.chat.completions.create(**request, logit_bias={ID["<|user|>"]: 50}).choices
    assert (quiet.finish_reason, quiet.message.tool_calls) == ("stop", None)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = pydantic.Field(gt=0, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    friend: "Dog | None" = None


class Home(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    colour: Colour
    since: datetime.datetime
    key: uuid.UUID
    door: tuple[bool, Annotated[str, pydantic.Field(pattern=r"^\d{1,3}[A-F]$")]]
    rooms: dict[Colour, Annotated[float, pydantic.Field(gt=0, lt=1)]]


def test_what_pydantic_emits(glm, wildly):
    request = {"messages": user("Go"), "response_format": as_format(Home.model_json_schema()), "n": 12, "seed": 0}
    choices = glm.client.chat.completions.create(model="any", **request, **wildly | {"max_tokens": 900}).choices
    homes = [Home.model_validate_json(choice.message.content) for choice in choices if choice.finish_reason == "stop"]
    assert {home.pet.kind for home in homes} == {"cat", "dog"}


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"not": {"type": "null"}}, "not"),
        ({"type": "string", "format": "ipv4network"}, "ipv4network"),
        ({"type": "string", "pattern": r"(a)\1"}, "the pattern"),
        ({"type": "number", "multipleOf": 0.1}, "multipleOf"),
        ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, "oneOf"),
    ],
)
def test_a_keyword_that_cannot_be_held_is_named(glm, schema, named):
    request = {"messages": user("Go"), "max_tokens": 1}
    assert named in glm.refusal(400, "POST", CHAT, request | {"response_format": as_format(schema)})["message"]
    lenient = glm.ask("POST", CHAT, request | {"response_format": as_format(schema, strict=False)})
    assert (lenient.status, named in lenient.getheader("Gloam-Warning")) == (200, True)


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ({"type": "integer", "minimum": 2, "maximum": 1}, "allows no document"),
        ({"anyOf": [{"$ref": "#"}]}, "back to itself"),
        ({"$ref": "other.json"}, "not within it"),
        ({"type": "text"}, "unknown type"),
        ({"description": "x" * 200_000}, "longer than 200000 bytes"),
        ({"$ref": "#/0", "99": {}} | {str(i): {"items": {"$ref": f"#/{i + 1}"}} for i in range(99)}, "64 levels"),
    ],
)
def test_a_schema_that_is_wrong_or_past_a_limit(glm, schema, problem):
    assert (
        problem
        in glm.refusal(400, "POST", CHAT, {"messages": user("Go"), "response_format": as_format(schema)})["message"]
    )


def test_batching_and_drafting_change_no_answer(glm, glm5, wildly):
    def answer(server, seed):
        request = {"messages": user("Go"), "response_format": as_format(Schemas(seed).root()[0]), "seed": seed}
        return server.client.chat.completions.create(model="any", **request, **wildly).choices

    with serving("--chat", glm5, "--draft", 0) as plain, ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda seed: answer(glm, seed), range(6))) == [answer(plain, seed) for seed in range(6)]


def test_a_real_model_at_the_command_line_and_in_python(smollm2, gloam, tmp_path):
    question = "What is the capital of France? Answer in JSON."
    (tmp_path / "schema.json").write_text("\ufeff" + json.dumps(CAPITAL, indent=2), newline="\r\n")
    printed = run("chat", "-m", smollm2, "--schema", tmp_path / "schema.json", question).stdout
    assert is_valid(CAPITAL, json.loads(printed))
    assert json.loads(printed)["capital"] == "Paris"
    assert "".join(delta.text for delta in gloam.load(smollm2).chat(question, schema=CAPITAL)) + "\n" == printed
    (tmp_path / "schema.json").write_text('{"not": {"type": "null"}}')
    assert "not" in failure("chat", "-m", smollm2, "--schema", tmp_path / "schema.json", question, status=2)


@pytest.mark.parametrize(
    ("schema", "documents"),
    [
        ({"format": "ipv6"}, ["::", "::1", "fe80::1:2", "1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7::", "1::2::3", "1:2", "x"]),
        ({"anyOf": [{"not": {}}, {"type": "null"}]}, [None, 1]),
        (
            {"propertyNames": {"enum": ["a", "b"]}, "required": ["a"], "additionalProperties": True},
            [{"a": 1, "b": 2}, {"a": 1, "c": 2}],
        ),
        ({"propertyNames": {"maxLength": 1}, "properties": {"a": {}, "bb": {}}}, [{"a": 1}, {"bb": 1}]),
    ],
)
def test_what_zod_and_pydantic_also_emit(schema, documents):
    (answer,) = probes([{"schema": json.dumps(schema), "documents": [json.dumps(each) for each in documents]}])
    assert (answer["unheld"], answer["accepted"]) == ([], [is_valid(schema, each) for each in documents])


def test_an_argument_keeps_its_type_behind_a_reference(glm, wildly):
    place = {"properties": {"zip": {"type": "string", "pattern": "^[1-9]$"}}, "required": ["zip"]}
    tool = {"name": "f", "strict": True, "parameters": {"$defs": {"N": place}, "$ref": "#/$defs/N"}}
    request = {"tools": [{"type": "function", "function": tool}], "tool_choice": "f", "seed": 0}
    (choice,) = glm.client.chat.completions.create(model="any", messages=user("Go"), **request, **wildly).choices
    assert is_valid(place, json.loads(choice.message.tool_calls[0].function.arguments))


def test_the_model_sees_its_schema_and_a_stop_string_cuts_it_off(glm):
    def ask(schema):
        request = {"response_format": as_format(schema), "stop": ['"'], "reasoning_effort": "none"}
        return glm.client.chat.completions.create(model="any", messages=user("Go"), **request)

    plain, described = ask(CAPITAL), ask(CAPITAL | {"description": "A seat of government"})
    assert described.usage.prompt_tokens > plain.usage.prompt_tokens
    assert plain.choices[0].finish_reason == "length"
