"""GLM-TTS with random weights, in the published files. Each tensor is seeded by its name."""

import base64
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper, save_model
from safetensors.torch import save_file

from reference.checkpoints import Config, Tensors
from reference.published import TTS_FLOW, TTS_LLAMA, TTS_PREPROCESSOR, TTS_TOKENIZER

CODES = 32768
TOKENIZER = "vq32k-phoneme-tokenizer"
PHONEMES = ("H", "X", "ANG2", "ING2")


@dataclass(frozen=True)
class Sizes:
    """The defaults are the published ones."""

    text_tokens: int = 59246
    first_code: int = 61498
    vocabulary: int = 98304
    llama_width: int = 2048
    llama_layers: int = 28
    llama_heads: int = 16
    shard_bytes: int = 5_000_000_000
    encoder_width: int = 1280
    encoder_layers: int = 16
    flow_width: int = 768
    flow_layers: int = 18
    code_width: int = 512
    code_table: int = 100000
    vocoder_width: int = 512

    @property
    def end_audio(self) -> int:
        return self.text_tokens + 7

    @property
    def begin_audio(self) -> int:
        return self.text_tokens + 14


FULL = Sizes()
TINY = Sizes(400, 430, 33280, 128, 2, 4, 17_500_000, 128, 2, 128, 2, 64, CODES, 64)


def normal(name: str, *shape: int) -> Any:
    """RandomState's stream is frozen, unlike those of the later generators."""
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype(np.float32))


class Layers:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.tensors: Tensors = {}

    def add(self, name: str, *shape: int, mean: float = 0, spread: float = 0.2) -> Any:
        tensor = self.tensors[self.prefix + name] = normal(self.prefix + name, *shape).mul_(spread).add_(mean)
        return tensor

    def linear(self, name: str, *shape: int, bias: bool = True, gain: float = 1) -> None:
        self.add(f"{name}.weight", *shape, spread=gain * float(np.prod(shape[1:])) ** -0.5)
        if bias:
            self.add(f"{name}.bias", shape[0])

    def norm(self, name: str, size: int, *, bias: bool = True) -> None:
        self.add(f"{name}.weight", size, mean=1)[5::61] *= 3  # Outlier channels, as trained norms have.
        if bias:
            self.add(f"{name}.bias", size)

    def normed_conv(self, name: str, *shape: int, outputs: int = 0, length: float = 1) -> None:
        self.add(f"{name}.bias", outputs or shape[0], spread=0.05)
        self.add(f"{name}.parametrizations.weight.original0", shape[0], 1, 1, mean=length, spread=length / 5)
        self.add(f"{name}.parametrizations.weight.original1", *shape)


def llama_config(sizes: Sizes) -> Config:
    return TTS_LLAMA | {
        "vocab_size": sizes.vocabulary,
        "hidden_size": sizes.llama_width,
        "intermediate_size": 3 * sizes.llama_width,
        "num_hidden_layers": sizes.llama_layers,
        "num_attention_heads": sizes.llama_heads,
        "num_key_value_heads": sizes.llama_heads // 4,
        "head_dim": sizes.llama_width // sizes.llama_heads,
    }


