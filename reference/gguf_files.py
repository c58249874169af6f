"""GGUF files as llama.cpp's converter lays them out, written and dequantized by its own Python package."""

import json
import re
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch

from reference.checkpoints import Config, Tensors

Type = gguf.GGMLQuantizationType
# What llama.cpp's quantizer takes for rows that are not whole blocks of 256.
FALLBACKS = {Type.Q4_K: Type.Q5_0, Type.Q5_K: Type.Q5_1, Type.Q6_K: Type.Q8_0}
FALLBACKS |= {kind: Type.IQ4_NL for kind in Type if re.match("IQ|Q[23]_K", kind.name)}
GLM_NAMES = {
    "self_attn.indexer.wq_b": "indexer.attn_q_b",
    "self_attn.indexer.wk": "indexer.attn_k",
    "self_attn.indexer.k_norm": "indexer.k_norm",
    "self_attn.indexer.weights_proj": "indexer.proj",
    "self_attn.k_b_proj": "attn_k_b",
    "self_attn.v_b_proj": "attn_v_b",
    "eh_proj": "nextn.eh_proj",
    "enorm": "nextn.enorm",
    "hnorm": "nextn.hnorm",
    "shared_head.norm": "nextn.shared_head_norm",
}


def needs_random_blocks(kind: Type) -> bool:
    """The package cannot make these types from values."""
    return kind.name.endswith("_K") or kind.name.startswith("IQ")


def set_scales(blocks: Any, kind: Type, scale: float) -> None:
    # The scale of the minimums is such that the weights' mean is about 0.
    middle = {Type.Q2_K: 1.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5}.get(kind)
    halves = np.array([scale, scale * middle] if middle else [scale], np.float16)
    if kind == Type.IQ1_M:
        nibbles = halves.view(np.uint16) >> np.arange(0, 16, 4) & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles.astype(np.uint8) << 4
    elif kind in (Type.Q2_K, Type.Q3_K, Type.Q6_K):
        blocks[:, -halves.nbytes :] = halves.view(np.uint8)
    else:
        blocks[:, : halves.nbytes] = halves.view(np.uint8)


def random_blocks(random: np.random.Generator, count: int, kind: Type, spread: float) -> Any:
    """Blocks for `count` weights with that standard deviation."""
    columns, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (count // columns, size), np.uint8)
    set_scales(blocks[:64], kind, 1)
    set_scales(blocks, kind, spread / gguf.dequantize(blocks[:64], kind).std())
    return blocks


def encode(values: Any, kind: Type) -> tuple[Any, Any]:
    """The bytes, and the values that they stand for, which may be random ones with the same spread."""
    if needs_random_blocks(kind):
        random = np.random.default_rng(abs(int(values.sum() * 1e6)))
        data = random_blocks(random, values.size, kind, values.std()).reshape(*values.shape[:-1], -1)
    else:
        data = gguf.quantize(values, kind)
    return data, gguf.dequantize(data, kind)


class GgufFile:
    def __init__(
        self,
        path: Path,
        architecture: str,
        config: Config,
        tokenizer_folder: Path,
        pre: str,
        kind: Type,
        **splitting: Any,
    ) -> None:
        self.writer = writer = gguf.GGUFWriter(path, architecture, **splitting)
        self.path, self.kind = path, kind
        layers = config["num_hidden_layers"] + config.get("num_nextn_predict_layers", 0)
        kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
        self.names = gguf.get_tensor_name_map(kinds["deepseek2" if "q_lora_rank" in config else architecture], layers)
        writer.add_block_count(layers)
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(config.get("rope_theta") or config["rope_parameters"]["rope_theta"])
        self.add_tokenizer(json.loads((tokenizer_folder / "tokenizer.json").read_text()), pre, config["vocab_size"])
        eos = np.atleast_1d(config["eos_token_id"]).tolist()
        if architecture == "glm4moelite":
            writer.add_array("tokenizer.ggml.eos_token_ids", eos)
            eos = eos[:1]
        for add, token in zip(
            [writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id], eos, strict=False
        ):
            add(token)

    def add_tokenizer(self, tokenizer: Config, pre: str, size: int) -> None:
        entries = {index: (token, gguf.TokenType.NORMAL) for token, index in tokenizer["model"]["vocab"].items()}
        for token in tokenizer["added_tokens"]:
            entries[token["id"]] = (
                token["content"],
                gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED,
            )
        tokens, types = zip(
            *(entries.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(size)), strict=True
        )
        self.writer.add_tokenizer_model("gpt2")
        self.writer.add_tokenizer_pre(pre)
        self.writer.add_token_list(list(tokens))
        self.writer.add_token_types([int(kind) for kind in types])
        self.writer.add_token_merges(
            [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
        )

    def add(self, name: str, tensor: Any) -> Any:
        """Returns the values that were stored."""
        own = re.fullmatch(r"model\.layers\.(\d+)\.(.*)\.(weight|bias)", name)
        if own and own[2] in GLM_NAMES:
            name = f"blk.{own[1]}.{GLM_NAMES[own[2]]}.{own[3]}"
        else:
            name = self.names.get_name(name.replace("correction_bias", "correction.bias"), (".weight", ".bias")) or name
        kind = Type.F32 if tensor.ndim == 1 or "gate_inp" in name else self.kind
        if tensor.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0]:
            kind = FALLBACKS.get(kind, kind)
        if tensor.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0]:
            kind = Type.F16
        data, values = encode(tensor.contiguous().numpy(), kind)
        self.writer.add_tensor(name, data, raw_dtype=kind)
        return torch.tensor(values)

    def add_experts(self, first: str, tensors: Tensors, count: int) -> Tensors:
        """Stacks one matrix of each expert."""
        names = [first.replace("experts.0.", f"experts.{index}.") for index in range(count)]
        stacked = self.add(first.replace("experts.0.", "experts."), torch.stack([tensors[name] for name in names]))
        return dict(zip(names, stacked, strict=True))

    def close(self) -> Path:
        self.writer.write_header_to_file()
        self.writer.write_kv_data_to_file()
        self.writer.write_tensors_to_file()
        self.writer.close()
        return sorted(self.writer.format_shard_names(self.path))[0]


