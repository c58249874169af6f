"""The makers' own configs, tensor lists and GGUF headers, at full size."""

import json
import math
import re
import resource

import gguf
import pytest

from harness import failure, run
from reference import published
from reference.folders import edit_json
from reference.glm_tts import FULL, encoder_config, llama_config
from reference.listings import (
    Listed,
    Value,
    read_header_listing,
    read_tensor_listing,
    save_listed_gguf,
    save_sparse_safetensors,
    stand_in_tokenizer,
)
from tiny_families import published_shapes
from tiny_glm5 import TAGS

FLASH_HEADERS = ["glm-4.7-flash.unsloth.partial-header", "glm-4.7-flash.ollama.derived-header"]


@pytest.fixture(scope="module")
def files(shared):
    return shared / "glm/published"


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    ("name", "ours", "left_out"),
    [
        ("glm-5.2/config.json", published.GLM_52, ["indexer_types", "mlp_layer_types"]),
        ("glm-4.7-flash/config.json", published.GLM_47_FLASH, []),
        ("glm-4-9b-0414/config.json", published.GLM_4_9B, []),
        ("glm-4.5-air/config.json", published.GLM_45_AIR, []),
        ("qwen3-0.6b/config.json", published.QWEN3_06B, []),
        ("qwen3-30b-a3b/config.json", published.QWEN3_30B, []),
        ("glm-tts/llm/config.json", llama_config(FULL), []),
        ("glm-tts/speech_tokenizer/config.json", encoder_config(FULL), ["_name_or_path"]),
        ("glm-tts/speech_tokenizer/preprocessor_config.json", published.TTS_PREPROCESSOR, []),
    ],
)
def test_fixtures_start_from_the_published_settings(files, name, ours, left_out):
    assert ours == {key: value for key, value in read_json(files / name).items() if key not in left_out}


def test_the_flow_settings_are_the_published_ones(files, glm_tts):
    assert (glm_tts / "flow/config.yaml").read_text().strip() == (files / "glm-tts/flow/config.yaml").read_text()


def assert_holds(described, tensors):
    elements = sum(math.prod(listed.shape) for listed in tensors.values())
    assert f"{elements:,} elements" in described.stdout
    assert "no indexer" not in described.stderr


@pytest.mark.parametrize(
    ("model", "shards"), [("glm-5.2", 282), ("glm-4.7-flash", 48), ("glm-4.5-air", 47), ("qwen3-0.6b", 1)]
)
def test_a_full_size_checkpoint(files, tmp_path, model, shards):
    tensors = read_tensor_listing(files / model / "tensors.tsv")
    save_sparse_safetensors(tmp_path, read_json(files / model / "config.json"), tensors, shards)
    described = run("info", tmp_path, within=["prlimit", "--nofile=256"])
    assert_holds(described, tensors)
    assert bool(re.search("drafting +yes", described.stdout)) == model.startswith("glm")


@pytest.mark.parametrize("model", ["glm-4-9b-0414", "glm-4-32b-0414", "glm-4.5", "qwen3-30b-a3b"])
def test_a_full_size_checkpoint_as_transformers_lays_it_out(files, tmp_path, model):
    config = read_json(files / model / "config.json")
    tensors = {name: Listed("BF16", shape) for name, shape in published_shapes(config).items()}
    assert_holds(run("info", save_sparse_safetensors(tmp_path, config, tensors, 4)), tensors)


@pytest.mark.parametrize("model", ["glm-4.5-air", "glm-4.7", "glm-z1-32b"])
def test_the_rest_of_the_family_as_full_size_ggufs(files, tmp_path, model):
    """GLM-4.7 has Air's header with its own sizes, and Z1 has its config's tensors under the gguf package's names."""
    if model == "glm-z1-32b":
        header = read_header_listing(files / "gguf/glm-z1-32b-0414.bartowski-iq4_xs.header.tsv")
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GLM4, 61)
        tensors = {
            names.get_name(name, [".weight"]): Listed("IQ4_XS" if len(shape) == 2 else "F32", shape)
            for name, shape in published_shapes(read_json(files / "glm-4-32b-0414/config.json")).items()
        }
    else:
        header = read_header_listing(files / "gguf/glm-4.5-air.thireus.header.tsv")
        tensors = read_tensor_listing(files / f"gguf/{model}.thireus-q4_k.tensors.tsv")
    if model == "glm-4.7":
        sizes = {"block_count": 93, "embedding_length": 5120, "feed_forward_length": 12288, "expert_count": 160}
        sizes |= {"expert_feed_forward_length": 1536, "leading_dense_block_count": 3}
        header |= {f"glm4moe.{key}": (size, Value.UINT32) for key, size in sizes.items()}
    described = run("info", save_listed_gguf(tmp_path / "m.gguf", header | stand_in_tokenizer({}, 151552), tensors))
    # The draft layer's own table and head are copies, which gloam leaves out.
    assert_holds(
        described,
        {name: each for name, each in tensors.items() if not re.search("nextn.(embed|shared_head_head)", name)},
    )
    assert bool(re.search("drafting +yes", described.stdout)) == (model != "glm-z1-32b")


