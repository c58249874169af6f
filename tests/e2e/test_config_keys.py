"""Every key of the published configs is honoured, or else the makers' own inference ignores it too.

A key is honoured if another value for it changes what gloam gives, or is refused.
"""

import json
import subprocess

import pytest

from harness import start
from reference import tts_cases
from reference.folders import edit_json, linked_copy
from reference.speech import read_audio, write_wav
from speaking import BRIEF
from tiny import SOME_IDS
from tiny_glm5 import TINY, flash_config, random_tensors, save

# How the file was saved, and how the model was trained.
BOOKKEEPING = {"transformers_version", "dtype", "torch_dtype", "use_cache", "initializer_range", "attention_dropout"}
BOOKKEEPING |= {"pretraining_tp", "model_type"}  # A config is known by its `architectures`, where it has them.

GLM_IGNORED = BOOKKEEPING | {
    *("head_dim", "qk_head_dim"),  # Derived from qk_nope_head_dim and qk_rope_head_dim.
    "num_key_value_heads",  # Latent attention expands to a key for every head.
    "topk_group",  # There is one group.
    "ep_size",  # How a cluster shares out the experts.
    "moe_router_dtype",  # Routers are always F32.
    "tie_word_embeddings",  # A stored head comes first.
    "pad_token_id",  # Nothing is padded.
    "index_share_for_mtp_iteration",  # It changes only the guesses of a deep draft, and never an answer.
}
TTS_IGNORED = {
    # Upstream prompts and stops with the tokenizer's own ids, and gloam takes the head that is stored, or the table.
    "llm/config.json": BOOKKEEPING | {"architectures", "bos_token_id", "eos_token_id", "tie_word_embeddings"},
    "speech_tokenizer/config.json": BOOKKEEPING
    | {"architectures", "num_hidden_layers", "encoder_layers", "quantize_encoder_only"}  # quantize_position decides.
    | {"scale_embedding", "quantize_hidden_dim"}  # Upstream reads these, and never uses them.
    # Of the decoder and other heads, which are not in the file.
    | {"decoder_attention_heads", "decoder_ffn_dim", "decoder_layers", "decoder_start_token_id", "vocab_size"}
    | {"begin_suppress_tokens", "bos_token_id", "eos_token_id", "pad_token_id", "max_length", "max_target_positions"}
    | {"is_encoder_decoder", "median_filter_width", "skip_language_detection", "classifier_proj_size"}
    | {"use_weighted_layer_sum", "pitch_control", "pitch_loss_scale", "pitch_upsample_scale"}
    # Of training.
    | {"activation_dropout", "dropout", "encoder_layerdrop", "decoder_layerdrop", "init_std", "apply_spec_augment"}
    | {f"mask_{axis}_{part}" for axis in ("feature", "time") for part in ("length", "min_masks", "prob")}
    | {f"quantize_{part}" for part in ("commit_coefficient", "ema_decay", "loss_scale", "restart_interval")},
    # Upstream pads to whole codes and not to 30 s, and always asks for the mask.
    "speech_tokenizer/preprocessor_config.json": {"chunk_length", "n_samples", "nb_max_frames", "return_attention_mask"}
    | {"feature_extractor_type", "processor_class"},
}
VARYING = (b"available", b"memory", b"expert cache")  # Rows of `info` that depend on the machine's state.


def another(key, value):
    if key == "rope_scaling":
        return {"rope_type": "linear", "factor": 2}
    if key == "num_nextn_predict_layers":  # Only the first of them drafts.
        return 1 - value
    if isinstance(value, bool):
        return not value
    if isinstance(value, dict):
        return {inner: another(inner, item) for inner, item in value.items()}
    if isinstance(value, list):
        return [another(key, item) for item in value]
    if isinstance(value, int | float):
        return 2 * value + 1
    return "other"


def keys_without_effect(path, ignored, calls):
    def results():
        for call in calls:
            with start(*call, stderr=subprocess.DEVNULL) as process:
                lines = process.stdout.readlines()
            yield process.returncode, [line for line in lines if not line.startswith(VARYING)]

    config, usual = json.loads(path.read_text()), list(results())
    assert [status for status, _ in usual] == [0] * len(calls)
    unchanged = set()
    for key in config.keys() - ignored:
        edit_json(path, **config | {key: another(key, config[key])})
        if all(ours == before for ours, before in zip(results(), usual, strict=True)):
            unchanged.add(key)
    return unchanged


@pytest.mark.parametrize("config", [TINY, flash_config()], ids=["GLM-5.2", "GLM-4.7-Flash"])
def test_glm(tmp_path, config):
    model = save(tmp_path, config, random_tensors(config))
    ids = ",".join(map(str, SOME_IDS[:40]))
    calls = [["info", model], ["trace", "-m", model, "--ids", ids, "-o", "/dev/stdout"]]
    assert keys_without_effect(model / "config.json", GLM_IGNORED, calls) == set()


@pytest.mark.parametrize("name", TTS_IGNORED)
def test_glm_tts(glm_tts, tmp_path, name):
    model = linked_copy(glm_tts, tmp_path / "model")
    voice = write_wav(tmp_path / "voice.wav", read_audio(tts_cases.SAMPLE)[: 5 * 16000])
    work = ["trace", "-m", model, "--audio", voice, "-o", "/dev/stdout"]
    if name.startswith("llm"):
        work = ["speak", "-m", model, "Hello there.", *BRIEF, "--format", "pcm"]
    assert keys_without_effect(model / name, TTS_IGNORED[name], [["info", model], work]) == set()
