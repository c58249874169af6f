"""GLM-5 and GLM-4.7-Flash against transformers, in every container."""

import json
import re

import pytest
import torch
import transformers

from harness import correlation, failure, largest_difference, probe, run, trace
from reference import codebooks
from reference.folders import edit_json
from reference.gguf_files import Type, save_glm_gguf, save_llama_gguf
from reference.glm5 import as_colibri, as_fp8, tensor_shapes
from tiny import EXACT, LLAMA3_ROPE, SOME_IDS, TinyLlama
from tiny_glm5 import AWKWARD, TINY, flash_config, random_tensors, reference_logits, reference_model, save

SCHEDULE = {"indexer_types": ["full", "shared"] * 2}
BLOCK_TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "MXFP4"]
BLOCK_TYPES += ["IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]


@pytest.mark.parametrize(
    "config",
    [TINY, {**TINY, **AWKWARD, "index_topk": 130}, {**TINY, "index_topk_freq": 1}, flash_config()],
    ids=["shared layers", "awkward sizes", "every layer full", "flash"],
)
def test_logits_well_past_the_dense_rows(tmp_path, config):
    tensors, ids = random_tensors(config), SOME_IDS * 2
    logits = trace(save(tmp_path, config, tensors, shards=3), ids)["logits"]
    assert largest_difference(logits, reference_logits(config, tensors, ids)) < EXACT


@pytest.mark.parametrize("schedule", [{"indexer_types": ["full", "shared"] * 2}, {"index_topk_pattern": "FSFS"}])
def test_a_stated_schedule_comes_before_the_period(glm5, tmp_path, schedule):
    folder = save(tmp_path, {**TINY, "index_topk_freq": 1, **schedule}, random_tensors(TINY))
    assert torch.equal(trace(folder, SOME_IDS)["logits"], trace(glm5, SOME_IDS)["logits"])


@pytest.mark.parametrize("kind", ["flash", "llama"])
def test_attention_that_is_split_over_keys_gives_the_same_bits_on_any_threads(tmp_path, kind):
    if kind == "flash":
        save(tmp_path, flash_config(), random_tensors(flash_config()))
    else:
        TinyLlama(tmp_path, max_position_embeddings=1024)
    ids = SOME_IDS * 5
    results = [trace(tmp_path, ids, "--threads", threads, precision="int8")["logits"] for threads in (1, 2, 7)]
    assert all(torch.equal(logits, results[0]) for logits in results)


def test_trace_shows_each_full_layers_positions_and_threshold(glm5):
    model, chosen = reference_model(TINY, random_tensors(TINY)), {}
    for layer in (0, 2):
        model.model.layers[layer].self_attn.indexer.register_forward_hook(
            lambda _, __, out, at=layer: chosen.update({at: out[0]})
        )
    model(torch.tensor([SOME_IDS]))
    selections = {name: rows for name, rows in trace(glm5, SOME_IDS).items() if "selection" in name}
    assert sorted(selections) == ["decoder.layers.0.selection", "decoder.layers.2.selection"]
    for layer, expected in chosen.items():
        rows = selections[f"decoder.layers.{layer}.selection"]
        assert rows[22].tolist() == [*range(23), -1, -torch.inf]
        assert rows[:, -1].isfinite().tolist() == [False] * 24 + [True] * 126
        assert torch.equal(rows[24:, :-1].sort().values, expected[24:].sort().values.float())


def test_without_an_indexer_it_runs_dense_and_says_so(tmp_path):
    tensors = random_tensors(TINY)
    save(tmp_path, TINY, {name: tensor for name, tensor in tensors.items() if "indexer" not in name})
    dense = reference_logits({**TINY, "index_topk": 999}, tensors, SOME_IDS)
    assert largest_difference(trace(tmp_path, SOME_IDS)["logits"], dense) < EXACT
    assert "no indexer tensors" in run("chat", "-m", tmp_path, "--max-tokens", 1, "Hi").stderr


def test_the_draft_layer_is_one_more_layer_over_the_normalised_state(glm5):
    tensors, ids = random_tensors(TINY), torch.tensor([SOME_IDS])
    own = {name.removeprefix("model.layers.4."): tensor for name, tensor in tensors.items()}
    trunk = reference_model(TINY, tensors).model

    def norm(x, name):
        return torch.nn.functional.rms_norm(x, [256], own[f"{name}.weight"], 1e-5)

    joined = torch.cat(
        [norm(trunk.embed_tokens(ids[:, 1:]), "enorm"), norm(trunk(ids).last_hidden_state[:, :-1], "hnorm")], 2
    )
    as_first = {f"model.layers.0.{name}": tensor for name, tensor in own.items()} | {
        "model.norm.weight": own["shared_head.norm.weight"]
    }
    layer = reference_model({**TINY, "num_hidden_layers": 1, "first_k_dense_replace": 0}, tensors | as_first)
    expected = layer(inputs_embeds=joined @ own["eh_proj.weight"].T).logits[0]
    assert largest_difference(trace(glm5, SOME_IDS)["draft.logits"], expected) < EXACT


def assert_matches_its_values(model, config, values):
    assert largest_difference(trace(model, SOME_IDS)["logits"], reference_logits(config, values, SOME_IDS)) < EXACT
    # The fast kernels round, and that can tip a choice of keys or experts, which then sways the rows after it. So they
    # are judged by the median row of ten texts, too many for a few tipped ones to decide it.
    texts = [SOME_IDS[first : first + 8] for first in range(0, 80, 8)]
    fast = torch.cat([trace(model, ids, precision=None)["logits"] for ids in texts])
    expected = reference_model(config, values)(torch.tensor(texts)).logits.flatten(0, 1)
    assert torch.tensor(list(map(correlation, fast, expected))).median() > 0.995


@pytest.mark.parametrize("sizes", [{}, AWKWARD], ids=["whole blocks", "awkward sizes"])
@pytest.mark.parametrize("container", ["bf16", "fp8", "colibri", "colibri by rows"])
def test_safetensors_containers(tmp_path, container, sizes):
    config = {**TINY, **sizes}
    tensors = random_tensors(config)
    if container == "bf16":
        stored = {name: tensor if "correction" in name else tensor.bfloat16() for name, tensor in tensors.items()}
        values = {name: tensor.float() for name, tensor in stored.items()}
    else:
        stored, values = (
            as_fp8(tensors) if container == "fp8" else as_colibri(config, tensors, None if "rows" in container else 64)
        )
    declared = (
        {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}} if container != "bf16" else {}
    )
    save(tmp_path, config | declared, stored, shards=4, container="colibri" in container)
    assert_matches_its_values(tmp_path, config, values)


