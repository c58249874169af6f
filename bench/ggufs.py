"""The GGUF files that people download, at their published widths with random blocks, against ik_llama.cpp."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.contest import Contender, Setting, contest
from reference.listings import Header, Listed, Value, save_listed_gguf, stand_in_tokenizer
from reference.processes import measure

WIDTH = 2048
FLASH_LAYERS, FLASH_TOKENS = 9, 154880
LLAMA_LAYERS, LLAMA_TOKENS = 14, 59264
AIR_LAYERS = 4
DECODED = 64


def header_of(architecture: str, tokens: int, counts: dict[str, int]) -> Header:
    counts = {"embedding_length": WIDTH, "context_length": 8192, "vocab_size": tokens} | counts
    header: Header = {f"{architecture}.{key}": (count, Value.UINT32) for key, count in counts.items()}
    header[f"{architecture}.attention.layer_norm_rms_epsilon"] = (1e-5, Value.FLOAT32)
    header["general.architecture"] = (architecture, Value.STRING)
    header["tokenizer.ggml.pre"] = ("glm4", Value.STRING)
    header["tokenizer.ggml.merges"] = (["Ġ w"], Value.ARRAY)
    header["tokenizer.ggml.eos_token_id"] = (tokens - 1, Value.UINT32)
    return header | stand_in_tokenizer({256: "Ġw", tokens - 1: "<|endoftext|>"}, tokens)


def finer_in(layer: int, layers: int) -> str:
    """Q4_K_M gives Q6_K to some matrices of the first and last eighth of the layers, and of every third between."""
    is_finer = not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2
    return "Q6_K" if is_finer else "Q4_K"


def with_ends(
    layers: list[dict[str, Listed]], tokens: int, width: int = WIDTH, second_norm: str = "ffn_norm"
) -> dict[str, Listed]:
    norm = Listed("F32", (width,))
    tensors = {"token_embd": Listed("Q4_K", (tokens, width)), "output": Listed("Q6_K", (tokens, width))}
    tensors["output_norm"] = norm
    for index, layer in enumerate(layers):
        tensors |= {
            f"blk.{index}.{name}": each for name, each in (layer | {"attn_norm": norm, second_norm: norm}).items()
        }
    return {name if name.endswith(".bias") else f"{name}.weight": each for name, each in tensors.items()}


def feed_forward(
    ending: str, hidden: int, kinds: tuple[str, str], *experts: int, width: int = WIDTH
) -> dict[str, Listed]:
    up = Listed(kinds[0], (*experts, hidden, width))
    down = Listed(kinds[1], (*experts, width, hidden))
    return {f"ffn_gate{ending}": up, f"ffn_up{ending}": up, f"ffn_down{ending}": down}


def save_flash(path: Path, expert_kinds: tuple[str, str] | None = None) -> Path:
    def layer(index: int) -> dict[str, Listed]:
        kinds = ("Q4_K", finer_in(index, FLASH_LAYERS))
        shapes = {"q_a": (768, WIDTH), "q_b": (5120, 768), "kv_a_mqa": (576, WIDTH), "v_b": (20, 256, 512)}
        tensors = {
            f"attn_{name}": Listed("Q4_K", shape) for name, shape in (shapes | {"output": (WIDTH, 5120)}).items()
        }
        tensors["attn_k_b"] = Listed("Q5_0", (20, 512, 192))
        tensors |= {"attn_q_a_norm": Listed("F32", (768,)), "attn_kv_a_norm": Listed("F32", (512,))}
        if index == 0:
            return tensors | feed_forward("", 10240, kinds)
        tensors |= {"ffn_gate_inp": Listed("F32", (64, WIDTH)), "exp_probs_b.bias": Listed("F32", (64,))}
        return tensors | feed_forward("_exps", 1536, expert_kinds or kinds, 64) | feed_forward("_shexp", 1536, kinds)

    attention = {"head_count": 20, "head_count_kv": 1, "q_lora_rank": 768, "kv_lora_rank": 512, "key_length": 576}
    attention |= {"value_length": 512, "key_length_mla": 256, "value_length_mla": 256}
    experts = {"count": 64, "used_count": 4, "shared_count": 1, "feed_forward_length": 1536, "gating_func": 2}
    counts = {"block_count": FLASH_LAYERS, "leading_dense_block_count": 1, "feed_forward_length": 10240}
    counts |= {f"attention.{key}": count for key, count in attention.items()} | {"rope.dimension_count": 64}
    header = header_of("deepseek2", FLASH_TOKENS, counts | {f"expert_{key}": count for key, count in experts.items()})
    header["deepseek2.expert_weights_scale"] = (1.8, Value.FLOAT32)
    header["deepseek2.expert_weights_norm"] = (True, Value.BOOL)
    return save_listed_gguf(path, header, with_ends(list(map(layer, range(FLASH_LAYERS))), FLASH_TOKENS), random=True)


def save_air(path: Path) -> Path:
    """Its down projections are no whole blocks of 256, so they have Q5_0 and Q8_0 in place of Q4_K and Q6_K."""
    width, tokens = 4096, 151552 * AIR_LAYERS // 46 // 256 * 256  # The head keeps its share of a token's work.

    def layer(index: int) -> dict[str, Listed]:
        finer = finer_in(index, AIR_LAYERS)
        network = partial(feed_forward, width=width)
        kinds = ("Q4_K", "Q8_0" if finer == "Q6_K" else "Q5_0")
        tensors = {"attn_output": Listed("Q4_K", (width, 12288))}
        for name, kind, rows in (("q", "Q4_K", 12288), ("k", "Q4_K", 1024), ("v", finer, 1024)):
            tensors |= {f"attn_{name}": Listed(kind, (rows, width)), f"attn_{name}.bias": Listed("F32", (rows,))}
        if index == 0:
            return tensors | network("", 10944, kinds)
        tensors |= {"ffn_gate_inp": Listed("F32", (128, width)), "exp_probs_b.bias": Listed("F32", (128,))}
        return tensors | network("_exps", 1408, kinds, 128) | network("_shexp", 1408, kinds)

    attention = {"head_count": 96, "head_count_kv": 8, "key_length": 128, "value_length": 128}
    experts = {"count": 128, "used_count": 8, "shared_count": 1, "feed_forward_length": 1408, "gating_func": 2}
    counts = {"block_count": AIR_LAYERS, "embedding_length": width, "leading_dense_block_count": 1}
    counts |= {f"attention.{key}": count for key, count in attention.items()}
    counts |= {"feed_forward_length": 10944, "rope.dimension_count": 64}
    header = header_of("glm4moe", tokens, counts | {f"expert_{key}": count for key, count in experts.items()})
    header["glm4moe.expert_weights_scale"] = (1.0, Value.FLOAT32)
    header["glm4moe.expert_weights_norm"] = (True, Value.BOOL)
    tensors = with_ends(list(map(layer, range(AIR_LAYERS))), tokens, width, "post_attention_norm")
    return save_listed_gguf(path, header, tensors, random=True)


def save_llama(path: Path) -> Path:
    def layer(index: int) -> dict[str, Listed]:
        finer, square = finer_in(index, LLAMA_LAYERS), Listed("Q4_K", (WIDTH, WIDTH))
        tensors = {"attn_q": square, "attn_k": Listed("Q4_K", (512, WIDTH)), "attn_v": Listed(finer, (512, WIDTH))}
        return tensors | {"attn_output": square} | feed_forward("", 6144, ("Q4_K", finer))

    counts = {"block_count": LLAMA_LAYERS, "feed_forward_length": 6144, "rope.dimension_count": 128}
    header = header_of("llama", LLAMA_TOKENS, counts | {"attention.head_count": 16, "attention.head_count_kv": 4})
    return save_listed_gguf(path, header, with_ends(list(map(layer, range(LLAMA_LAYERS))), LLAMA_TOKENS), random=True)


# Each race has its tokens, the context before them, and its targets with AVX-512 and with AVX2.
Race = tuple[str, int, int, str, str]


def races(title: str, name: str, save: Callable[[Path], Path], listed: list[Race], setting: Setting) -> str:
    """The peer runs with flash attention, and both with and without its run-time repacking."""
    model = setting.work / f"{name}.gguf"
    if not model.exists():
        save(model.with_suffix(".partial")).rename(model)

    def ours(stage: str, tokens: int, context: int) -> float:
        # The peer reads all its weights as it loads. gloam maps them, and idle ones may have left the page cache.
        if stage == "decode":
            ours("prefill", 512, 0)
        work = ["--stages", stage, f"--{stage}", tokens, "--context", max(context, 1), "--repeats", 1]
        return tokens / setting.bench(model, *work)[f"{stage}_tok_s"]

    def theirs(stage: str, tokens: int, context: int, repacks: bool) -> float:
        work = ["-p", tokens * (stage == "prefill"), "-n", tokens * (stage == "decode" and not context)]
        work += ["-gp", f"{context},{tokens}"] if context else []
        work += ["-r", 1, "-t", setting.threads, "-fa", 1, "-rtr", int(repacks), "-o", "json"]
        run = measure([setting.peer("llama_cpp") / "llama-bench", "-m", model, *work])
        return float(json.loads(run.stdout)[0]["avg_ns"]) / 1e9

    ours("decode", 1, 0)  # Fills the cache of packed weights.
    tables = []
    for stage, tokens, context, target, avx2_target in listed:
        contenders: dict[str, Contender] = {
            "gloam": partial(ours, stage, tokens, context),
            "ik_llama.cpp": partial(theirs, stage, tokens, context, repacks=False),
            "ik_llama.cpp, repacked": partial(theirs, stage, tokens, context, repacks=True),
        }
        work = f"{title}, {stage} {tokens:,}" + (f" after {context:,}" if context else "")
        tables.append(setting.publish(contest(work, contenders, setting.rounds), target, avx2_target))
    return "\n\n".join(tables)


def usual_races(prefill_targets: tuple[str, str], decode_target: str) -> list[Race]:
    return [("prefill", 512, 0, *prefill_targets), ("decode", DECODED, 0, decode_target, decode_target)]


LONG_RACES = [("prefill", 4096, 0, "1.8x", "1.3x"), ("decode", DECODED, 4096, "1.15x", "1.15x")]
FLASH = "GLM-4.7-Flash's widths"
flash = partial(races, f"{FLASH}, Q4_K_M", "flash", save_flash, usual_races(("1.8x", "1.3x"), "1.15x"))
flash_long = partial(races, f"{FLASH}, Q4_K_M", "flash", save_flash, LONG_RACES)
save_small_flash = partial(save_flash, expert_kinds=("IQ2_XS", "IQ3_XXS"))
flash_small = partial(
    races, f"{FLASH}, IQ2_XS and IQ3_XXS", "flash-iq", save_small_flash, usual_races(("1x", "1x"), "1x")
)
dense = partial(races, "GLM-ASR's Llama, Q4_K_M", "dense", save_llama, usual_races(("1.8x", "1.3x"), "1.2x"))
air = partial(races, "GLM-4.5-Air's widths, Q4_K_M", "air", save_air, usual_races(("1.8x", "1.3x"), "1.15x"))
air_long = partial(races, "GLM-4.5-Air's widths, Q4_K_M", "air", save_air, LONG_RACES)
