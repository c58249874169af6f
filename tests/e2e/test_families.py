"""GLM-4, GLM-4.5 and Qwen3 against transformers."""

import json
import re
from functools import partial

import pytest
import torch

from harness import failure, largest_difference, run, trace
from packages import CachedDecoder, export
from reference.folders import edit_json
from reference.gguf_files import Type, save_family_gguf
from reference.glm5 import as_fp8
from test_glm_chat import scripted
from tiny import EXACT, SOME_IDS
from tiny_families import AIR, CONFIGS, YARN, random_tensors
from tiny_glm5 import reference_logits, reference_model, save

every_family = pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)


@every_family
def test_each_layer_matches(tmp_path, config):
    tensors = random_tensors(config)
    model, expected = reference_model(config, tensors), {}
    for index, layer in enumerate(model.model.layers):
        layer.register_forward_hook(lambda _, __, out, at=index: expected.update({f"decoder.layers.{at}": out[0]}))
    expected["logits"] = model(torch.tensor([SOME_IDS])).logits[0]
    ours = trace(save(tmp_path, config, tensors, shards=2), SOME_IDS)
    assert [name for name in expected if largest_difference(ours[name], expected[name]) >= EXACT] == []
    assert len(expected) == 4


@every_family
@pytest.mark.parametrize("kind", ["F32", "Q4_K"])
def test_a_gguf_matches_its_safetensors_twin(glm5, tmp_path, config, kind):
    file, values = save_family_gguf(tmp_path / "m.gguf", glm5, config, random_tensors(config), Type[kind])
    ours, twin = trace(file, SOME_IDS), trace(save(tmp_path / "twin", config, values), SOME_IDS)
    assert sorted(ours) == sorted(twin)
    assert max(largest_difference(ours[name], twin[name]) for name in twin) < EXACT


def as_fp8_by_rows(tensors):
    """As compressed-tensors writes it."""
    stored, values = as_fp8(tensors)
    for name in [name for name in tensors if stored.pop(f"{name}_scale_inv", None) is not None]:
        scales = (tensors[name].abs().amax(1, keepdim=True) / 448).bfloat16()
        stored |= {name: (tensors[name] / scales).clamp(-448, 448).to(torch.float8_e4m3fn), f"{name}_scale": scales}
        values[name] = stored[name].float() * scales
    return stored, values


@pytest.mark.parametrize("name", ["glm-4-9b", "glm-4.5-air", "qwen3", "qwen3-moe"])
@pytest.mark.parametrize("by_rows", [False, True], ids=["blocks", "rows"])
def test_fp8(tmp_path, name, by_rows):
    method = {"quant_method": "compressed-tensors", "format": "float-quantized"} if by_rows else {"quant_method": "fp8"}
    # Every expert is chosen, because rounding can tip a close choice, and that is no fault of the kernels.
    config = CONFIGS[name]
    config = config | {"num_experts_per_tok": config.get("num_experts", config.get("n_routed_experts"))}
    stored, values = (as_fp8_by_rows if by_rows else as_fp8)(random_tensors(config))
    save(tmp_path, config | {"quantization_config": method}, stored, shards=3)
    expected = reference_logits(config, values, SOME_IDS)
    assert largest_difference(trace(tmp_path, SOME_IDS)["logits"], expected) < EXACT
    fast = trace(tmp_path, SOME_IDS, precision=None)["logits"]
    assert torch.cosine_similarity(fast, expected).median() > 0.995


@pytest.mark.parametrize(
    "more",
    [
        {"attention_factor": 1.5, "beta_fast": 8, "beta_slow": 0.5, "truncate": False},
        {"mscale": 2, "mscale_all_dim": 1},
    ],
)
def test_yarns_settings_and_its_longer_context(tmp_path, more):
    config = CONFIGS["qwen3"] | {"rope_scaling": YARN["rope_scaling"] | more, "max_position_embeddings": 80}
    tensors = random_tensors(config)
    ours = trace(save(tmp_path, config, tensors), SOME_IDS)["logits"]
    assert largest_difference(ours, reference_logits(config, tensors, SOME_IDS)) < EXACT
    assert re.search("context +256", run("info", tmp_path).stdout)


def test_yarn_added_to_a_config_of_transformers_5_keeps_its_theta(tmp_path):
    config = CONFIGS["qwen3"] | YARN
    tensors = random_tensors(config)
    saved = {key: value for key, value in config.items() if key != "rope_theta"}
    saved["rope_parameters"] = {"rope_type": "default", "rope_theta": config["rope_theta"]}
    ours = trace(save(tmp_path, saved, tensors), SOME_IDS)["logits"]
    assert largest_difference(ours, reference_logits(config, tensors, SOME_IDS)) < EXACT


def test_the_draft_layer_is_one_more_layer_and_changes_no_text(shared, tmp_path):
    tensors, last = random_tensors(AIR), f"model.layers.{AIR['num_hidden_layers']}."
    own = {name.removeprefix(last): tensor for name, tensor in tensors.items() if name.startswith(last)}
    states = reference_model(AIR, tensors).model(torch.tensor([SOME_IDS])).last_hidden_state[0, :-1]
    parts = {"enorm.weight": tensors["model.embed_tokens.weight"][SOME_IDS[1:]], "hnorm.weight": states}
    joined = torch.cat([torch.rms_norm(part, [256], own[gain], 1e-5) for gain, part in parts.items()], 1)
    alone = (
        tensors
        | {f"model.layers.0.{name}": own[name] for name in own}
        | {"model.norm.weight": own["shared_head.norm.weight"]}
    )
    layer = reference_model(AIR | {"num_hidden_layers": 1, "first_k_dense_replace": 0}, alone)
    expected = layer(inputs_embeds=joined[None] @ own["eh_proj.weight"].T).logits[0]
    assert largest_difference(trace(save(tmp_path, AIR, tensors), SOME_IDS)["draft.logits"], expected) < EXACT

    (tmp_path / "chat_template.jinja").write_text((shared / "glm/published/templates/GLM-4.5.jinja").read_text())
    call = ["chat", "-m", tmp_path, "--seed", 1, "--max-tokens", 40, "--reasoning-effort", "none", "Hi"]
    drafted = run(*call, "--draft", 2)
    assert "drafts" in drafted.stderr
    assert drafted.stdout == run(*call, "--draft", 0).stdout == run(*call, "--memory", "130M").stdout


