"""Full-size model files, from a listing of the published ones. Their tensors are holes, or else random.

A listing is a table with a header row. That of a GGUF header has the columns key, type and value. That of tensors has
name, type, shape, layers and experts, where {L} and {E} in a name run over the last two.
"""

import json
import math
import os
import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from tokenizers import pre_tokenizers

from reference.checkpoints import Config
from reference.gguf_files import needs_random_blocks, random_blocks
from reference.speech import read_table

Value = gguf.GGUFValueType
VALUE_TYPES = {"str": Value.STRING, "u16": Value.UINT16, "u32": Value.UINT32, "i32": Value.INT32}
VALUE_TYPES |= {"f32": Value.FLOAT32, "bool": Value.BOOL}
Header = dict[str, tuple[Any, Any]]  # Each key's value and type.


class Listed(NamedTuple):
    kind: str
    shape: tuple[int, ...]  # Outermost first.


def numbers_in(ranges: str) -> list[int]:
    """Such as "0-2,6". A dash alone means that the name has no such number."""
    ends = [[int(end) for end in part.split("-")] for part in ranges.split(",")] if ranges != "-" else [[0]]
    return [number for part in ends for number in range(part[0], part[-1] + 1)]


def read_tensor_listing(path: Path, layers: int = 1000) -> dict[str, Listed]:
    return {
        row["name"].format(L=layer, E=expert): Listed(row["type"], tuple(map(int, row["shape"].split("x"))))
        for row in read_table(path)
        for layer in numbers_in(row["layers"])
        for expert in numbers_in(row["experts"])
        if layer < layers
    }


def read_header_listing(path: Path) -> Header:
    """Without the values that the listing leaves out, and without the keys that say how one file was split."""
    return {
        row["key"]: (
            row["value"] if row["type"] == "str" else json.loads(row["value"]),
            VALUE_TYPES.get(row["type"], Value.ARRAY),
        )
        for row in read_table(path)
        if row["value"] != "..." and not row["key"].startswith("split.")
    }


def stand_in_tokenizer(added: dict[int, str], size: int) -> Header:
    """Made-up words, around the control tokens that are given by id."""
    tokens = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens += [added.get(index, f"Ġw{index}") for index in range(len(tokens), size)]
    kinds = [gguf.TokenType.CONTROL if index in added else gguf.TokenType.NORMAL for index in range(size)]
    return {
        "tokenizer.ggml.model": ("gpt2", Value.STRING),
        "tokenizer.ggml.tokens": (tokens, Value.ARRAY),
        "tokenizer.ggml.token_type": ([int(kind) for kind in kinds], Value.ARRAY),
    }


def save_sparse_safetensors(folder: Path, config: Config, tensors: dict[str, Listed], shards: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    names, places = list(tensors), {}
    for shard in range(shards):
        path, header, end = folder / f"model-{shard + 1:05}-of-{shards:05}.safetensors", {}, 0
        for name in names[shard::shards]:
            kind, shape = tensors[name]
            start, end = end, end + math.prod(shape) * {"F32": 4, "BF16": 2, "F8_E4M3": 1}[kind]
            header[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
            places[name] = path.name
        text = json.dumps(header).encode()
        path.write_bytes(struct.pack("<Q", len(text)) + text)
        os.truncate(path, 8 + len(text) + end)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def random_bytes(name: str, listed: Listed) -> Any:
    random, count = np.random.default_rng(zlib.crc32(name.encode())), math.prod(listed.shape)
    spread = listed.shape[-1] ** -0.5
    if listed.kind == "F32":
        return random.normal("norm" in name, 0 if "exp_probs_b" in name else spread, count).astype(np.float32)
    if needs_random_blocks(gguf.GGMLQuantizationType[listed.kind]):
        return random_blocks(random, count, gguf.GGMLQuantizationType[listed.kind], spread)
    return gguf.quantize(
        random.normal(0, spread, listed.shape).astype(np.float32), gguf.GGMLQuantizationType[listed.kind]
    )


def save_listed_gguf(
    path: Path, header: Header, tensors: dict[str, Listed], *, random: bool = False, **splitting: Any
) -> Path:
    """Returns the first part."""
    writer = gguf.GGUFWriter(path, header["general.architecture"][0], **splitting)
    for key, (value, kind) in header.items():
        if key != "general.architecture":
            writer.add_key_value(key, value, kind)
    for name, (kind, shape) in tensors.items():
        block, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
        writer.add_tensor_info(
            name, shape, np.dtype(np.float32), math.prod(shape) // block * block_bytes, gguf.GGMLQuantizationType[kind]
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for file, part in zip(writer.fout or [], writer.tensors, strict=True):
        end = file.tell()
        for name, info in part.items():
            start = writer.ggml_pad(end, writer.data_alignment)
            end = start + info.nbytes
            if random:
                file.seek(start)
                file.write(random_bytes(name, tensors[name]).data)
        file.truncate(end)
    writer.close()
    return Path(writer.format_shard_names(path)[0])