def test_the_full_size_fp8_checkpoint(files, tmp_path):
    config, tensors = read_json(files / "glm-5.2-fp8/config.json"), read_tensor_listing(files / "glm-5.2/tensors.tsv")
    kept = set(config["quantization_config"]["modules_to_not_convert"])
    for name, (_, shape) in list(tensors.items()):
        module = name.removesuffix(".weight")
        if len(shape) == 2 and module.replace("indexer.weights_proj", "indexers_proj") not in kept:
            tensors[name] = Listed("F8_E4M3", shape)
            tensors[f"{name}_scale_inv"] = Listed("F32", tuple(math.ceil(extent / 128) for extent in shape))
    described = run("info", save_sparse_safetensors(tmp_path, config, tensors, 141))
    assert_holds(described, tensors)
    assert "F8_E4M3" in described.stdout


@pytest.mark.parametrize("model", ["glm-5", "glm-5.1"])
def test_the_configs_of_earlier_models(files, tmp_path, model):
    edit_json(tmp_path / "config.json", **read_json(files / model / "config.json"))
    listed = run("info", tmp_path, "--tensors").stdout
    assert listed.count("indexer.wq_b") == 79, "every layer has an indexer"


@pytest.mark.parametrize(
    ("model", "cause"),
    [("glm-5.2-nvfp4", "quant_method"), ("glm-5.3-flash", "glm5_next"), ("glm-ocr", "glm_ocr")],
)
def test_what_gloam_does_not_run_is_refused_from_its_config(files, tmp_path, model, cause):
    edit_json(tmp_path / "config.json", **read_json(files / model / "config.json"))
    assert cause in failure("info", tmp_path)


def glm_tokenizer():
    """With GLM's control tokens at their published ids."""
    roles = {154820: "<|endoftext|>", 154822: "[gMASK]", 154824: "<sop>"}
    roles |= dict(enumerate(["<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"], 154826))
    return stand_in_tokenizer(roles | dict(enumerate(TAGS, 154841)), 154880)


def test_glm_5_2_as_a_gguf_in_1525_parts(files, tmp_path):
    header = read_header_listing(files / "gguf/glm-5.2.unsloth-ud-q5_k_xl.header.tsv") | glm_tokenizer()
    tensors = read_tensor_listing(files / "gguf/glm-5.2.thireus-q4_k.tensors.tsv")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # The writer opens every part at once.
    first = save_listed_gguf(tmp_path / "m.gguf", header, tensors, split_max_tensors=1, small_first_shard=True)
    assert first.name == "m-00001-of-01525.gguf"
    described = run("info", first, within=["prlimit", "--nofile=1024"])
    assert_holds(described, tensors)
    assert re.search("drafting +yes", described.stdout)


@pytest.mark.parametrize("header", FLASH_HEADERS)
def test_flash_as_a_full_size_gguf(files, tmp_path, header):
    tensors = read_tensor_listing(files / "gguf/glm-4.7-flash.thireus-q4_k.tensors.tsv")
    settings = read_header_listing(files / f"gguf/{header}.tsv") | glm_tokenizer()
    described = run("info", save_listed_gguf(tmp_path / "m.gguf", settings, tensors))
    assert_holds(described, tensors)
    assert re.search("chat format +glm-4.7", described.stdout)


@pytest.mark.parametrize("header", FLASH_HEADERS)
def test_flash_answers_from_two_layers_of_the_stock_q4_k_m(files, tmp_path, header):
    tensors = read_tensor_listing(files / "gguf/glm-4.7-flash.thireus-q4_k.tensors.tsv", layers=2)
    # Q4_K_M gives more bits to the head, and to the down projections of the first layers.
    finer = [name for name in tensors if name == "output.weight" or "ffn_down" in name]
    tensors |= {name: tensors[name]._replace(kind="Q6_K") for name in finer}
    settings = read_header_listing(files / f"gguf/{header}.tsv") | glm_tokenizer()
    settings[f"{settings['general.architecture'][0]}.block_count"] = (2, Value.UINT32)
    file = save_listed_gguf(tmp_path / "m.gguf", settings, tensors, random=True)
    try:
        call = ["chat", "-m", file, "--reasoning-effort", "none", "--max-tokens", 8, "--seed", 1, "Hello"]
        answer = run(*call, env={"GLOAM_CACHE": "/dev/null/none"}).stdout
        assert re.fullmatch(r"( ?w\d+){8}\n", answer)
    finally:
        file.unlink()
