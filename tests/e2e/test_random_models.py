"""Tiny random checkpoints against transformers."""

import numpy as np
import pytest
import torch

from harness import correlation, largest_difference, trace, transcripts
from reference.checkpoints import original_glm_asr, renamed, save_checkpoint
from reference.speech import read_audio, write_wav
from tiny import EXACT, LLAMA3_ROPE, SOME_IDS, TinyGlmAsr, TinyLlama, TinyWhisper


def assert_matches(glm_asr, folder, recording):
    ids, expected = glm_asr.logits(read_audio(recording))
    assert largest_difference(trace(folder, ids, "--audio", recording)["logits"], expected) < EXACT


def test_glm_asr_stage_by_stage(glm_asr, dusk):
    inputs = glm_asr.inputs(read_audio(dusk))
    with torch.no_grad():
        decoded = glm_asr.model(**inputs, output_hidden_states=True)
        expected = {
            "input_features": inputs["input_features"][0].T,
            "encoder_hidden_states": glm_asr.model.model.audio_tower(inputs["input_features"]).last_hidden_state[0],
            "inputs_embeds": decoded.hidden_states[0][0],
            "decoder.layers.0": decoded.hidden_states[1][0],
            "logits": decoded.logits[0],
        }
    traced = trace(glm_asr.folder, inputs["input_ids"][0].tolist(), "--audio", dusk)
    for name, values in expected.items():
        assert largest_difference(traced[name], values) < EXACT, name


@pytest.mark.parametrize("layout", ["original", "state_dict", "no head", "doubled prefix"])
def test_glm_asr_in_its_other_layouts(glm_asr, dusk, tmp_path, layout):
    headless = {name: tensor for name, tensor in glm_asr.tensors.items() if "lm_head" not in name}
    config, tensors = {
        "original": original_glm_asr(glm_asr.config, glm_asr.tensors),
        "state_dict": (glm_asr.config, glm_asr.state),
        "no head": (glm_asr.config, headless),
        "doubled prefix": (glm_asr.config, renamed(headless, [("^language_model.model", r"\g<0>.model")])),
    }[layout]
    assert_matches(glm_asr, save_checkpoint(tmp_path, config, tensors), dusk)


def test_glm_asr_as_transformers_saves_it(glm_asr, dusk, tmp_path):
    glm_asr.model.save_pretrained(tmp_path, max_shard_size="300KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    assert_matches(glm_asr, tmp_path, dusk)


def test_glm_asr_follows_its_config(dusk, tmp_path):
    audio, text = {"hidden_act": "silu"}, {"hidden_act": "gelu_pytorch_tanh"}
    model = TinyGlmAsr(tmp_path, audio, text, projector_hidden_act="relu", tie_word_embeddings=False)
    assert_matches(model, tmp_path, dusk)


@pytest.mark.parametrize("samples", [961, 479_000, 480_000, 500_000])
def test_glm_asr_counts_audio_rows_as_transformers_does(glm_asr, dusk, tmp_path, samples):
    assert_matches(glm_asr, glm_asr.folder, write_wav(tmp_path / "a.wav", np.resize(read_audio(dusk)[9000:], samples)))


def test_glm_asr_transcribes_with_the_published_prompt(dusk, tmp_path):
    model = TinyGlmAsr(tmp_path, tie_word_embeddings=False)
    recording = write_wav(tmp_path / "short.wav", read_audio(dusk)[:48000])
    inputs = model.inputs(read_audio(recording))
    expected = model.model.generate(**inputs, max_new_tokens=20, do_sample=False, suppress_tokens=[model.placeholder])
    [transcript] = transcripts(tmp_path, recording, "--precision", "f32", "--max-tokens", 20)
    tokens = [token for segment in transcript["segments"] for token in segment["tokens"]]
    assert tokens == expected[0, inputs["input_ids"].shape[1] :].tolist()


@pytest.mark.parametrize(("precision", "least"), [("bf16", 0.9999), ("int8", 0.999), ("int4", 0.95)])
def test_lower_precisions_stay_close(glm_asr, dusk, precision, least):
    ids, expected = glm_asr.logits(read_audio(dusk))
    logits = trace(glm_asr.folder, ids, "--audio", dusk, precision=precision)["logits"]
    assert correlation(logits, expected) > least


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("Llama", {"tie_word_embeddings": False, "attention_bias": True, "mlp_bias": True}),
        ("Llama", {"tie_word_embeddings": True, "rope_parameters": LLAMA3_ROPE}),
        ("Qwen2", {"tie_word_embeddings": False, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}),
        ("Qwen2", {"tie_word_embeddings": True, "head_dim": 24}),
    ],
)
def test_llama_and_qwen2(tmp_path, kind, changes):
    model = TinyLlama(tmp_path, kind, **changes)
    assert largest_difference(trace(tmp_path, SOME_IDS)["logits"], model.logits(SOME_IDS)) < EXACT


def test_whisper_in_the_shape_of_large_v3_turbo(dusk, tmp_path):
    expected = TinyWhisper(tmp_path).logits(read_audio(dusk), SOME_IDS)
    assert largest_difference(trace(tmp_path, SOME_IDS, "--audio", dusk)["logits"], expected) < EXACT
