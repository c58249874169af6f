"""Tables and heads in every precision, and checkpoints that Olive has quantized."""

import copy
import json

import numpy as np
import onnx
import pytest
import torch

from harness import correlation, failure, largest_difference, trace
from packages import CachedDecoder, export
from reference.checkpoints import save_checkpoint
from reference.folders import edit_json, linked_copy
from tiny import EXACT, SOME_IDS, TinyLlama

TABLE, HEAD = "model.embed_tokens.weight", "lm_head.weight"


@pytest.fixture(scope="module", params=["tied", "untied"])
def model(request, tmp_path_factory):
    return TinyLlama(tmp_path_factory.mktemp("llama"), hidden_size=128, tie_word_embeddings=request.param == "tied")


def unpack(packed, bits):
    parts = [(packed.reshape(len(packed), -1) >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return np.stack(parts, axis=-1).reshape(len(packed), -1).astype(np.float32)


def pack(values, bits):
    values = torch.nn.functional.pad(values, (0, -values.shape[1] % (8 // bits))).to(torch.uint8)
    return sum(values[:, index :: 8 // bits] << (bits * index) for index in range(8 // bits))


def stored_weights(package):
    """Each matrix as its operator's definition reads it, with the initializer that it came from."""
    graph = onnx.load(package / "model.onnx").graph
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    views = {node.output[0]: node for node in graph.node if node.op_type in ("Reshape", "Transpose", "Cast")}
    found = []
    for node in graph.node:
        if node.op_type not in ("Gather", "GatherBlockQuantized", "MatMul", "MatMulNBits"):
            continue
        source, transposed = node.input[0 if "Gather" in node.op_type else 1], node.op_type == "MatMul"
        while source in views:
            transposed ^= views[source].op_type == "Transpose"
            source = views[source].input[0]
        values = tensors[source].T if transposed else tensors[source]
        if settings := {attribute.name: attribute.i for attribute in node.attribute}:
            codes, scales = unpack(values, settings["bits"]), tensors[node.input[2]]
            zeros = (
                unpack(tensors[node.input[3]], settings["bits"])
                if node.input[3:]
                else 0 * scales + 2 ** (settings["bits"] - 1)
            )
            groups = np.arange(settings.get("K", codes.shape[1])) // settings["block_size"]
            values = (codes[:, : len(groups)] - zeros[:, groups]) * scales[:, groups]
        found.append((source, node, torch.tensor(values).float()))
    return found


def logits_with(model, weights):
    """transformers, with other values for these weights, and a head of its own."""
    changed = copy.deepcopy(model.model)
    for name, values in weights.items():
        changed.get_submodule(name.removesuffix(".weight")).weight = torch.nn.Parameter(values)
    with torch.no_grad():
        return changed(torch.tensor([SOME_IDS])).logits[0]


@pytest.mark.parametrize("symmetry", [[], ["--asymmetric"]])
@pytest.mark.parametrize("embedding", ["f32", "f16", "int8", "int4"])
@pytest.mark.parametrize("head", ["f32", "int8", "int4"])
def test_every_table_and_head_loads(model, tmp_path, symmetry, embedding, head):
    flags = ["--precision", "int4", "--embedding-precision", embedding, "--head-precision", head, *symmetry]
    table, *middle, last = stored_weights(export(model.folder, tmp_path, *flags))
    weights = {TABLE: table[2], **{name.removesuffix("_codes"): values for name, _, values in middle}, HEAD: last[2]}
    for name, values in weights.items():
        assert correlation(values, model.model.state_dict()[name]) > 0.99, name
    logits = CachedDecoder(tmp_path / "model.onnx").extend(input_ids=[SOME_IDS])
    assert correlation(logits, logits_with(model, weights)) > 0.999

    safe = model.model.config.tie_word_embeddings and embedding == head and (head == "f32" or not symmetry)
    assert (table[0] == last[0]) == safe
    bits = {attribute.name: attribute.i for attribute in table[1].attribute}.get("bits")
    assert bits == {"int8": 8, "int4": 4}.get(embedding)


def olive_checkpoint(model, folder, *, bits, group, symmetric, table_bits, spelling):
    """Rounds to nearest, as Olive does. Returns the folder and the values that its codes stand for."""
    tensors, values = {}, {}
    tied = model.model.config.tie_word_embeddings
    for name, weight in model.model.state_dict().items():
        width = table_bits if name in (TABLE, HEAD) else bits
        if tied and name == HEAD:
            values[HEAD] = values.get(TABLE, weight)
        elif weight.ndim == 1 or not width:
            tensors[name] = weight
        else:
            groups = weight.unflatten(1, (-1, group if group > 0 else weight.shape[1]))
            high = groups.abs().amax(2, keepdim=True) if symmetric else groups.amax(2, keepdim=True).clamp(min=0)
            low = -high if symmetric else groups.amin(2, keepdim=True).clamp(max=0)
            scales = (high - low) / (2**width - 1)
            zeros = torch.full_like(scales, 2 ** (width - 1)) if symmetric else (-low / scales).round()
            codes = (groups / scales + zeros).round().clamp(0, 2**width - 1)
            values[name] = ((codes - zeros) * scales).flatten(1)
            stem = name.removesuffix("weight") + spelling
            tensors |= {stem + "qweight": pack(codes.flatten(1), width), stem + "scales": scales[..., 0]}
            tensors |= {} if symmetric else {stem + "qzeros": pack(zeros[..., 0], width)}
    settings = {
        "quant_method": "olive",
        "bits": bits,
        "group_size": group,
        "symmetric": symmetric,
        "tie_word_embeddings": tied,
    }
    config = json.loads((model.folder / "config.json").read_text())
    return save_checkpoint(
        folder, {**config, "tie_word_embeddings": False, "quantization_config": settings}, tensors
    ), values


@pytest.mark.parametrize(
    "settings",
    [
        {"bits": 4, "group": 32, "symmetric": True, "table_bits": 8, "spelling": "weight_"},
        {"bits": 4, "group": 32, "symmetric": False, "table_bits": 4, "spelling": ""},
        {"bits": 8, "group": -1, "symmetric": False, "table_bits": 8, "spelling": "weight_"},
        {"bits": 2, "group": 16, "symmetric": True, "table_bits": None, "spelling": ""},
    ],
)
def test_olive_weights_keep_their_codes(model, tmp_path, settings):
    folder, values = olive_checkpoint(model, tmp_path / "olive", **settings)
    expected = logits_with(model, values)
    assert largest_difference(trace(folder, SOME_IDS)["logits"], expected) < EXACT
    # Quantizing these weights again to int4 would fall well short.
    assert correlation(trace(folder, SOME_IDS, precision="int4")["logits"], expected) > 0.999

    flags = ["--precision", "f32", "--embedding-precision", "f32" if settings["table_bits"] else "int8"]
    table, *middle, last = stored_weights(export(folder, tmp_path / "package", *flags))
    assert table[1].op_type == "GatherBlockQuantized"
    for name, node, stored in [*middle, *([table, last] if settings["table_bits"] else [])]:
        assert node.op_type != "MatMul"
        assert torch.equal(stored, values[name.split("_codes")[0]])
    logits = CachedDecoder(tmp_path / "package/model.onnx").extend(input_ids=[SOME_IDS])[0]
    if settings["table_bits"]:
        assert largest_difference(logits, expected.numpy()) < EXACT
    assert correlation(logits, expected) > 0.999


@pytest.mark.parametrize("method", ["gptq", "awq", "bitsandbytes"])
def test_other_methods_are_refused_by_name(llama, tmp_path, method):
    edit_json(
        linked_copy(llama.folder, tmp_path / "model") / "config.json", quantization_config={"quant_method": method}
    )
    assert method in failure("export", tmp_path / "model", "-o", tmp_path / "package")
    assert method in failure("info", tmp_path / "model")
