"""Small valid inputs for each target of tests/fuzz, as the formats' own libraries write them."""

import base64
import io
import json
import zipfile

import gguf
import torch
import yaml
from safetensors.torch import save as safetensors_bytes
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from packages import export
from random_schemas import Schemas
from reference.checkpoints import glm_asr_config, save_glm_tokenizer
from reference.gguf_files import Type, save_glm_gguf, save_llama_gguf
from test_glm_chat import TOOLS
from test_spoken_text import CHINESE, ENGLISH
from test_templates import SNIPPETS
from tiny import DECODER, ENCODER, LLAMA3_ROPE, TinyGlmAsr, TinyLlama
from tiny_glm5 import TINY, flash_config, random_tensors


def safetensors(_folder):
    def codes(*shape):
        return torch.zeros(shape, dtype=torch.uint8)

    for tensors in (
        {"a.weight": torch.ones(4, 64).half(), "b": torch.ones(3), "c": torch.ones(2, 2, 3).bfloat16()},
        {"a.weight": codes(128), "a.weight.qs": torch.ones(4), "n": torch.ones(2).long()},
        {"a.weight": torch.ones(4, 64).to(torch.float8_e4m3fn), "a.weight_scale_inv": torch.ones(1, 1)},
        {"a.qweight": codes(4, 32), "a.scales": torch.ones(4, 2), "a.qzeros": codes(4, 1)},
    ):
        whole = safetensors_bytes(tensors, {"format": "pt"})
        yield whole
        yield whole[8 : 8 + int.from_bytes(whole[:8], "little")]


def gguf_headers(folder):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    llama = TinyLlama(folder / "llama", **sizes, num_hidden_layers=1, vocab_size=262)
    save_glm_tokenizer(llama.folder, 262, ["<|user|>"], ["<think>"])
    glm = TINY | sizes | {"vocab_size": 262, "eos_token_id": [1], "num_hidden_layers": 2}
    glm |= {"moe_intermediate_size": 32, "n_routed_experts": 3}
    for path, _ in (
        save_llama_gguf(folder / "a.gguf", llama.folder, llama.model, Type.Q4_0, divisors=torch.ones(8)),
        save_glm_gguf(folder / "b.gguf", llama.folder, glm, random_tensors(glm), Type.Q8_0),
    ):
        yield path.read_bytes()[: gguf.GGUFReader(path).data_offset]


def pickle(_folder):
    tensors = {"a.weight": torch.ones(64, 4).T, "b": torch.ones(9).half()[2:]}
    for content, protocol in ((torch.nn.Linear(3, 2).state_dict(), 2), ({"model": tensors, "step": 2**40}, 4)):
        torch.save(content, file := io.BytesIO(), pickle_protocol=protocol)
        with zipfile.ZipFile(file) as archive:
            yield archive.read(archive.namelist()[0])


def tokenizer(_folder):
    for step in (pre_tokenizers.Digits(), pre_tokenizers.Split(Regex(r" ?\p{L}+|\s+(?!\S)"), "isolated")):
        trained = Tokenizer(models.BPE())
        trained.normalizer = normalizers.NFC()
        trained.pre_tokenizer = pre_tokenizers.Sequence([step, pre_tokenizers.ByteLevel(add_prefix_space=False)])
        trained.train_from_iterator(["It's one o'clock"], trainers.BpeTrainer(special_tokens=["<|user|>"]))
        trained.add_tokens(["w1"])
        yield trained.to_str()
    ranks = [base64.b64encode(word) + b" %d\n" % rank for rank, word in enumerate([b"cl", b"clo", b"It"], 256)]
    yield b"".join(ranks) + b'\0{"added_tokens_decoder": {"300": {"content": "<|user|>", "special": true}}}'


def config(_folder):
    whisper = {"model_type": "whisper", "vocab_size": 99, "d_model": 32, "num_mel_bins": 80}
    for part in ("encoder", "decoder"):
        whisper |= {f"{part}_layers": 1, f"{part}_ffn_dim": 64, f"{part}_attention_heads": 2}
    llama = {"model_type": "llama", **DECODER, "rope_scaling": LLAMA3_ROPE, "eos_token_id": [1, 2]}
    olive = {"quantization_config": {"quant_method": "olive", "bits": 4, "group_size": 32}}
    few = {"n_routed_experts": 3, "num_hidden_layers": 2}
    glm = (TINY | few | {"indexer_types": ["full", "shared"]}, flash_config() | few, glm_asr_config(ENCODER, DECODER))
    return map(json.dumps, (whisper, llama, llama | olive, llama | {"num_hidden_layers": 2**24}, *glm))


def package(folder):
    """Also leaves a package in the folder, for the metadata to refer to."""
    source = TinyGlmAsr(folder.with_name("source"), text={"num_hidden_layers": 1}, audio={"num_hidden_layers": 1})
    text = (export(source.folder, folder) / "inference_metadata.yaml").read_text()
    genai = {"model": {"context_length": 9, "eos_token_id": [1], "decoder": {"filename": "decoder/model.onnx"}}}
    return [text, json.dumps(yaml.safe_load(text)), json.dumps(genai), "a: &a [1, {b: c}]\nmodel: {x: *a}\n"]


def tool_calls(_folder):
    schema = {"properties": {"a": {"anyOf": [{"$ref": "#/$defs/b"}, {"const": 1}]}}, "$defs": {"b": {"enum": ["7"]}}}
    yield json.dumps([{"name": "f", "parameters": schema}])
    yield json.dumps(TOOLS) + '\0Hm\2 Yes \3weather\5days\6\0073\10\5city\6\7["黄"]\10\4\3time\4'


def chat_template(_folder):
    return [
        *SNIPPETS,
        "{% for m in messages %}{{ m | tojson }}{{ m.content.split('<')[0] + eos_token }}{% endfor %}{{ tools }}",
    ]


def schema(_folder):
    return (json.dumps(Schemas(seed).root()[0]) for seed in range(12))


def normaliser(_folder):
    return [*ENGLISH, *CHINESE, "银行{hang2}，不行(xíng)。\n\n- [a link](x) 🌇\n1. Next"]


SEEDS = {seeds.__name__: seeds for seeds in (safetensors, pickle, tokenizer, config, package, tool_calls, normaliser)}
SEEDS |= {"gguf": gguf_headers, "chat_template": chat_template, "schema": schema}