def test_the_codebooks_are_the_gguf_packages():
    assert codebooks.SOURCE.read_text().split() == codebooks.source().split()


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", *BLOCK_TYPES])
def test_split_gguf(glm5, tmp_path, kind):
    # With every expert chosen, no rounding of a quantized type's inputs can tip the choice.
    config = TINY | SCHEDULE | ({"num_experts_per_tok": TINY["n_routed_experts"]} if kind in BLOCK_TYPES else {})
    splitting = {"split_max_tensors": 40, "small_first_shard": True}
    first, values = save_glm_gguf(tmp_path / "m.gguf", glm5, config, random_tensors(config), Type[kind], **splitting)
    assert_matches_its_values(first, config, values)


@pytest.mark.parametrize(("context", "period"), [(1048576, 4), (202752, 1)])
def test_a_gguf_with_an_indexer_in_every_layer_and_no_schedule(glm5, tmp_path, context, period):
    config = {**TINY, "max_position_embeddings": context, "index_skip_topk_offset": 3}
    file, values = save_glm_gguf(
        tmp_path / "m.gguf", glm5, config, random_tensors({**config, "index_topk_freq": 1}), Type.F32
    )
    assert_matches_its_values(file, {**config, "index_topk_freq": period}, values)


@pytest.mark.parametrize("ollama", [False, True], ids=["deepseek2", "glm4moelite"])
def test_flash_as_gguf(glm5, tmp_path, ollama):
    config = flash_config()
    file, values = save_glm_gguf(tmp_path / "m.gguf", glm5, config, random_tensors(config), Type.Q4_K, ollama=ollama)
    assert_matches_its_values(file, config, values)
    assert re.search(f"eos +{', '.join(map(str, config['eos_token_id']))}\n", run("info", file).stdout)