def save_llama_gguf(
    path: Path, folder: Path, model: Any, kind: Type, pre: str = "llama-bpe", template: str = "", divisors: Any = None
) -> tuple[Path, Tensors]:
    """Returns the file and the values that it stands for."""
    config = model.config.to_dict()
    file = GgufFile(path, config["model_type"], config, folder, pre, kind)
    file.writer.add_head_count_kv(config["num_key_value_heads"])
    file.writer.add_key_length(config["head_dim"])
    if template:
        file.writer.add_chat_template(template)
    if divisors is not None:
        file.add("rope_freqs.weight", divisors)
    values: Tensors = {}
    for name, tensor in model.named_parameters():
        order = torch.arange(len(tensor))
        if config["model_type"] == "llama" and re.search("[qk]_proj", name):
            order = order.view(-1, 2, config["head_dim"] // 2).transpose(1, 2).flatten()
        values[name] = file.add(name, tensor.detach()[order])[order.argsort()]
    return file.close(), values


def save_glm_gguf(
    path: Path, folder: Path, config: Config, tensors: Tensors, kind: Type, *, ollama: bool = False, **splitting: Any
) -> tuple[Path, Tensors]:
    sparse = "index_topk" in config
    architecture = "glm-dsa" if sparse else "glm4moelite" if ollama else "deepseek2"
    file = GgufFile(path, architecture, config, folder, "glm4", kind, **splitting)
    heads, plain, rotated = config["num_attention_heads"], config["qk_nope_head_dim"], config["qk_rope_head_dim"]
    of_head, of_latent = ("", "_mla") if ollama else ("_mla", "")
    settings = {
        "nextn_predict_layers": 1,
        "leading_dense_block_count": config["first_k_dense_replace"],
        "attention.q_lora_rank": config["q_lora_rank"],
        "attention.kv_lora_rank": config["kv_lora_rank"],
        f"attention.key_length{of_latent}": config["kv_lora_rank"] + rotated,
        f"attention.value_length{of_latent}": config["kv_lora_rank"],
        f"attention.key_length{of_head}": plain + rotated,
        f"attention.value_length{of_head}": config["v_head_dim"],
        "rope.dimension_count": rotated,
        "expert_feed_forward_length": config["moe_intermediate_size"],
        "expert_count": config["n_routed_experts"],
        "expert_used_count": config["num_experts_per_tok"],
        "expert_shared_count": 1,
        "expert_gating_func": 2,
    }
    if sparse:
        keys = {"head_count": "index_n_heads", "key_length": "index_head_dim", "top_k": "index_topk"}
        settings |= {f"attention.indexer.{key}": config[ours] for key, ours in keys.items()}
    for key, value in settings.items():
        file.writer.add_uint32(f"{architecture}.{key}", value)
    file.writer.add_expert_weights_scale(config["routed_scaling_factor"])
    file.writer.add_expert_weights_norm(True)
    if "indexer_types" in config:
        file.writer.add_array("glm-dsa.attention.indexer.types", [kind == "full" for kind in config["indexer_types"]])
    values: Tensors = {}
    for name, tensor in tensors.items():
        if ".experts.0." in name:
            values |= file.add_experts(name, tensors, config["n_routed_experts"])
        elif "kv_b_proj" in name:
            by_head = tensor.unflatten(0, (heads, -1))
            keys = file.add(name.replace("kv_b", "k_b"), by_head[:, :plain].mT).mT
            values[name] = torch.cat([keys, file.add(name.replace("kv_b", "v_b"), by_head[:, plain:])], 1).flatten(0, 1)
        elif ".experts." not in name:
            values[name] = file.add(name, tensor)
    return file.close(), values


def save_family_gguf(path: Path, folder: Path, config: Config, tensors: Tensors, kind: Type) -> tuple[Path, Tensors]:
    """For GLM-4, GLM-4.5 and Qwen3, whose rows stay in order."""
    file = GgufFile(path, config["model_type"].replace("_", ""), config, folder, "glm4", kind)
    writer, experts = file.writer, config.get("n_routed_experts") or config.get("num_experts", 0)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    if "partial_rotary_factor" in config:
        writer.add_rope_dimension_count(int(config["head_dim"] * config["partial_rotary_factor"]))
    if yarn := config.get("rope_scaling"):
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(yarn["factor"])
        writer.add_rope_scaling_orig_ctx_len(yarn["original_max_position_embeddings"])
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    if "n_routed_experts" in config:
        writer.add_expert_shared_count(1)
        writer.add_leading_dense_block_count(config["first_k_dense_replace"])
        writer.add_expert_weights_scale(config["routed_scaling_factor"])
        writer.add_expert_weights_norm(True)
        writer.add_nextn_predict_layers(1)
    values: Tensors = {}
    for name, tensor in tensors.items():
        if ".experts.0." in name:
            values |= file.add_experts(name, tensors, experts)
        elif ".experts." not in name:
            values[name] = file.add(name, tensor)
    return file.close(), values
