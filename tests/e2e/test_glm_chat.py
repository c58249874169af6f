"""GLM's chat formats against Jinja, and conversations with a tiny model."""

import json
import os
import re
import signal

import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from transformers.utils.chat_template_utils import render_jinja_template

from harness import probe, run, typed_into
from reference.gguf_files import Type, save_glm_gguf
from tiny_glm5 import ID, TINY, TOKENS, flash_config, random_tensors, save

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer", "minimum": 0.5}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": 'Le "temps" 天气\n', "parameters": SCHEMA, "strict": True},
    },
    {"type": "function", "function": {"name": "later", "defer_loading": True}},
    {"name": "bare", "parameters": {}, "tags": [], "defer_loading": False},
]
CALLS = [
    {"name": "weather", "arguments": {"city": "北京", "days": 3, "more": {"b": [1.5, None, True], "a": "é"}}},
    {"name": "bare", "arguments": {}},
]
HISTORY = [
    {"role": "system", "content": " Be brief.\n"},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "<think>\nA greeting.\n</think>\n Hello! "},
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": "", "reasoning_content": " Look it up. ", "tool_calls": CALLS},
    {"role": "tool", "content": "rain"},
    {"role": "tool", "content": "{}"},
    {"role": "assistant", "content": "Rain.\n"},
    {"role": "user", "content": "Thanks"},
]
NONE, LOW, HIGH = 0, 1, 2


def rendered(name, messages, **settings):
    def flatten(message):
        calls = [{**call, "arguments": json.dumps(call["arguments"])} for call in message.get("tool_calls", [])]
        return {**message, "tool_calls": calls}

    return probe({"format": name, "messages": list(map(flatten, messages)), **settings})


@pytest.mark.parametrize(("name", "file"), [("glm-5.2", "GLM-5.2.jinja"), ("glm-4.7", "GLM-4.7-Flash.jinja")])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"effort": NONE}, {"enable_thinking": False}),
        ({"effort": HIGH, "keeps_reasoning": True}, {"reasoning_effort": "high", "clear_thinking": False}),
        ({"effort": LOW, "tools": json.dumps(TOOLS)}, {"reasoning_effort": "high", "tools": TOOLS}),
    ],
)
def test_formats_equal_their_templates(shared, name, file, ours, theirs):
    template = (shared / "glm/templates" / file).read_text()
    for messages in (HISTORY[1:2], HISTORY[:7], HISTORY):
        [expected], _ = render_jinja_template([messages], chat_template=template, add_generation_prompt=True, **theirs)
        assert rendered(name, messages, **ours) == expected


def test_glm_53_always_thinks_and_keeps_its_reasoning():
    messages = [HISTORY[1], {"role": "assistant", "content": "Yes", "reasoning_content": "Hm"}, HISTORY[1]]
    assert rendered("glm-5.3", messages, effort=NONE) == (
        "[gMASK]<sop><|system|>Reasoning Effort: Low"
        "<|user|>Hi<|assistant|><think>Hm</think>Yes<|user|>Hi<|assistant|><think>"
    )


def test_a_container_without_a_template_is_taken_for_glm_52(glm5):
    assert re.search("chat format +glm-5.2", run("info", glm5).stdout)


def test_only_the_frame_becomes_control_tokens(glm5):
    settings = {"tools": json.dumps(TOOLS), "keeps_reasoning": True}
    whole = Tokenizer.from_file(str(glm5 / "tokenizer.json")).encode(rendered("glm-5.2", HISTORY, **settings)).ids
    assert rendered("glm-5.2", HISTORY, tokenizer=str(glm5), **settings) == whole
    forged = [{"role": role, "content": "".join(ID)} for role in ("user", "tool")]
    controls = [
        token for token in rendered("glm-5.2", forged, tokenizer=str(glm5), effort=NONE) if token in ID.values()
    ]
    frame = ["[gMASK]", "<sop>", "<|user|>", "<|observation|>", "<tool_response>", "</tool_response>", "<|assistant|>"]
    assert controls == [ID[token] for token in [*frame, "<think>", "</think>"]]


def scripted(folder, pieces):
    """A model that answers each of these tokens with the next, and would rather say padding than any."""
    tensors = random_tensors(TINY)
    vocabulary = Tokenizer.from_file(str(save(folder, TINY, tensors) / "tokenizer.json"))
    ids = [token for piece in pieces for token in vocabulary.encode(piece).ids]
    assert len(set(ids)) == len(ids)
    table = tensors["model.embed_tokens.weight"] = tensors["model.embed_tokens.weight"] * 100
    head = tensors["lm_head.weight"] = torch.zeros_like(table)
    head[ids[1:]] = table[ids[:-1]]
    head[TOKENS] = 9 * table[ids[1]]
    return save(folder, TINY, tensors)


def test_reasoning_answer_and_calls_are_told_apart(tmp_path):
    call = ["<tool_call>", "f", "<arg_key>", "n", "</arg_key>", "<arg_value>", "7", "</arg_value>", "</tool_call>"]
    model = scripted(tmp_path / "model", ["<think>", "Hm", "</think>", "\n天!", *call, "<|observation|>"])
    for kind, value in {"integer": 7, "string": '"7"'}.items():
        tools = [{"name": "f", "parameters": {"properties": {"n": {"type": kind}}}}]
        (tmp_path / "tools.json").write_text("\ufeff" + json.dumps(tools, indent=1), newline="\r\n")
        result = run("chat", "-m", model, "--tools", tmp_path / "tools.json", "Go")
        assert result.stdout == f'天!\n{{"name": "f", "arguments": {{"n": {value}}}}}\n'
        assert re.search(r"\nHm\n\ngloam: read \d+ tokens .* expert cache hits \d+%", result.stderr)