@pytest.mark.parametrize("name", ["glm-z1-32b", "qwen3"])
def test_the_dense_ones_export(tmp_path, name):
    tensors = random_tensors(CONFIGS[name])
    package = export(save(tmp_path / "model", CONFIGS[name], tensors), tmp_path / "package", "--precision", "f32")
    decoder = CachedDecoder(next(package.rglob("*.onnx")))
    decoder.extend(input_ids=[SOME_IDS[:-1]])
    last = torch.tensor(decoder.extend(input_ids=[SOME_IDS[-1:]])[0, -1])
    assert largest_difference(last, reference_logits(CONFIGS[name], tensors, SOME_IDS)[-1]) < EXACT


@pytest.mark.parametrize(
    ("template", "script"),
    [
        ("GLM-4-0414", ["<|assistant|>", "f\n{}", "<|observation|>"]),
        (
            "GLM-4.5",
            ["<|assistant|>", "<think>", "Hm", "</think>", "<tool_call>", "f\n", "</tool_call>", "<|observation|>"],
        ),
    ],
)
def test_a_call_in_the_templates_own_syntax(shared, tmp_path, template, script):
    model = scripted(tmp_path / "model", script)
    (model / "chat_template.jinja").write_text((shared / f"glm/published/templates/{template}.jinja").read_text())
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "f"}]))
    assert (
        run("chat", "-m", model, "--tools", tmp_path / "tools.json", "Go").stdout == '{"name": "f", "arguments": {}}\n'
    )


@pytest.mark.parametrize(
    ("name", "template", "effort", "advised"),
    [
        ("glm-4-9b", "GLM-4-0414", "none", (0.6, 0.95, 40)),
        ("qwen3", "Qwen3", "max", (0.6, 0.95, 20)),
        ("qwen3", "Qwen3", "none", (0.7, 0.8, 20)),
    ],
)
@pytest.mark.parametrize("exported", [False, True])
def test_advised_sampling(shared, tmp_path, name, template, effort, advised, exported):
    model = with_template(shared, tmp_path / "model", name, template)
    if exported:
        model = export(model, tmp_path / "package", "--precision", "f32")
    answer = partial(seeded_answer, model, "--reasoning-effort", effort)
    temperature, top_p, top_k = advised
    assert (
        answer()
        == answer("--temperature", temperature, "--top-p", top_p, "--top-k", top_k)
        != answer("--temperature", 1)
    )


def with_template(shared, folder, name, template):
    save(folder, CONFIGS[name], random_tensors(CONFIGS[name]))
    (folder / "chat_template.jinja").write_text((shared / f"glm/published/templates/{template}.jinja").read_text())
    return folder


def seeded_answer(model, *flags):
    return run("chat", "-m", model, "--seed", 2, "--max-tokens", 60, "Hi", *flags).stdout


@pytest.mark.parametrize(("settings", "temperature"), [({"do_sample": False}, 0), ({"temperature": 0.2}, 0.2)])
def test_a_users_own_sampling_holds_without_reasoning_too(shared, tmp_path, settings, temperature):
    answer = partial(seeded_answer, with_template(shared, tmp_path, "qwen3", "Qwen3"), "--reasoning-effort", "none")
    expected = answer("--temperature", temperature, "--top-p", 0.95)
    edit_json(tmp_path / "generation_config.json", **settings)
    assert answer() == expected


def test_a_model_that_must_reason_says_so(tmp_path):
    save(tmp_path, CONFIGS["glm-4-9b"], random_tensors(CONFIGS["glm-4-9b"]))
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}<|assistant|>\n<think>")
    assert "always reasons" in run("chat", "-m", tmp_path, "--max-tokens", 2, "--reasoning-effort", "none", "Hi").stderr


def test_a_draft_model_may_pad_its_logits_differently(shared, tmp_path):
    narrow = with_template(shared, tmp_path / "narrow", "qwen3", "Qwen3")
    config = CONFIGS["qwen3"] | {"vocab_size": 4 * CONFIGS["qwen3"]["vocab_size"]}
    wide = save(tmp_path / "wide", config, random_tensors(config))
    (wide / "chat_template.jinja").write_text((narrow / "chat_template.jinja").read_text())
    for model, draft in [(narrow, wide), (wide, narrow)]:
        answer = partial(seeded_answer, model, "--reasoning-effort", "none")
        assert answer("--draft-model", draft) == answer("--draft", 0) != ""


@pytest.mark.parametrize("architecture", ["ChatGLMModel", "GlmForCausalLM", "Glm4vMoeForConditionalGeneration"])
def test_other_glm_architectures_are_refused_by_name(tmp_path, architecture):
    edit_json(tmp_path / "config.json", architectures=[architecture])
    assert architecture in failure("info", tmp_path)