def test_more_parts_than_descriptors(glm5, tmp_path):
    tensors = random_tensors(TINY)
    whole, _ = save_glm_gguf(tmp_path / "whole.gguf", glm5, TINY | SCHEDULE, tensors, Type.Q8_0)
    first, _ = save_glm_gguf(tmp_path / "m.gguf", glm5, TINY | SCHEDULE, tensors, Type.Q8_0, split_max_tensors=1)
    assert len(list(tmp_path.glob("m-*"))) > 100
    split = trace(first, SOME_IDS, precision="int8", within=["prlimit", "--nofile=24"])
    assert torch.equal(split["logits"], trace(whole, SOME_IDS, precision="int8")["logits"])


@pytest.mark.parametrize("kind", ["Llama", "Qwen2"])
def test_llama_gguf(tmp_path, kind):
    model = TinyLlama(tmp_path, kind, **({"rope_parameters": dict(LLAMA3_ROPE)} if kind == "Llama" else {}))
    plain = model.model.config.rope_parameters["rope_theta"] ** -(torch.arange(8) / 8)
    divisors = plain / model.model.model.rotary_emb.inv_freq
    file, values = save_llama_gguf(tmp_path / "m.gguf", tmp_path, model.model, Type.Q8_0, divisors=divisors)
    model.model.load_state_dict(values)
    assert largest_difference(trace(file, SOME_IDS)["logits"], model.logits(SOME_IDS)) < EXACT


def test_smollm2_as_gguf_brings_its_tokenizer_and_template(smollm2, tmp_path):
    model, tokenizer = (
        transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype=torch.float32),
        transformers.AutoTokenizer.from_pretrained(smollm2),
    )
    file, _ = save_llama_gguf(tmp_path / "m.gguf", smollm2, model, Type.Q8_0, "smollm", tokenizer.chat_template)
    text = "It's 12345  天色 🌇\n\n"
    assert probe({"tokenizer": str(file), "texts": [text]})[0]["ids"] == tokenizer.encode(text)
    assert run("chat", "-m", file, "What is the capital of France?").stdout.startswith("The capital of France is Paris")


def test_gguf_faults_are_named(glm5, tmp_path):
    tensors = random_tensors(TINY)
    assert "has the type TQ2_0" in failure(
        "info", save_glm_gguf(tmp_path / "other.gguf", glm5, TINY, tensors, Type.TQ2_0)[0]
    )
    first, _ = save_glm_gguf(tmp_path / "m.gguf", glm5, TINY, tensors, Type.Q8_0, split_max_tensors=70)
    second = tmp_path / "m-00002-of-00002.gguf"
    second.write_bytes(second.read_bytes()[:-999])
    assert f"{second} is damaged: it is truncated" in failure("info", first)
    second.unlink()
    assert f"{second} is missing" in failure("info", first)
    assert "not a GGUF file" in failure("info", glm5 / "config.json")


@pytest.mark.parametrize(
    ("name", "kind"), [("Glm4vForConditionalGeneration", "glm4v"), ("Glm5NextForConditionalGeneration", "glm5_next")]
)
def test_other_glm_architectures_are_refused_by_name(tmp_path, name, kind):
    save(tmp_path, {**TINY, "architectures": [name], "model_type": kind}, {"lm_head.weight": torch.zeros(1)})
    assert f'"{name}" ({kind})' in failure("chat", "-m", tmp_path, "Hi")


def test_the_real_config_gives_the_published_tensors_and_a_memory_plan(shared, tmp_path):
    real = json.loads((shared / "glm/glm-5.2/config.json").read_text())
    edit_json(tmp_path / "config.json", **real)
    rows = [line.split("\t") for line in run("info", tmp_path, "--tensors").stdout.splitlines()]
    shapes = {name: tuple(json.loads(shape)) for name, _, shape in rows}
    assert shapes == tensor_shapes(real)
    assert len(shapes) == 59_585
    assert (
        sum(torch.Size(shape).numel() * (4 if "correction" in name else 2) for name, shape in shapes.items())
        == 1_506_659_919_872
    )
    plan = run("info", tmp_path, "--memory", "64G").stdout
    # In fixed point, the latent of each of the 79 layers has a float for its scale.
    scales = 79 * 4 if re.search("AVX2|AVX_VNNI", run("devices").stdout) else 0
    assert f"{95_232 + 2 * (576 + 128) + scales:,} bytes a token" in plan, "the trunk's cache and the draft layer's"
    assert re.search(r"experts +19,456 on disk.*\nexpert cache +4\d.\d GB of --memory 64.0 GB", plan)