def llama_tensors(sizes: Sizes) -> Tensors:
    layers, width = Layers("model."), sizes.llama_width
    # A longer row makes end-of-audio likely enough to be drawn.
    layers.add("embed_tokens.weight", sizes.vocabulary, width, spread=3 * width**-0.5)[sizes.end_audio] *= 3
    for index in range(sizes.llama_layers):
        for name, outputs in (("q", width), ("k", width // 4), ("v", width // 4), ("o", width)):
            layers.linear(f"layers.{index}.self_attn.{name}_proj", outputs, width, bias=False)
        for name, shape in (("gate", (3 * width, width)), ("up", (3 * width, width)), ("down", (width, 3 * width))):
            layers.linear(f"layers.{index}.mlp.{name}_proj", *shape, bias=False)
        for name in ("input_layernorm", "post_attention_layernorm"):
            layers.norm(f"layers.{index}.{name}", width, bias=False)
    layers.norm("norm", width, bias=False)
    return layers.tensors


def encoder_config(sizes: Sizes) -> Config:
    """It states twice as many layers as run."""
    return TTS_TOKENIZER | {
        "d_model": sizes.encoder_width,
        "encoder_ffn_dim": 4 * sizes.encoder_width,
        "encoder_attention_heads": sizes.encoder_width // 64,
        "encoder_layers": 2 * sizes.encoder_layers,
        "pooling_position": sizes.encoder_layers,
        "quantize_position": sizes.encoder_layers,
    }


def encoder_tensors(sizes: Sizes) -> Tensors:
    layers, width = Layers("model.encoder."), sizes.encoder_width
    layers.linear("conv1", width, 128, 3)
    layers.linear("conv2", width, width, 3)
    for index in range(sizes.encoder_layers):
        for name in ("q", "k", "v", "out"):
            layers.linear(f"layers.{index}.self_attn.{name}_proj", width, width, bias=name != "k")
        layers.linear(f"layers.{index}.fc1", 4 * width, width)
        layers.linear(f"layers.{index}.fc2", width, 4 * width)
        layers.norm(f"layers.{index}.self_attn_layer_norm", width)
        layers.norm(f"layers.{index}.final_layer_norm", width)
    for name, rows in (("embed_positions.weight", 1500), ("embed_positions2.weight", 750), ("codebook.weight", CODES)):
        layers.add(name, rows, width, spread=1)
    layers.add("ema_weight", CODES, width)
    layers.add("ema_count", CODES)
    return layers.tensors


def flow_tensors(sizes: Sizes) -> Tensors:
    layers, width, code = Layers("estimator."), sizes.flow_width, sizes.code_width
    layers.linear("time_embed.time_mlp.0", width, 256)
    layers.linear("time_embed.time_mlp.2", width, width)
    layers.add("text_emb_layer.text_embed.weight", sizes.code_table + 1, code, spread=1)
    for block in (f"text_emb_layer.text_blocks.{index}" for index in range(4)):
        layers.linear(f"{block}.dwconv", code, 1, 7)
        layers.norm(f"{block}.norm", code)
        layers.linear(f"{block}.pwconv1", 2 * code, code)
        layers.add(f"{block}.grn.gamma", 1, 1, 2 * code)
        layers.add(f"{block}.grn.beta", 1, 1, 2 * code)
        layers.linear(f"{block}.pwconv2", code, 2 * code)
    layers.linear("emb_concator.proj", width, 160 + code)
    for index in (0, 2):
        layers.linear(f"emb_concator.conv_pos_embed.conv1d.{index}", width, width // 16, 31)
    layers.tensors["estimator.rotary_embed.inv_freq"] = 1 / 10000 ** (torch.arange(0, 64, 2) / 64)
    for block in (f"transformer_blocks.{index}" for index in range(sizes.flow_layers)):
        layers.linear(f"{block}.attn_norm.linear", 6 * width, width + 192)
        for name in ("to_q", "to_k", "to_v", "to_out.0"):
            layers.linear(f"{block}.attn.{name}", width, width)
        layers.linear(f"{block}.ff.ff.0.0", 2 * width, width)
        layers.linear(f"{block}.ff.ff.2", width, 2 * width)
    layers.linear("norm_out.linear", 2 * width, width + 192)
    layers.linear("proj_out", 80, width)
    return layers.tensors


def vocoder_tensors(sizes: Sizes) -> Tensors:
    layers, width = Layers(), sizes.vocoder_width

    def residual_block(block: str, size: int, taps: int) -> None:
        for part in (f"{kind}.{index}" for kind in (1, 2) for index in range(3)):
            layers.normed_conv(f"{block}.convs{part}", size, size, taps, length=0.5)
            layers.add(f"{block}.activations{part}.alpha", size, mean=1)

    for index in range(5):
        layers.normed_conv(f"f0_predictor.condnet.{2 * index}", width, width if index else 80, 3)
    layers.linear("f0_predictor.classifier", 1, width, gain=100)  # Most frames are then voiced, and some are not.
    layers.linear("m_source.l_linear", 1, 9, gain=3)
    layers.normed_conv("conv_pre", width, 80, 7, length=0.5)
    for stage, (kernel, source_kernel, source_taps) in enumerate(((16, 30, 7), (11, 6, 7), (7, 1, 11))):
        size = width >> (stage + 1)
        layers.normed_conv(f"ups.{stage}", 2 * size, size, kernel, outputs=size)
        layers.linear(f"source_downs.{stage}", size, 18, source_kernel)
        residual_block(f"source_resblocks.{stage}", size, source_taps)
        for index, taps in enumerate((3, 7, 11)):
            residual_block(f"resblocks.{3 * stage + index}", size, taps)
    layers.normed_conv("conv_post", 18, width // 8, 7, length=0.4)
    return layers.tensors


def save_sharded(folder: Path, tensors: Tensors, shard_bytes: int) -> None:
    ends = np.cumsum([tensor.nbytes for tensor in tensors.values()])
    files = {
        name: f"model-0000{1 + (end > shard_bytes)}-of-00002.safetensors"
        for name, end in zip(tensors, ends, strict=True)
    }
    for file in set(files.values()):
        save_file({name: tensors[name] for name in files if files[name] == file}, folder / file, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"metadata": {"total_size": int(ends[-1])}, "weight_map": files})
    )


def text_ranks(sizes: Sizes) -> dict[bytes, int]:
    """Bytes, then pairs of a letter or space and a letter, then fillers."""
    letters = " etaoinshrdl"
    pieces = [bytes([byte]) for byte in range(256)] + [(a + b).encode() for a in letters for b in letters[1:]]
    pieces += [f"<|UNUSED_pad_{rank}|>".encode() for rank in range(len(pieces), sizes.text_tokens)]
    return {piece: rank for rank, piece in enumerate(pieces)}


def save_tokenizer(folder: Path, sizes: Sizes) -> None:
    lines = [f"{base64.b64encode(piece).decode()} {rank}\n" for piece, rank in text_ranks(sizes).items()]
    (folder / "tokenizer.model").write_text("".join(lines))
    names = {sizes.text_tokens: "endoftext", sizes.end_audio: "user", sizes.begin_audio: "begin_of_audio"}
    names |= dict(enumerate(PHONEMES, sizes.begin_audio + 1))
    names |= {sizes.first_code + code: f"audio_{code}" for code in range(CODES)}
    added = {token: {"content": f"<|{name}|>", "special": True} for token, name in names.items()}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))


