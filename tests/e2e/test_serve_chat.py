"""The language model's routes, through OpenAI's own SDK."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import torch
import transformers

from reference.folders import edit_json, linked_copy
from serving import CHAT, TEXT, serving, user
from test_glm_chat import HISTORY, TOOLS, rendered, scripted
from tiny_glm5 import ID

QUESTION = user("What is the capital of France?")
STORY = "Once upon a time there was a little"
WEATHER = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"n": {"type": "integer"}}}}}


@pytest.fixture(scope="module")
def server(smollm2):
    with serving("--chat", smollm2, "--precision", "f32") as running:
        yield running


@pytest.fixture(scope="module")
def reference(smollm2):
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype=torch.float32).requires_grad_(False)
    return model, transformers.AutoTokenizer.from_pretrained(smollm2)


@pytest.fixture(scope="module")
def glm(glm5):
    with serving("--chat", glm5) as running:
        yield running


def chat(server, messages=QUESTION, **options):
    return server.client.chat.completions.create(model="any", messages=messages, **{"temperature": 0, **options})


def complete(server, prompt=STORY, **options):
    return server.client.completions.create(model="any", prompt=prompt, **{"temperature": 0, **options})


def streamed_chat(server, messages=QUESTION, **options):
    """As the SDK puts the chunks together."""
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in chat(server, messages, stream=True, stream_options={"include_usage": True}, **options):
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.model_dump())
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


both_ways = pytest.mark.parametrize("ask", [chat, streamed_chat])


@both_ways
def test_a_chat_gives_the_tokens_and_odds_of_transformers(server, reference, ask):
    model, tokenizer = reference
    ids = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    whole = model.generate(ids, do_sample=False, max_new_tokens=40)[0, :-1]
    odds = model(whole[None]).logits[0, ids.shape[1] - 1 : -1].log_softmax(-1).topk(3)
    answer = ask(server, logprobs=True, top_logprobs=3)
    choice = answer.choices[0]
    assert (choice.message.content, choice.finish_reason) == (tokenizer.decode(whole[ids.shape[1] :]), "stop")
    assert (answer.usage.prompt_tokens, answer.usage.total_tokens) == (ids.shape[1], len(whole))
    ours = [[other.logprob for other in token.top_logprobs] for token in choice.logprobs.content]
    assert torch.allclose(torch.tensor(ours), odds.values, atol=1e-3)
    assert bytes(byte for token in choice.logprobs.content for byte in token.bytes).decode() == choice.message.content


def test_a_completion_may_bring_its_own_frame(server, reference):
    framed = reference[1].apply_chat_template(QUESTION, add_generation_prompt=True, tokenize=False)
    assert complete(server, framed, max_tokens=8.0).usage.prompt_tokens == len(reference[1].encode(framed))


def test_the_repetition_penalty_is_transformers(server, reference, smollm2, tmp_path):
    model, tokenizer = reference
    ids = tokenizer.encode(STORY, return_tensors="pt")
    expected = tokenizer.decode(model.generate(ids, max_new_tokens=16, repetition_penalty=2.0)[0, ids.shape[1] :])
    assert complete(server).choices[0].text != expected
    assert complete(server, extra_body={"repetition_penalty": 2}).choices[0].text == expected
    edit_json(linked_copy(smollm2, tmp_path / "model") / "generation_config.json", repetition_penalty=2.0)
    with serving("--chat", tmp_path / "model", "--precision", "f32") as advised:
        assert complete(advised).choices[0].text == expected


def test_a_speakers_name_reaches_the_model(server):
    named = chat(server, [{"role": "user", "name": "Ada", "content": "Hi"}], max_tokens=8)
    plain = chat(server, user("Ada: Hi"), max_tokens=8)
    assert (named.usage.prompt_tokens, named.choices) == (plain.usage.prompt_tokens, plain.choices)


def test_a_completion_from_text_or_ids(server, reference):
    model, tokenizer = reference
    ids = tokenizer.encode(STORY)
    expected = tokenizer.decode(model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=16)[0, len(ids) :])
    for prompt in (STORY, [STORY], ids, [ids]):
        answer = openai.types.Completion.model_validate(complete(server, prompt, logprobs=2).model_dump())
        assert (answer.choices[0].text, answer.choices[0].finish_reason) == (expected, "length")
    odds = answer.choices[0].logprobs
    assert all((STORY + expected).startswith(*pair) for pair in zip(odds.tokens, odds.text_offset, strict=True))
    assert [max(top.values()) for top in odds.top_logprobs] == odds.token_logprobs
    assert "".join(chunk.choices[0].text for chunk in complete(server, stream=True)) == expected


@both_ways
def test_a_stop_string_across_tokens(server, ask):
    whole = chat(server).choices[0].message.content
    choice = ask(server, stop=["nothing", "tal of Fr"]).choices[0]
    assert (choice.message.content, choice.finish_reason) == (whole[: whole.index("tal of Fr")], "stop")


def test_stop_token_ids_replace_the_list(server, reference):
    france = reference[1].encode(" France")
    assert chat(server, extra_body={"stop_token_ids": france}).choices[0].message.content == "The capital of"
    assert chat(server, max_completion_tokens=30, extra_body={"stop_token_ids": []}).usage.completion_tokens == 30


def test_the_seed_decides(server):
    texts = [complete(server, temperature=1.5, seed=seed).choices[0].text for seed in (1, 1, -2)]
    assert texts[0] == texts[1] != texts[2]


@both_ways
def test_each_choice_is_the_answer_of_its_own_seed(server, ask):
    options = {"temperature": 1.5, "max_tokens": 12}
    together = ask(server, n=3, seed=5, **options)
    alone = [chat(server, seed=seed, **options) for seed in (5, 6, 7)]
    assert [choice.message.content for choice in together.choices] == [one.choices[0].message.content for one in alone]
    assert together.usage.completion_tokens == sum(one.usage.completion_tokens for one in alone)


def test_min_p_keeps_the_tokens_that_transformers_keeps(server, reference):
    model, tokenizer = reference
    logits = model(tokenizer.encode(STORY, return_tensors="pt")).logits[:, -1] / 2
    kept = transformers.MinPLogitsWarper(0.4)(None, logits)[0].isfinite().nonzero()
    options = {"temperature": 2, "max_tokens": 1, "n": 16, "extra_body": {"min_p": 0.4}}
    drawn = {choice.text for seed in (0, 16, 32) for choice in complete(server, seed=seed, **options).choices}
    assert drawn == set(tokenizer.batch_decode(kept))


def test_reasoning_that_a_model_lacks_is_only_a_warning(server):
    response = server.ask("POST", CHAT, {"messages": QUESTION, "reasoning_effort": "high", "max_tokens": -1})
    assert "does not reason" in response.getheader("Gloam-Warning")


def test_bias_and_penalties(server, reference):
    model, tokenizer = reference
    ids = tokenizer.encode("1 1 1 1 1 1")
    prompt, bias = list(ids), tokenizer.encode(" cat")[0]
    for _ in range(10):
        logits = model(torch.tensor([ids])).logits[0, -1]
        uses = torch.bincount(torch.tensor(ids[len(prompt) :], dtype=torch.long), minlength=len(logits))
        logits[bias] += 12
        ids.append(int((logits - 1.5 * uses - 0.5 * (uses > 0)).argmax()))
    answer = complete(server, prompt, max_tokens=10, frequency_penalty=1.5, presence_penalty=0.5, logit_bias={bias: 12})
    assert answer.choices[0].text == tokenizer.decode(ids[len(prompt) :])


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"n": 17}, "n"),
        ({"response_format": {"type": "yaml"}}, "response_format.type"),
        ({"mirostat": 1}, "mirostat"),
        ({"grammar": "root ::= 'a'"}, "grammar"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"messages": [{"role": "assistant", "content": "I", "prefix": True}]}, "messages[0].prefix"),
        ({"temperature": "hot"}, "temperature"),
        ({"top_p": 2}, "top_p"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logit_bias": {"999999": 1}}, "logit_bias.999999"),
        ({"stop_token_ids": [-1]}, "stop_token_ids[0]"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "boss", "content": ""}]}, "messages[0].role"),
        ({"messages": user([{"type": "image_url"}])}, "messages[0].content[0].type"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, change, param):
    error = server.refusal(400, "POST", CHAT, {"messages": QUESTION, **change})
    assert error["param"] == param
    assert param in error["message"]


def test_neutral_values_and_text_parts_change_nothing(server):
    parts = [{"type": "text", "text": text} for text in ("What is the capital", " of France?")]
    neutral = {"n": 1, "response_format": {"type": "text"}, "user": "u", "store": False, "tools": [], "audio": None}
    assert chat(server, user(parts), **neutral).choices[0].message == chat(server).choices[0].message
    assert server.refusal(400, "POST", TEXT, {"prompt": "a", "echo": True})["param"] == "echo"


@pytest.mark.parametrize("words", [9000, 3_000_000])
def test_a_prompt_beyond_the_context(server, words):
    with pytest.raises(openai.BadRequestError) as caught:
        chat(server, user("a " * words), stream=True)
    assert caught.value.code == "context_length_exceeded"


@pytest.mark.parametrize("device", ["cpu", "onnx:cpu"])
def test_a_later_turn_reuses_the_earlier(smollm2, reference, device):
    with serving("--chat", smollm2, "--device", device, "--precision", "f32") as server:
        first = chat(server)
        messages = [*QUESTION, first.choices[0].message.to_dict(), *user("And of Spain?")]
        second = chat(server, messages, max_tokens=20)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens
    model, tokenizer = reference
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    expected = model.generate(ids, do_sample=False, max_new_tokens=20)[0, ids.shape[1] :]
    assert second.choices[0].message.content == tokenizer.decode(expected, skip_special_tokens=True)


def test_sharing_a_batch_and_a_prefix_changes_no_answer(glm5):
    prompts = [list(range(1, 300)) + [index] * index for index in range(1, 9)]

    def answer(server, prompt):
        return complete(server, prompt, logprobs=0, extra_body={"stop_token_ids": []})

    with serving("--chat", glm5, "--kept-tokens", 0, "--draft", 0) as server:
        alone = [answer(server, prompt) for prompt in prompts]
    with serving("--chat", glm5) as server, ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda prompt: answer(server, prompt), prompts))
    assert [one.choices for one in together] == [one.choices for one in alone]
    run = sum(one.usage.prompt_tokens - one.usage.prompt_tokens_details.cached_tokens for one in together)
    assert run < 400


@pytest.mark.parametrize("batch", [1, 2])
def test_preemption_changes_no_answer(glm5, batch):
    """Each is long enough for the others to preempt it many times."""

    def answer(server, seed):
        options = {"temperature": 1, "seed": seed, "logprobs": 0, "extra_body": {"stop_token_ids": []}}
        return complete(server, [seed] * 10 * seed, max_tokens=300, **options).choices

    with serving("--chat", glm5, "--batch", batch) as server, ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda seed: answer(server, seed), range(1, 7)))
        assert together == [answer(server, seed) for seed in range(1, 7)]


@both_ways
def test_reasoning_content_and_calls(tmp_path, ask):
    call = ["<tool_call>", "f", "<arg_key>", "n", "</arg_key>", "<arg_value>", "7", "</arg_value>", "</tool_call>"]
    with serving(
        "--chat", scripted(tmp_path, ["<think>", "Hm", "</think>", "天!", *call, "<|observation|>"])
    ) as server:
        choice = ask(server, tools=[WEATHER], stop="Hm").choices[0]
        without = ask(server, tools=[WEATHER], tool_choice="none", max_tokens=30).choices[0].message
    [made] = choice.message.tool_calls
    assert (choice.message.reasoning_content, choice.message.content) == ("Hm", "天!")
    assert (made.function.name, json.loads(made.function.arguments), choice.finish_reason) == (
        "f",
        {"n": 7},
        "tool_calls",
    )
    assert not without.tool_calls


@pytest.mark.parametrize("seed", range(4))
def test_a_call_can_be_required_of_any_model(glm, seed):
    tools = [{"type": "function", "function": {"name": name}} for name in ("get", "get_all", "put")]
    closers = {ID[tag]: 5 for tag in ("</think>", "</arg_key>", "</arg_value>")}
    options = {"tools": tools, "temperature": 1, "seed": seed, "logit_bias": closers, "max_tokens": 500}
    [call] = chat(glm, tool_choice="required", parallel_tool_calls=False, **options).choices[0].message.tool_calls
    assert call.function.name in ("get", "get_all", "put")
    named = chat(glm, tool_choice={"type": "function", "function": {"name": "get_all"}}, **options).choices[0].message
    assert ([call.function.name for call in named.tool_calls], named.content) == (["get_all"], None)


def prompt_is(server, ids, **request):
    """Only the same prompt gives the same odds."""
    ours = chat(server, max_tokens=1, logprobs=True, logit_bias={7: 100, 8: 100}, **request)
    theirs = complete(server, ids, max_tokens=1, logprobs=0, logit_bias={7: 100, 8: 100})
    return ours.choices[0].logprobs.content[0].logprob == theirs.choices[0].logprobs.token_logprobs[0]


@pytest.mark.parametrize(
    ("effort", "level"), [("none", 0), ("minimal", 2), ("low", 2), ("medium", 2), ("high", 2), ("xhigh", 3), (None, 3)]
)
def test_low_effort_is_not_the_maximum(glm, glm5, effort, level):
    for other in (0, 2, 3):
        ids = rendered("glm-5.2", QUESTION, tokenizer=str(glm5), effort=other)
        assert prompt_is(glm, ids, reasoning_effort=effort) == (other == level)


def test_tool_results_are_put_in_the_order_of_their_calls(glm, glm5):
    tools = [TOOLS[0] | {"function": TOOLS[0]["function"] | {"strict": False}}]
    calls = [
        {"id": call["name"], "type": "function", "function": call | {"arguments": json.dumps(call["arguments"])}}
        for call in HISTORY[4]["tool_calls"]
    ]
    results = [HISTORY[6] | {"tool_call_id": "bare"}, HISTORY[5] | {"tool_call_id": "weather"}]
    ids = rendered("glm-5.2", HISTORY[:7], tokenizer=str(glm5), tools=json.dumps(tools))
    assert prompt_is(glm, ids, messages=[*HISTORY[:4], HISTORY[4] | {"tool_calls": calls}, *results], tools=tools)
