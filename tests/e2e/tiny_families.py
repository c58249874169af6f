"""Tiny random GLM-4, GLM-4.5 and Qwen3, from their published configs."""

import re

import torch

from reference import published
from reference.checkpoints import random_tensor
from tiny_glm5 import SIZES, new_reference

SMALL = {key: SIZES[key] for key in ("vocab_size", "eos_token_id", "pad_token_id", "hidden_size", "intermediate_size")}
SMALL |= {"num_hidden_layers": 3, "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 32}
EXPERTS = {"moe_intermediate_size": 160, "num_experts_per_tok": 3}
YARN = {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}}
AIR = published.GLM_45_AIR | SMALL | EXPERTS | {"n_routed_experts": 10}
CONFIGS = {
    "glm-4-9b": published.GLM_4_9B | SMALL,
    "glm-z1-32b": published.GLM_4_9B | SMALL | YARN | {"attention_bias": False},
    "glm-4.5-air": AIR,
    "glm-4.7": AIR | {"use_qk_norm": True, "routed_scaling_factor": 2.5, "first_k_dense_replace": 2},
    "qwen3": published.QWEN3_06B | SMALL | {"bos_token_id": 1},
    "qwen3-moe": published.QWEN3_30B | SMALL | EXPERTS | YARN | {"bos_token_id": 1, "num_experts": 10},
}


def published_shapes(config):
    """Those of transformers' model, with each expert apart, and then those of any MTP layer."""
    drafts, hidden = config.get("num_nextn_predict_layers", 0), config["hidden_size"]
    with torch.device("meta"):
        state = new_reference(config | {"num_hidden_layers": config["num_hidden_layers"] + drafts}).state_dict()
    shapes = {}
    for name, tensor in state.items():
        if fused := re.fullmatch(r"(.*experts)\.(gate_up|down)_proj", name):
            parts = fused[2].split("_")
            shape = (tensor.shape[1] // len(parts), tensor.shape[2])
            shapes |= {
                f"{fused[1]}.{index}.{part}_proj.weight": shape for index in range(len(tensor)) for part in parts
            }
        else:
            shapes[name] = tuple(tensor.shape)
    own = {"enorm": (hidden,), "hnorm": (hidden,), "shared_head.norm": (hidden,), "eh_proj": (hidden, 2 * hidden)}
    return shapes | {f"model.layers.{config['num_hidden_layers']}.{name}.weight": own[name] for name in own if drafts}


def random_tensors(config):
    torch.manual_seed(0)
    tensors = {name: random_tensor(name, shape) for name, shape in published_shapes(config).items()}
    if config["tie_word_embeddings"]:  # Qwen3-0.6B stores both.
        tensors["model.embed_tokens.weight"] = tensors["lm_head.weight"].clone()
    return tensors
