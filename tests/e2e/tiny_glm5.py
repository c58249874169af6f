"""A tiny random GLM-5 or GLM-4.7-Flash, in each container, with transformers as its reference."""

import copy
import json
import re

import torch
import transformers
from safetensors.torch import save_file

from reference.checkpoints import random_tensor, save_glm_tokenizer
from reference.glm5 import tensor_shapes
from reference.published import GLM_47_FLASH, GLM_52

VOCABULARY = 416
TOKENS = 403  # The rest of the head is padding.
TAGS = [
    f"<{end}{name}>" for name in ("think", "tool_call", "tool_response", "arg_key", "arg_value") for end in ("", "/")
]
ROLES = ["<|endoftext|>", "[gMASK]", "<sop>", "<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"]
ID = {token: TOKENS - len(ROLES + TAGS) + index for index, token in enumerate(ROLES + TAGS)}

SIZES = {
    "vocab_size": VOCABULARY,
    "eos_token_id": [ID["<|endoftext|>"], ID["<|user|>"], ID["<|observation|>"]],
    "pad_token_id": ID["<|endoftext|>"],
    "hidden_size": 256,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "q_lora_rank": 64,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 64,
    "first_k_dense_replace": 1,
    "intermediate_size": 256,
    "moe_intermediate_size": 256,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
}
# The indexers are FULL, SHARED, FULL, SHARED.
TINY = GLM_52 | SIZES | {"index_head_dim": 32, "index_topk": 24, "index_topk_freq": 2, "index_skip_topk_offset": 1}
AWKWARD = {"hidden_size": 70, "q_lora_rank": 22, "kv_lora_rank": 18, "qk_nope_head_dim": 10, "qk_rope_head_dim": 6}
AWKWARD |= {"v_head_dim": 14, "index_head_dim": 10, "intermediate_size": 50, "moe_intermediate_size": 34}


def flash_config():
    return GLM_47_FLASH | SIZES


def random_tensors(config):
    torch.manual_seed(0)
    tensors = {name: random_tensor(name, shape) for name, shape in tensor_shapes(config).items()}
    return {name: 7 + tensor / 4 if "correction_bias" in name else tensor for name, tensor in tensors.items()}


def save(folder, config, tensors, *, shards=1, container=False):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    files = [f"{'out' if container else 'model'}-{index:05}.safetensors" for index in range(shards)]
    # Dealt out in turn, so that an expert's matrices and their scales lie in different files.
    places = {name: files[index % shards] for index, name in enumerate(tensors)}
    for file in files:
        save_file({name: tensors[name].contiguous() for name in tensors if places[name] == file}, folder / file)
    if not container:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    save_glm_tokenizer(folder, TOKENS, ROLES, TAGS)
    return folder


def new_reference(config):
    derived = ("model_type", "head_dim", "qk_head_dim") if "q_lora_rank" in config else ("model_type",)
    settings = copy.deepcopy({key: value for key, value in config.items() if key not in derived})
    settings |= {"experts_implementation": "eager", "dtype": "float32", "torch_dtype": None}
    return transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(config["model_type"], **settings)
    )


def reference_model(config, tensors):
    model, state = new_reference(config), {}
    for name, own in model.state_dict().items():
        if fused := re.fullmatch(r"(.*experts)\.(gate_up|down)_proj", name):
            parts = [
                [f"{fused[1]}.{index}.{part}_proj.weight" for part in fused[2].split("_")] for index in range(len(own))
            ]
            state[name] = torch.stack([torch.cat([tensors[part] for part in expert]) for expert in parts])
        else:
            state[name] = tensors[name]
    model.load_state_dict(state)
    for name, module in model.named_modules():
        if name.endswith(
            "_a_layernorm"
        ):  # transformers leaves these at 1e-6, where the serving engines take the config's.
            module.variance_epsilon = 1e-5
    return model.eval().requires_grad_(False)


def reference_logits(config, tensors, ids):
    return reference_model(config, tensors)(torch.tensor([ids])).logits[0]
