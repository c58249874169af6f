"""GLM-ASR's Llama, at full size with random weights."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
import transformers

from bench.contest import LIMIT, Contender, Setting, contest
from reference.checkpoints import download, save_full_size_llama
from reference.processes import measure

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYER_WEIGHTS = 28 * 2048 * (2 * 2048 + 2 * 512 + 3 * 6144)
HEAD_WEIGHTS = 59264 * 2048
BYTES_PER_WEIGHT = {"int8": 1 + 2 / 128, "int4": 0.5 + 2 / 32}  # With their scales. The head is always int8.
GGUF_TYPES = {"int8": "Q8_0", "int4": "Q4_0"}


def prefill_work(tokens: int) -> dict[str, float]:
    return {"int8": 2 * tokens * LAYER_WEIGHTS, "bf16": 28 * 2 * tokens**2 * 2048}


def token_bytes(precision: str) -> float:
    return LAYER_WEIGHTS * BYTES_PER_WEIGHT[precision] + HEAD_WEIGHTS * BYTES_PER_WEIGHT["int8"]


def as_gguf(setting: Setting, source: Path, name: str, kind: str) -> Path:
    """Quantized by the peer's own tool. It needs a real tokenizer even to be timed, so that is always SmolLM2's."""
    from reference.gguf_files import Type, save_llama_gguf

    path = setting.work / f"{name}-{kind}.gguf"
    if path.exists():
        return path
    if kind == "F16":
        model = transformers.LlamaForCausalLM.from_pretrained(source, dtype=torch.float32)
        return save_llama_gguf(path, download(SMOLLM2), model, Type.F16, pre="smollm")[0]
    measure([setting.peer("llama_cpp") / "llama-quantize", as_gguf(setting, source, name, "F16"), path, kind])
    return path


def our_seconds(setting: Setting, stage: str, tokens: int, precision: str) -> float:
    folder = save_full_size_llama(setting.work / "llama-random")
    figures = setting.bench(folder, "--stages", stage, f"--{stage}", tokens, "--precision", precision, "--repeats", 1)
    return tokens / figures[f"{stage}_tok_s"]


def against_ik_llama(setting: Setting) -> str:
    """The peer runs with flash attention, and both with and without its run-time repacking."""
    folder = save_full_size_llama(setting.work / "llama-random")

    def theirs(stage: str, tokens: int, precision: str, repacks: bool) -> float:
        model = as_gguf(setting, folder, "llama-random", GGUF_TYPES[precision])
        work = ["-p", tokens * (stage == "prefill"), "-n", tokens * (stage == "decode"), "-r", 1, "-t", setting.threads]
        program = setting.peer("llama_cpp") / "llama-bench"
        run = measure([program, "-m", model, *work, "-fa", 1, "-rtr", int(repacks), "-o", "json"])
        return tokens / float(json.loads(run.stdout)[0]["avg_ts"])

    tables = []
    for stage, tokens, precision in (("prefill", 512, "int8"), ("decode", 64, "int8"), ("decode", 64, "int4")):
        work = prefill_work(tokens) if stage == "prefill" else {"memory": tokens * token_bytes(precision)}
        peer = f"ik_llama.cpp, {GGUF_TYPES[precision]}"
        our_seconds(setting, "decode", 1, precision)  # Fills the cache of packed weights.
        contenders: dict[str, Contender] = {
            "gloam": partial(our_seconds, setting, stage, tokens, precision),
            LIMIT: setting.floor(**work),
            peer: partial(theirs, stage, tokens, precision, repacks=False),
            f"{peer}, repacked": partial(theirs, stage, tokens, precision, repacks=True),
        }
        outcome = contest(f"GLM-ASR's Llama, {stage} {tokens}, {precision}", contenders, setting.rounds)
        tables.append(setting.publish(outcome, "1.6x" if stage == "prefill" else "1.25x, or 90%"))
    return "\n\n".join(tables)


def beside_a_neighbour(setting: Setting) -> str:
    """A neighbour's share of N cores makes N threads take (N + 1) / N times as long."""

    def crowded(work: Contender) -> float:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                return work()
            finally:
                neighbour.kill()

    tables = []
    for stage, tokens in (("prefill", 512), ("decode", 64)):
        alone = partial(our_seconds, setting, stage, tokens, "int8")
        contenders: dict[str, Contender] = {"gloam": alone, "gloam, beside a busy process": partial(crowded, alone)}
        tables.append(str(contest(f"GLM-ASR's Llama, {stage} {tokens}", contenders, setting.rounds)))
    return "\n\n".join(tables)
