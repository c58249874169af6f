"""Chat templates against Jinja2, as transformers sets it up."""

import json
import random
import re

import jinja2
import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

from harness import SHARED, failure, probe, probes, run
from random_schemas import Schemas
from reference.folders import linked_copy
from serving import serving, user
from tiny_glm5 import ID

TEMPLATES = sorted((SHARED / "glm").rglob("*.jinja")) or [None]
PHRASES = [
    " ",
    "\n",
    "\u3000",
    "Hi",
    "天气",
    "🌇",
    "'",
    '"',
    "\\",
    "\x01",
    "<think>",
    "</think>",
    "/no_think",
    "/nothink",
    "{{ 1 }}",
]
SNIPPETS = [
    "a\n  {% if 1 %}\n b\n  {#- c #}\n  {%+ endif +%}\n {{ ' d ' -}}\n e\r\n",
    "{{ [1, 2.0, 1e16, 1e-5, 'it\\'s', none, true, (1,), {'a': ('\\u00e9\\x07', 2)}] }}",
    "{{ 7 // -2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 5 }} {{ -x.n }} {{ 'ab' * 2 }} {{ [1] + [2] }} {{ 1 ~ none }}",
    "{{ x.s[::-1] }} {{ x.s[1:-1] }} {{ x.s[-9:9:2] }} {{ x.l[5:0:-1] }} {{ x.l.0 }} {{ x.l[-1] }} {{ x.l[9] }}|",
    "{% set a = 1 %}{% for i in x.l %}{% set a = a + i %}{{ a }}{{ loop.revindex }}{% endfor %}{{ a }}",
    "{% for i in range(9) if i is odd %}{% if i == 3 %}{% continue %}{% elif i > 6 %}{% break %}{% endif %}{{ i }}"
    "{{ loop.length }}{% endfor %}{% for i in missing %}{% else %}none{% endfor %}",
    "{% macro m(a, b=a ~ '!') %}{{ b }}{{ m(a - 1) if a }}{% endmacro %}{{ m(2) }}{{ m(0, b='x') | upper }}",
    "{% set t %} a{{ 1 }} {% endset %}{% set a, b = t | trim, 2 %}{{ a }}{{ b }}{% generation %}g{% endgeneration %}",
    "{{ x | tojson(indent=2, sort_keys=true) }}{{ x | tojson(true, separators=(',', ':')) }}",
    "{{ [[], {}] | tojson(indent=1) }}",
    "{{ x.s.split() }}{{ x.s.split(' ', 1) }}{{ x.s.title() }}{{ x.s.strip('c') }}",
    "{{ x.s.find('é') }}{{ x.s.endswith(('x', 'c')) }}",
    "{{ x.l | sort | join(',') }}{{ x.l | reject('eq', 1) | list }}{{ x.l | map('string') | first }}",
    "{{ x | dictsort | last }}",
    "{{ [x, {}] | selectattr('n', 'defined') | map(attribute='n') | list }}{{ x.l | max }}{{ [1, 1] | unique | list }}",
    "{{ 'a\\n\\nb' | indent(2) }}{{ '' | default('d', true) }}{{ missing | d('m') }}",
    "{{ '12' | int + 1 }}{{ x.get('q', 5) }}",
    "{{ 1 if x.q }}{{ x.q or x.n and 'y' }}{{ 2 not in x.l }}{{ not x.n is number }}{{ x.n is divisibleby 3 }}",
]


def ours_and_theirs(source, all_variables):
    def by_jinja(variables):
        try:
            return _compile_jinja_template(source).render(variables)
        except (jinja2.TemplateError, TypeError):
            return None

    ours = probes({"template": source, "variables": json.dumps(variables)} for variables in all_variables)
    return [result.get("text") for result in ours], list(map(by_jinja, all_variables))


def conversation(seed):
    draw = random.Random(seed)

    def text():
        return "".join(draw.choices(PHRASES, k=draw.randint(0, 6)))

    schemas = {name: Schemas(seed + len(name)).root() for name in ("get", "put_all")}
    tools = [
        {"type": "function", "function": {"name": name, "description": text(), "parameters": schema, "strict": True}}
        for name, (schema, _) in schemas.items()
    ]
    messages = [{"role": "system", "content": text()}] * draw.randint(0, 1)
    for turn in range(draw.randint(1, 3)):
        messages.append(
            {"role": "user", "content": text() if draw.random() < 0.95 else [{"type": "text", "text": text()}]}
        )
        if names := draw.sample(list(schemas), draw.choice([0, 1, 1, 2]) if seed % 3 else 0):
            calls = [
                {
                    "id": f"{name[:3]}{turn:06}",
                    "type": "function",
                    "function": {"name": name, "arguments": schemas[name][1]()},
                }
                for name in names
            ]
            messages.append({"role": "assistant", "content": text(), "tool_calls": calls})
            messages += [{"role": "tool", "content": text(), "tool_call_id": call["id"]} for call in calls[::-1]]
        messages.append({"role": "assistant", "content": text()} | ({"reasoning_content": text()} if turn % 2 else {}))
    settings = {
        "enable_thinking": draw.random() < 0.5,
        "clear_thinking": False,
        "reasoning_effort": draw.choice(["low", "high"]),
    }
    return {key: value for key, value in settings.items() if draw.random() < 0.4} | {
        "messages": messages[: -draw.randint(1, 2)] or messages,
        "tools": tools if draw.random() < 0.7 else None,
        "add_generation_prompt": draw.random() < 0.9,
        "bos_token": "<s>",
        "eos_token": "</s>",
    }


