"""Each task has one table of options, which the command line, the server, C and Python all read."""

import enum
import json
import re

import numpy as np
import pytest
import torch
import transformers

from harness import failure, run
from reference.speech import ROOT
from serving import CHAT, FORM, SPEECH, TRANSCRIPTIONS, form, serving, user
from test_glm_chat import scripted

QUESTION = "Name five colours."


@pytest.fixture(scope="module")
def server(smollm2, whisper_base, glm_tts):
    with serving("--chat", smollm2, "--asr", whisper_base, "--tts", glm_tts, "--precision", "f32") as running:
        yield running


def names_known_to(gloam, call):
    """Python passes its options to C by name, and C answers an unknown one with the whole table."""
    with pytest.raises(gloam.UsageError, match="no option") as refusal:
        list(call(no_such_option=1))
    return str(refusal.value).partition("there are: ")[2].split(", ")


def documented(heading):
    section = (ROOT / "docs/options.md").read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^\| `(\w+)`", section, re.MULTILINE)


@pytest.mark.parametrize("task", ["transcribe", "chat", "speak"])
def test_every_option_reaches_every_front_end_and_the_docs(gloam, server, whisper_tiny, glm5, glm_tts, dusk, task):
    folder, given, heading = {
        "transcribe": (whisper_tiny, dusk, "Transcribing"),
        "chat": (glm5, "Hi", "Chatting"),
        "speak": (glm_tts, "Hi", "Speaking"),
    }[task]
    with gloam.load(folder, chat_format="glm-5.2") as model:
        names = names_known_to(gloam, lambda **options: getattr(model, task)(given, **options))
    assert names == documented(heading)
    for name in names:
        flag = "--" + name.replace("_", "-")
        assert "not expected" not in run(task, f"{flag}=", "--no-such-flag", status=2).stderr.replace(
            "not expected: --no-such-flag", ""
        )
        if task == "transcribe":
            if name in ("hot_words", "prompt", "script"):  # Any text will do for these.
                continue
            error = server.refusal(400, "POST", TRANSCRIPTIONS, form(file=dusk.read_bytes(), **{name: "?"}), FORM)
        else:
            route, body = (CHAT, {"messages": user("Hi")}) if task == "chat" else (SPEECH, {"input": "Hi"})
            error = server.refusal(400, "POST", route, body | {name: [[[]]]})
        assert error["param"].startswith(name)
        assert error["code"] != "unsupported_parameter"


def test_the_options_of_loading_are_documented(gloam):
    assert names_known_to(gloam, lambda **options: [gloam.load("any", **options)]) == documented("Loading")


def test_penalties_and_biases_give_the_text_of_transformers_everywhere(gloam, server, smollm2):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    reference = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype=torch.float32)
    inputs = tokenizer.apply_chat_template(user(QUESTION), add_generation_prompt=True, return_tensors="pt")

    def generated(**settings):
        ids = reference.generate(**inputs, max_new_tokens=24, do_sample=False, **settings)
        return ids[0, inputs["input_ids"].shape[1] :].tolist()

    usual = generated()
    banned = generated(suppress_tokens=usual[:1])
    ids = generated(suppress_tokens=usual[:1], repetition_penalty=1.5)
    assert usual != banned != ids
    expected = tokenizer.decode(ids, skip_special_tokens=True)

    options = {"max_tokens": 24, "repetition_penalty": 1.5, "logit_bias": {usual[0]: -100}}
    flags = [f"--{name.replace('_', '-')}={json.dumps(value)}" for name, value in options.items()]
    assert run("chat", "-m", smollm2, "--precision", "f32", *flags, QUESTION).stdout == expected + "\n"
    reply = json.loads(server.ask("POST", CHAT, {"messages": user(QUESTION), **options}).body)
    assert reply["choices"][0]["message"]["content"] == expected
    with gloam.load(smollm2, precision="f32") as model:
        assert "".join(delta.text for delta in model.chat(QUESTION, **options)) == expected


