"""A model that is wired by hand to act as an agent: it thinks, calls f(n=7), and once it has a result says "w2"."""

import itertools

import torch
import transformers
from tokenizers import Tokenizer

from reference.checkpoints import save_glm_tokenizer
from tiny_glm5 import ID, ROLES, TAGS, TOKENS

CALL = ["<tool_call>", "f", "<arg_key>", "n", "</arg_key>", "<arg_value>", "7", "</arg_value>", "</tool_call>"]
# Each token calls for the next in its row. Where a grammar forbids that, a later row decides.
SCRIPTS = [
    ["<think>", "Ġw1", "</think>", *CALL, "<|observation|>"],
    ["</think>", "Ġw2", "<|user|>"],
    ["</think>", "{", '"', "n"],
    [":", "7", "}", "<|user|>"],
]
HAS_RESULT = TOKENS  # A channel, beside one for each token.


def save_agent(folder):
    folder.mkdir()
    save_glm_tokenizer(folder, TOKENS, ROLES, TAGS)
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    sizes = {
        "hidden_size": 416,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "head_dim": 16,
    }
    config = transformers.LlamaConfig(
        vocab_size=TOKENS, max_position_embeddings=60000, eos_token_id=ID["<|user|>"], **sizes
    )
    model = transformers.LlamaForCausalLM(config).requires_grad_(False)
    for name, tensor in model.named_parameters():
        tensor.fill_("norm" in name)
    model.model.embed_tokens.weight.copy_(torch.eye(TOKENS, 416))
    for rank, script in enumerate(SCRIPTS):
        for token, following in itertools.pairwise(script):
            model.lm_head.weight[ids[following], ids[token]] = 4 - rank
    # With no queries, attention is an even mean, which is above 0 once there has been a result.
    attention = model.model.layers[0].self_attn
    attention.v_proj.weight[0, ID["<|observation|>"]] = 1
    attention.o_proj.weight[HAS_RESULT, 0] = 1000
    model.lm_head.weight[ID["<tool_call>"], HAS_RESULT] = -10
    model.save_pretrained(folder)
    return folder