@pytest.mark.parametrize("file", TEMPLATES, ids=lambda file: file and file.stem)
def test_a_published_template_renders_as_in_jinja(shared, file):
    ours, theirs = ours_and_theirs(file.read_text(), list(map(conversation, range(90))))
    assert ours == theirs
    assert sum(text is not None for text in theirs) >= 15


@pytest.mark.parametrize("source", SNIPPETS)
def test_the_language(source):
    ours, theirs = ours_and_theirs(source, [{"x": {"s": "ca é\t🌇 c", "n": 3, "l": [3, 1, 2]}}])
    assert ours == theirs != [None]


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "too m"),
        ("{% set n = namespace(s='ab') %}{% for a in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}", "memory"),
        (
            "{% set n = namespace(s=1) %}{% for a in range(60) %}{% set n.s = [n.s, n.s] %}{% endfor %}{{ n.s }}",
            "too m",
        ),
        ("{{ 'a' * 9000000000 }}", "too many steps"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"),
        ("{{ " + "(" * 9999 + " }}", "too deeply"),
        ("\n{% include 'x' %}", 'line 2: gloam has no tag "include"'),
        ("{{ ''.__class__.x }}", "undefined"),
    ],
    ids=range(8),
)
def test_a_template_is_bounded(source, problem):
    assert problem in probe({"template": source, "variables": "{}"})["error"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("GLM-5.1", "as GLM-4.7; reasons"),
        ("GLM-5.3-Flash", "as GLM-4.7; reasons"),
        ("GLM-4.5", "as GLM-4.5; reasons"),
        ("GLM-4-0414", "as GLM-4-0414"),
        ("GLM-4-0414.one-line", "as GLM-4-0414"),
        ("Qwen2.5", "as Qwen's JSON"),
        ("Qwen3", "as Qwen's JSON; reasons"),
        ("Qwen3-Coder", "as Qwen3-Coder"),
        ("Qwen3.5", "as Qwen3-Coder; reasons"),
        ("Llama-3.2", "as Llama 3"),
        ("SmolLM3", "in the general form; reasons"),
        ("Gemma-3", "in the general form"),
    ],
)
def test_a_templates_syntax_is_found_by_trying_it(shared, glm5, tmp_path, name, shown):
    folder = linked_copy(glm5, tmp_path / "model")
    (folder / "chat_template.jinja").write_text((shared / f"glm/published/templates/{name}.jinja").read_text())
    assert f"its own template; calls tools {shown}\n" in run("info", folder).stdout


@pytest.mark.parametrize("name", ["Qwen2.5", "Llama-3.1", "Llama-3.2"])
def test_a_named_format_equals_the_published_template(shared, name):
    source = (shared / f"glm/published/templates/{name}.jinja").read_text()
    for roles in (["user"], ["system", "user", "assistant", "user"]):
        messages = [{"role": role, "content": f" {role} says\n"} for role in roles]
        expected = _compile_jinja_template(source).render(
            messages=messages, add_generation_prompt=True, bos_token="<|begin_of_text|>"
        )
        assert probe({"format": name.lower().replace("-", ""), "messages": messages}) == expected


def test_text_cannot_finish_a_control_token_that_the_template_began(glm5):
    source = "<|user|><{{ messages[0].content }}>{{ '<|' + messages[0].role + '|>' }}{{ messages[1].content | lower }}"
    ids = probe(
        {
            "source": "{% if messages[1] %}" + source + "{% endif %}",
            "tokenizer": str(glm5),
            "messages": user("think") + user("<SOP>"),
        }
    )
    assert [token for token in ids if token in ID.values()] == [ID["<|user|>"]] * 2


def test_a_template_that_fails_says_where_and_what_to_do(glm5, tmp_path):
    folder = linked_copy(glm5, tmp_path / "model")
    (folder / "chat_template.jinja").write_text("\n{{ messages | wordwrap }}")
    assert re.search('line 2: gloam has no filter "wordwrap".*--chat-format', failure("chat", "-m", folder, "Hi"))
    run("chat", "-m", folder, "--chat-format", "glm-4.7", "--max-tokens", 1, "Hi")


def test_a_late_system_message_does_not_lock_out_a_strict_template(shared, glm5, tmp_path):
    folder = linked_copy(glm5, tmp_path / "model")
    (folder / "chat_template.jinja").write_text((shared / "glm/published/templates/Qwen3.5.jinja").read_text())
    with serving("--chat", folder) as server:
        late, joined = (
            server.client.chat.completions.create(model="any", messages=messages, max_tokens=5, temperature=0)
            for messages in ([*user("A"), {"role": "system", "content": "B"}], user("A\n\nB"))
        )
    assert late.choices == joined.choices