def test_tool_choice_forces_a_call_outside_the_server_too(gloam, tmp_path):
    model = scripted(tmp_path, ["<think>", "Hm", "</think>", "No.", "<|user|>", "g", "</tool_call>"])
    tools = [{"type": "function", "function": {"name": name}} for name in ("f", "g")]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    asking = ["chat", "-m", model, "--tools", tmp_path / "tools.json", "--max-tokens", 40, "--top-k", 1, "Go"]
    assert run(*asking).stdout == "No.\n"
    assert json.loads(run(*asking, "--tool-choice", "g").stdout)["name"] == "g"
    assert "among the tools" in failure(*asking, "--tool-choice", "h", status=2)
    deltas = gloam.load(model).chat("Go", tools=tools, tool_choice="g", max_tokens=40, top_k=1)
    assert [delta.tool_call.name for delta in deltas if delta.tool_call] == ["g"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("hot_words", "harbour"), ("hotwords", "harbour"), ("keywords", "harbour"), ("prompt", "A grey harbour.")],
)
def test_a_spelling_is_favoured_under_any_name_everywhere(gloam, server, whisper_base, dusk, name, value):
    assert "harbour" in run("transcribe", "-m", whisper_base, f"--{name.replace('_', '-')}", value, dusk).stdout
    assert b"harbour" in server.ask("POST", TRANSCRIPTIONS, form(file=dusk.read_bytes(), **{name: value}), FORM).body
    with gloam.load(whisper_base) as model:
        assert "harbour" in " ".join(segment.text for segment in model.transcribe(dusk, **{name: value}))


def test_the_limit_on_speech_codes_holds_everywhere(gloam, server, glm_tts):
    samples = 3 * 24_000 // 25  # There are 25 codes a second.
    options = {"max_new_tokens": 3, "steps": 1}
    flags = ["--max-new-tokens", 3, "--steps", 1, "--format", "pcm"]
    assert len(run("speak", "-m", glm_tts, *flags, "Good evening.", binary=True).stdout) == 2 * samples
    body = {"input": "Good evening.", "response_format": "pcm", **options}
    assert len(server.ask("POST", SPEECH, body).body) == 2 * samples
    with gloam.load(glm_tts) as model, pytest.warns(gloam.GloamWarning, match="limit of 3 codes"):
        assert len(np.concatenate(list(model.speak("Good evening.", **options)))) == samples


def test_text_in_another_language_warns_everywhere(gloam, server, glm_tts):
    text = "Die Sonne ist nicht mehr da, und es sind noch 3 Boote auf dem Wasser."
    response = server.ask("POST", SPEECH, {"input": text, "max_new_tokens": 1, "steps": 1})
    assert "only English and Chinese" in response.getheader("Gloam-Warning")
    with gloam.load(glm_tts) as model, pytest.warns(gloam.GloamWarning) as warned:
        list(model.speak(text, max_new_tokens=1, steps=1))
    assert "only English and Chinese" in str(warned[0].message)


def test_values_in_the_forms_that_programs_pass(gloam, glm5):
    class Effort(str, enum.Enum):  # str() of this kind gives the name, and not the value.
        NONE = "none"

    call = ["chat", "-m", glm5, "--reasoning-effort", "none", "--max-tokens", 8, "Hi"]
    expected = run(*call, "--seed", 2**64 - 1, "--top-p", 0.5).stdout
    assert run(*call, "--seed", "0xffffffffffffffff", "--top-p", "0x1p-1", "--tools", "").stdout == expected
    run(*call, "--seed", "")
    options = {"seed": np.uint64(2**64 - 1), "top_p": np.array(0.5), "logit_bias": {np.int64(3): np.float32(0)}}
    deltas = gloam.load(glm5).chat("Hi", reasoning_effort=Effort.NONE, max_tokens=np.int32(8), **options)
    assert "".join(delta.text for delta in deltas) + "\n" == expected
