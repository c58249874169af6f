"""The server: with eight clients, with a schema, and with a prompt that it kept on disk."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.convert_slow_tokenizer import TikTokenConverter

from bench.contest import Setting, contest, timed
from bench.llama import SMOLLM2
from reference.checkpoints import GLM_SPLIT, download, save_full_size_llama
from reference.speech import GLOAM

CLIENTS = 8
TOKENS = 128
RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 60},
        "code": {"type": "string", "pattern": "^[A-Z]{2}-\\d{1,6}$"},
        "size": {"type": "number", "minimum": 0, "maximum": 99.5},
        "kind": {"enum": ["boat", "pier"]},
    },
    "required": ["name", "code", "size", "kind"],
}
# Neither lets an answer end. The second counts characters, so no two of its tokens have the same mask.
SCHEMAS = {
    "a list of records": {"type": "array", "items": RECORD, "minItems": 1000},
    "a text of a least length": {"type": "string", "minLength": 100_000},
}


@contextlib.contextmanager
def server(setting: Setting, *flags: str, cache: str = "") -> Iterator[str]:
    """Gives its address."""
    call = [str(GLOAM), "serve", "--port=0", f"--threads={setting.threads}", *flags]
    variables = os.environ | ({"GLOAM_CACHE": cache} if cache else {})
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True, env=variables) as process:
        try:
            yield next(found[0] for line in process.stderr or [] if (found := re.search(r"http://\S+", line)))
        finally:
            process.terminate()


@contextlib.contextmanager
def chat_server(setting: Setting, model: Path, *flags: str, cache: str = "") -> Iterator[Callable[..., Any]]:
    """Gives a function from a question, and further parameters, to the message that answers it."""
    with server(setting, f"--chat={model}", *flags, cache=cache) as url:

        def ask(question: str, **more: object) -> Any:
            body = {"messages": [{"role": "user", "content": question}], "temperature": 0, "stop_token_ids": []} | more
            with urllib.request.urlopen(f"{url}/v1/chat/completions", json.dumps(body).encode()) as reply:
                return json.load(reply)["choices"][0]["message"]

        yield ask


def batching(setting: Setting) -> str:
    """Whole requests, with their prompts, none of which is kept for the next."""
    model = save_full_size_llama(setting.work / "llama-random")
    with chat_server(setting, model, "--chat-format=chatml", "--kept-tokens=0") as ask:
        answers = []

        def ask_all(at_once: int) -> None:
            with ThreadPoolExecutor(at_once) as pool:
                answers.append(list(pool.map(partial(ask, max_tokens=TOKENS), map(str, range(CLIENTS)))))
            if answers[-1] != answers[0]:
                sys.exit("an answer in the batch differs from that alone")

        ask("", max_tokens=1)
        contenders = {
            "gloam, all at once": timed(partial(ask_all, CLIENTS)),
            "gloam, one at a time": timed(partial(ask_all, 1)),
        }
        return str(
            contest(f"{CLIENTS} chats of {TOKENS} tokens, GLM-ASR's Llama shape, int8", contenders, setting.rounds)
        )


def small_model_with_glms_tokens(setting: Setting) -> Path:
    """Of Qwen3-0.6B's size. The smaller the model, the more a schema's own work shows."""
    folder = setting.work / "small-random"
    if not folder.exists():
        tokenizer = TikTokenConverter(str(setting.peer("glm_ranks")), GLM_SPLIT).converted()
        tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
        sizes = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28, "num_attention_heads": 16}
        config = transformers.LlamaConfig(
            vocab_size=151552, num_key_value_heads=8, head_dim=128, tie_word_embeddings=True, **sizes
        )
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
        tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def schemas(setting: Setting) -> str:
    with chat_server(setting, small_model_with_glms_tokens(setting), "--chat-format=chatml", "--draft=0") as ask:
        answer = partial(ask, "Go", temperature=1, seed=1, max_tokens=TOKENS)
        answer(response_format={"type": "json_object"}, max_tokens=1)
        contenders = {"gloam, free": timed(answer)}
        contenders |= {f"gloam, {name}": timed(partial(answer, schema=schema)) for name, schema in SCHEMAS.items()}
        return str(contest(f"{TOKENS} tokens, with GLM-4's vocabulary", contenders, setting.rounds))


def kept_prompt(setting: Setting) -> str:
    """From the request to its first token, each time in a new process."""
    model, prompt = download(SMOLLM2), " ".join(str(number % 7) for number in range(4000))
    answers = []

    def seconds(*flags: str, cache: str = "") -> float:
        with chat_server(setting, model, *flags, cache=cache) as ask:
            start = time.perf_counter()
            ask(prompt, max_tokens=1)
            took = time.perf_counter() - start
            answers.append(ask(prompt, max_tokens=20))
        if answers[-1] != answers[0]:
            sys.exit("a kept prompt changed the answer")
        return took

    with tempfile.TemporaryDirectory(dir=setting.work) as cache:
        kept = partial(seconds, "--prompt-cache=1G", cache=cache)
        kept()
        return str(
            contest(
                "SmolLM2-135M, a prompt of 8,000 tokens",
                {"gloam, kept": kept, "gloam, computed": seconds},
                setting.rounds,
            )
        )