def save_speaker_network(path: Path) -> None:
    """Not CAM++, but a graph with its ports: [batch, frames, 80] to [batch, 192]."""
    nodes = [
        helper.make_node("MatMul", ["input", "weight"], ["projected"]),
        helper.make_node("Relu", ["projected"], ["active"]),
        helper.make_node("ReduceMean", ["active"], ["output"], axes=[1], keepdims=0),
    ]
    graph = helper.make_graph(
        nodes,
        "speaker",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch_size", "sequence_length", 80])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch_size", 192])],
        [numpy_helper.from_array(normal("speaker", 80, 192).numpy(), "weight")],
    )
    save_model(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7), path)


def save_glm_tts(folder: Path, sizes: Sizes) -> Path:
    """8.8 GB at full size. A folder that already holds it is left alone."""
    if (folder / "campplus.onnx").exists():
        return folder
    for part in ("llm", "speech_tokenizer", "flow", "hift", TOKENIZER):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "llm/config.json").write_text(json.dumps(llama_config(sizes)))
    save_sharded(folder / "llm", llama_tensors(sizes), sizes.shard_bytes)
    (folder / "speech_tokenizer/config.json").write_text(json.dumps(encoder_config(sizes)))
    save_file(encoder_tensors(sizes), folder / "speech_tokenizer/model.safetensors")
    (folder / "speech_tokenizer/preprocessor_config.json").write_text(json.dumps(TTS_PREPROCESSOR))
    settings = "".join(f"    {key}: {value}\n" for key, value in TTS_FLOW.items())
    (folder / "flow/config.yaml").write_text(f"flow: !new:flow.flow.Flow\n{settings}")
    torch.save(flow_tensors(sizes), folder / "flow/flow.pt")
    torch.save(vocoder_tensors(sizes), folder / "hift/hift.pt")
    save_tokenizer(folder / TOKENIZER, sizes)
    save_speaker_network(folder / "campplus.onnx")
    return folder
