"""What each precision costs, on real weights."""

import json
import re
import sys
from pydoc_data.topics import topics

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from bench.contest import Setting
from bench.llama import GGUF_TYPES, SMOLLM2, as_gguf
from reference.checkpoints import download
from reference.processes import measure
from reference.speech import english_words, read_table, word_errors

PRECISIONS = ("f32", "bf16", "int8", "int4")
CHUNKS, CHUNK_TOKENS = 8, 512
SCORED = slice(CHUNK_TOKENS // 2, CHUNK_TOKENS - 1)  # As in llama-perplexity.


def word_error(setting: Setting, size: str, precisions: tuple[str, ...]) -> str:
    listing, model = setting.recording.with_name("transcripts.tsv"), download(f"openai/whisper-{size}")
    if not listing.exists():
        sys.exit(f"{listing} is missing; it has the columns file, language and transcript")
    clips = [row for row in read_table(listing) if row["language"] == "en"]
    words = english_words(model)
    truths = [words(clip["transcript"]) for clip in clips]
    total = sum(map(len, truths))
    lines = [f"| Whisper {size}, {total} words | Word error |", "|---|---|"]
    for precision in precisions:
        call = ["transcribe", "-m", model, "--precision", precision, "--language", "en", "--format", "json"]
        results = setting.gloam(*call, *(listing.with_name(clip["file"]) for clip in clips)).stdout.splitlines()
        heard = [words(json.loads(result)["text"]) for result in results]
        lines.append(f"| {precision} | {sum(map(word_errors, truths, heard)) / total:.2%} |")
    return "\n".join(lines)


def divergence(setting: Setting) -> str:
    """Over the prose of Python's language reference. gloam is held to transformers at f32, and the peer to its F16."""
    folder = download(SMOLLM2)
    text, base, traced = (setting.work / name for name in ("prose.txt", "prose.logits", "prose.safetensors"))
    text.write_text(" ".join(" ".join(topics[name] for name in ("objects", "execmodel", "types")).split()), "utf-8")

    def peer(kind: str, *arguments: object) -> str:
        program, model = setting.peer("llama_cpp") / "llama-perplexity", as_gguf(setting, folder, "smollm2", kind)
        chunks = ["-c", CHUNK_TOKENS, "--chunks", CHUNKS, "-t", setting.threads]
        return measure([program, "-m", model, *chunks, "--kl-divergence-base", base, *arguments]).stdout

    peer("F16", "-f", text)
    # The file starts with a mark and three counts, and then has the tokens.
    ids = np.fromfile(base, "<i4", CHUNKS * CHUNK_TOKENS, offset=20).reshape(CHUNKS, -1).tolist()
    reference = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    expected = torch.cat([reference(torch.tensor([chunk])).logits[0, SCORED] for chunk in ids]).double().log_softmax(-1)
    lines = [f"| SmolLM2-135M, {len(expected)} tokens | Mean KL divergence |", "|---|---|"]
    for precision in PRECISIONS:
        rows = []
        for chunk in ids:
            setting.gloam(
                "trace", "-m", folder, "--precision", precision, "--ids", ",".join(map(str, chunk)), "-o", traced
            )
            rows.append(load_file(traced)["logits"][SCORED].double().log_softmax(-1))
        lines.append(f"| gloam, {precision} | {(expected.exp() * (expected - torch.cat(rows))).sum(-1).mean():.2g} |")
    for kind in GGUF_TYPES.values():
        [mean] = re.findall(r"Mean +KLD: +([\d.]+)", peer(kind, "--kl-divergence"))
        lines.append(f"| ik_llama.cpp, {kind} | {float(mean):.2g} |")
    return "\n".join(lines)
