"""GLM-5's tensors, and the containers that they come in, written from the formats' descriptions."""

import json
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reference.checkpoints import Config, Tensors

Shapes = dict[str, tuple[int, ...]]


def is_full(config: Config, layer: int) -> bool:
    if "index_topk" not in config or layer == config["num_hidden_layers"]:
        return "index_topk" in config
    if "indexer_types" in config:
        return bool(config["indexer_types"][layer] == "full")
    return bool(max(layer - config["index_skip_topk_offset"] + 1, 0) % config["index_topk_freq"] == 0)


def layer_shapes(config: Config, layer: int) -> Shapes:
    hidden, heads, rank, latent = (
        config[k] for k in ("hidden_size", "num_attention_heads", "q_lora_rank", "kv_lora_rank")
    )
    plain, rotated, value = (config[k] for k in ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"))

    def feed_forward(prefix: str, size: int) -> Shapes:
        return {
            f"{prefix}.gate_proj": (size, hidden),
            f"{prefix}.up_proj": (size, hidden),
            f"{prefix}.down_proj": (hidden, size),
        }

    modules: Shapes = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        "self_attn.q_a_proj": (rank, hidden),
        "self_attn.q_a_layernorm": (rank,),
        "self_attn.q_b_proj": (heads * (plain + rotated), rank),
        "self_attn.kv_a_proj_with_mqa": (latent + rotated, hidden),
        "self_attn.kv_a_layernorm": (latent,),
        "self_attn.kv_b_proj": (heads * (plain + value), latent),
        "self_attn.o_proj": (hidden, heads * value),
    }
    others: Shapes = {}
    if is_full(config, layer):
        size, count = config["index_head_dim"], config["index_n_heads"]
        indexer = {
            "wq_b": (count * size, rank),
            "wk": (size, hidden),
            "k_norm": (size,),
            "weights_proj": (count, hidden),
        }
        modules |= {f"self_attn.indexer.{name}": shape for name, shape in indexer.items()}
        others["self_attn.indexer.k_norm.bias"] = (size,)
    if layer < config["first_k_dense_replace"]:
        modules |= feed_forward("mlp", config["intermediate_size"])
    else:
        modules["mlp.gate"] = (config["n_routed_experts"], hidden)
        others["mlp.gate.e_score_correction_bias"] = (config["n_routed_experts"],)
        for expert in ["shared_experts", *(f"experts.{index}" for index in range(config["n_routed_experts"]))]:
            modules |= feed_forward(f"mlp.{expert}", config["moe_intermediate_size"])
    if layer == config["num_hidden_layers"]:
        modules |= {
            "eh_proj": (hidden, 2 * hidden),
            "enorm": (hidden,),
            "hnorm": (hidden,),
            "shared_head.norm": (hidden,),
        }
    return {f"{name}.weight": shape for name, shape in modules.items()} | others


def tensor_shapes(config: Config) -> Shapes:
    table = (config["vocab_size"], config["hidden_size"])
    shapes: Shapes = {"model.embed_tokens.weight": table, "lm_head.weight": table, "model.norm.weight": table[1:]}
    for layer in range(config["num_hidden_layers"] + config["num_nextn_predict_layers"]):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in layer_shapes(config, layer).items()}
    return shapes


def as_fp8(tensors: Tensors) -> tuple[Tensors, Tensors]:
    """What the FP8 release stores, and the values that it stands for."""
    stored, values = {}, {}
    for name, tensor in tensors.items():
        if tensor.ndim == 1 or any(
            part in name for part in ("embed_tokens", "lm_head", "mlp.gate.", "weights_proj", "eh_proj")
        ):
            stored[name] = tensor if "correction_bias" in name else tensor.bfloat16()
            values[name] = stored[name].float()
            continue
        scales = torch.nn.functional.max_pool2d(tensor.abs()[None], 128, ceil_mode=True)[0] / 448
        spread = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[: tensor.shape[0], : tensor.shape[1]]
        stored |= {name: (tensor / spread).to(torch.float8_e4m3fn), f"{name}_scale_inv": scales}
        values[name] = stored[name].float() * spread
    return stored, values