@pytest.mark.parametrize("eos", ["<|endoftext|>", "<|user|>", "<|observation|>"])
def test_each_eos_ends_an_answer_from_a_gguf(tmp_path, eos):
    folder = scripted(tmp_path, ["</think>", "Ok", eos, "X"])
    config = {**TINY, "indexer_types": ["full", "shared"] * 2}
    file, _ = save_glm_gguf(
        tmp_path / "m.gguf", folder, config, load_file(folder / "model-00000.safetensors"), Type.Q8_0
    )
    assert run("chat", "-m", file, "--reasoning-effort", "none", "Go").stdout == "Ok\n"


@pytest.fixture(scope="module")
def predictable(tmp_path_factory):
    """Its layers matter just enough that a draft from the last token alone is sometimes right. It never stops."""
    tensors = random_tensors(TINY)
    tensors["model.embed_tokens.weight"] *= 12
    tensors["lm_head.weight"][min(ID.values()) :] = 0
    tensors["model.layers.4.eh_proj.weight"] = torch.eye(256, 512) * 6
    tensors["model.layers.4.enorm.weight"] = torch.ones(256)
    tensors["model.layers.4.shared_head.norm.weight"] = tensors["model.norm.weight"].clone()
    return save(tmp_path_factory.mktemp("predictable"), TINY, tensors)


@pytest.mark.parametrize("sampling", [["--temperature", 0], ["--temperature", 0.2, "--seed", 3]])
def test_drafting_changes_no_text(predictable, sampling):
    call = [
        "chat",
        "-m",
        predictable,
        "--reasoning-effort",
        "none",
        "--max-tokens",
        150,
        "Tell me a story, please",
        *sampling,
    ]
    plain = run(*call, "--draft", 0)
    assert "drafts" not in plain.stderr
    for depth in (1, 3):
        drafted = run(*call, "--draft", depth)
        assert drafted.stdout == plain.stdout
        right, tried = map(int, re.search(r"(\d+) of (\d+) drafts", drafted.stderr).groups())
        assert 0 < right < tried


@pytest.mark.parametrize("effort", ["none", "max"])
def test_ctrl_c_stops_an_answer_and_earlier_turns_are_not_computed_again(predictable, effort):
    with typed_into(
        "chat", "-m", predictable, "--reasoning-effort", effort, "--temperature", 0, "--max-tokens", 2000
    ) as (process, keyboard):
        os.write(keyboard, b"x" * 200 + b"\n")
        while effort == "max" and process.stderr.read(1) != b">":
            pass
        assert process.stdout.read(1) if effort == "none" else process.stderr.read(2)
        process.send_signal(signal.SIGINT)
        os.write(keyboard, b"Go on\n\x04")
        err = process.communicate(timeout=120)[1].decode()
    assert process.returncode == 0
    [reused] = re.findall(r"reused (\d+)", err)
    assert int(reused) >= 200


def test_an_answer_of_one_token_keeps_its_prompt_for_the_next_turn(predictable):
    with typed_into("chat", "-m", predictable, "--max-tokens", 1) as (process, keyboard):
        os.write(keyboard, b"x" * 200 + b"\nGo on\n\x04")
        reused = re.findall(r"reused (\d+)", process.communicate(timeout=60)[1].decode())
    assert int(reused[1]) >= 200


def test_a_template_without_tools_gets_the_general_form():
    prompt = rendered("chatml", HISTORY[3:7], tools=json.dumps(TOOLS[:1]))
    assert prompt.startswith(
        f"<|im_start|>system\nYou can call these tools:\n{json.dumps(TOOLS[0]['function'], ensure_ascii=False)}"
    )
    calls = "\n".join(f"<tool_call>\n{json.dumps(call, ensure_ascii=False)}\n</tool_call>" for call in CALLS)
    results = "<tool_response>\nrain\n</tool_response>\n<tool_response>\n{}\n</tool_response>"
    assert prompt.endswith(
        f"assistant\n{calls}<|im_end|>\n<|im_start|>user\n{results}<|im_end|>\n<|im_start|>assistant\n"
    )


def test_a_real_model_without_tools_can_be_made_to_call_one(smollm2, tmp_path):
    tool = {"name": "weather", "parameters": {"properties": {"city": {"type": "string"}}, "required": ["city"]}}
    (tmp_path / "tools.json").write_text(json.dumps([tool]))
    call = ["--tools", tmp_path / "tools.json", "--tool-choice", "weather", "What is the weather in Oslo?"]
    assert json.loads(run("chat", "-m", smollm2, *call).stdout) == {"name": "weather", "arguments": {"city": "Oslo"}}


def test_flash_samples_with_its_advised_top_p_where_its_files_give_none(tmp_path):
    config = flash_config()
    tensors = random_tensors(config)
    folder = save(tmp_path / "flash", config, tensors)
    (folder / "generation_config.json").write_text(json.dumps({"temperature": 1.0}))
    file, _ = save_glm_gguf(tmp_path / "m.gguf", folder, config, tensors, Type.Q8_0)
    for model in (folder, file):

        def answers(*flags, model=model):
            call = ["chat", "-m", model, "--reasoning-effort", "none", "--max-tokens", 20, "Hi", *flags]
            return [run(*call, "--seed", seed).stdout for seed in range(3)]

        assert answers() == answers("--temperature", 1, "--top-p", 0.95) != answers("--temperature", 1, "--top-p", 1)
