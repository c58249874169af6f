"""The server, with one client and with eight."""

import json
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from bench.contest import Setting, contest
from reference.checkpoints import save_full_size_llama
from reference.speech import GLOAM

CLIENTS = 8
TOKENS = 128


def batching(setting: Setting) -> str:
    """Whole requests, with their prompts, none of which is kept for the next."""
    model = save_full_size_llama(setting.work / "llama-random")
    flags = ["--port=0", "--chat-format=chatml", "--kept-tokens=0", f"--threads={setting.threads}"]
    answers: dict[int, str] = {}

    def ask(client: int) -> None:
        body = {"messages": [{"role": "user", "content": str(client)}], "max_tokens": TOKENS, "stop_token_ids": []}
        with urllib.request.urlopen(
            f"{url}/v1/chat/completions", json.dumps(body | {"temperature": 0}).encode()
        ) as reply:
            text = json.load(reply)["choices"][0]["message"]["content"]
        if answers.setdefault(client, text) != text:
            sys.exit("an answer in the batch differs from that alone")

    def seconds_for_all(at_once: int) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(ask, range(CLIENTS)))
        return time.perf_counter() - start

    with subprocess.Popen([GLOAM, "serve", "--chat", model, *flags], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr or [] if (found := re.search(r"http://\S+", line)))
            ask(0)
            contenders = {
                "gloam, all at once": lambda: seconds_for_all(CLIENTS),
                "gloam, one at a time": lambda: seconds_for_all(1),
            }
            title = f"{CLIENTS} chats of {TOKENS} tokens, GLM-ASR's Llama shape, int8"
            return str(contest(title, contenders, setting.rounds))
        finally:
            server.terminate()