def colibri_bits(config: Config, name: str, shape: tuple[int, ...]) -> int:
    if len(shape) == 1 or name.endswith("mlp.gate.weight"):
        return 32
    finer = ("embed_tokens", "lm_head", ".indexer.", f"layers.{config['num_hidden_layers']}.")
    return 8 if any(part in name for part in finer) else 4


def as_colibri(config: Config, tensors: Tensors, group: int | None = 64) -> tuple[Tensors, Tensors]:
    """What a container stores, and the values that it stands for. Without a group, int4 has one scale a row."""
    stored, values = {}, {}
    for name, tensor in tensors.items():
        bits = colibri_bits(config, name, tensor.shape)
        if bits == 32:
            stored[name] = values[name] = tensor
            continue
        columns = tensor.shape[1]
        size = group if bits == 4 and group else columns
        groups = torch.nn.functional.pad(tensor, (0, -columns % size)).unflatten(1, (-1, size))
        scales = (groups.abs().amax(2, keepdim=True) / (2 ** (bits - 1) - 1)).clamp(min=1e-8)
        codes = (groups / scales).round()
        values[name] = (codes * scales).flatten(1)[:, :columns]
        codes = codes.flatten(1)[:, :columns]
        packed = (
            codes.to(torch.int8).view(torch.uint8)
            if bits == 8
            else (codes[:, 0::2] + 8 + 16 * (codes[:, 1::2] + 8)).byte()
        )
        stored |= {name: packed.flatten(), f"{name}.qs": scales.flatten()}
    return stored, values


def write_streamed(path: Path, entries: dict[str, tuple[str, tuple[int, ...], Callable[[], Any]]]) -> None:
    """A safetensors file of F32 and U8 tensors, each made when its turn comes."""
    header, end = {}, 0
    for name, (kind, shape, _) in entries.items():
        start, end = end, end + int(np.prod(shape)) * (4 if kind == "F32" else 1)
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for _, _, make in entries.values():
            file.write(make())


def save_random_container(folder: Path, config: Config) -> Path:
    """A group-64 container of any size, whose routers spread tokens evenly. A finished one is left alone."""
    if (folder / "config.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    size = 2 * max(int(np.prod(shape)) for name, shape in tensor_shapes(config).items() if ".layers." in name)
    # The lowest nibble is left out: codes whose mean is not zero would add one direction to every token's state.
    noise = random.integers(1, 16, size, np.uint8) * np.uint8(16) + random.integers(1, 16, size, np.uint8)

    def entries(
        name: str, shape: tuple[int, ...]
    ) -> Iterator[tuple[str, tuple[str, tuple[int, ...], Callable[[], Any]]]]:
        bits = colibri_bits(config, name, shape)
        if bits == 32:
            mean, spread = (
                (7, 0.002) if "correction" in name else (1, 0.1) if len(shape) == 1 else (0, shape[1] ** -0.5)
            )
            yield name, ("F32", shape, lambda: random.normal(mean, spread, shape).astype(np.float32))
            return
        size, scales = shape[0] * shape[1] * bits // 8, shape[0] * (shape[1] // 64 if bits == 4 else 1)
        # The embedding outweighs what the layers add, so that each token's routes are its own.
        step = (4 if "embed" in name else shape[1] ** -0.5) / (4.3 if bits == 4 else 74)
        yield f"{name}.qs", ("F32", (scales,), lambda: np.full(scales, step, np.float32))
        if bits == 8:
            yield name, ("U8", (size,), lambda: random.integers(-127, 128, size, np.int8))
        else:
            yield name, ("U8", (size,), lambda: noise[random.integers(len(noise) - size) :][:size])

    listed = [entry for name, shape in sorted(tensor_shapes(config).items()) for entry in entries(name, shape)]
    write_streamed(folder / "out-00000.safetensors", dict(sorted(listed, key=lambda entry: entry[1][0])))
    (folder / "config.json").write_text(json.dumps(config))
    return folder
