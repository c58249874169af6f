"""chat, info and bench, wrong calls, and checkpoints that cannot be used."""

import json
import os
import resource
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from harness import failure, run, typed_into
from reference.checkpoints import save_checkpoint
from reference.folders import edit_json, linked_copy


def test_sampling_follows_the_seed(smollm2):
    def answer(seed):
        return run("chat", "-m", smollm2, "--temperature", 1, "--seed", seed, "--max-tokens", 16, "Tell a story").stdout

    assert answer(1) == answer(1) != answer(2)


def test_a_cut_answer_is_reported(smollm2):
    assert "cut off after 3 tokens" in run("chat", "-m", smollm2, "--max-tokens", 3, "Tell a story").stderr


def test_a_piped_prompt_reads_the_same_however_it_was_saved(smollm2):
    call = ["chat", "-m", smollm2, "--max-tokens", 12]
    assert run(*call, stdin="\ufeffName a\r\ncafé\r\n\r\n".encode()).stdout == run(*call, "Name a\ncafé").stdout
    for encoding in ("utf-16", "cp1252"):
        assert "not UTF-8" in failure(*call, stdin="Name a café".encode(encoding))


def test_a_conversation_remembers(smollm2):
    with typed_into("chat", "-m", smollm2, "--max-tokens", 30) as (process, keyboard):
        os.write(keyboard, b"My cat is called Zanzibar.\nWhat is my cat called?\n\x04")
        answers = process.communicate(timeout=60)[0].decode()
    assert "Zanzibar" in answers.strip().splitlines()[-1]


@pytest.mark.parametrize(
    ("pasted", "turns"), [(b"Fix this:\none\ntwo\n", 1), (b"x" * 5000 + b"\n", 0)], ids=["lines", "long"]
)
def test_a_paste_is_one_turn_and_is_never_cut(smollm2, pasted, turns):
    with typed_into("chat", "-m", smollm2, "--max-tokens", 2) as (process, keyboard):
        while process.stderr.read(1) not in (b">", b""):
            pass
        os.write(keyboard, pasted + b"\x04")
        err = process.stderr.read().decode()
    assert (err.count("and reused"), err.count("cut a line")) == (turns, 1 - turns)


def test_an_unknown_template_is_refused_with_the_known_ones(llama):
    assert "--chat-format with one of: " in failure("chat", "-m", llama.folder, "Hello")


def test_info_describes_a_model(glm_asr):
    text = run("info", glm_asr.folder).stdout
    assert f"{sum(tensor.numel() for tensor in glm_asr.tensors.values()):,} elements" in text
    assert ", ".join(map(str, glm_asr.config["text_config"]["eos_token_id"])) in text


def test_bench_reports_each_stage(glm_asr):
    speeds = json.loads(run("bench", "-m", glm_asr.folder, "--json", "--repeats", 1).stdout)
    assert min(speeds["encoder_s"], speeds["prefill_tok_s"], speeds["decode_tok_s"]) > 0


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["sing"],
        ["transcribe"],
        ["chat", "Hello"],
        ["transcribe", "a.wav", "--precision", "int3"],
        ["pull", "no id"],
    ],
)
def test_a_wrong_call_exits_with_2(arguments):
    assert failure(*arguments, status=2)


def test_a_language_models_trace_needs_ids(llama, tmp_path):
    assert "give from 1 to" in failure("trace", "-m", llama.folder, "-o", tmp_path / "trace", status=2)


def test_a_model_for_the_other_command_is_named(llama, glm_asr, dusk):
    assert "gloam chat" in failure("transcribe", "-m", llama.folder, dusk, status=2)
    assert "gloam transcribe" in failure("chat", "-m", glm_asr.folder, "Hello", status=2)


@pytest.mark.parametrize("kept", [0, 20, -1])
def test_a_truncated_checkpoint(llama, tmp_path, kept):
    weights = linked_copy(llama.folder, tmp_path / "model") / "model.safetensors"
    content = weights.read_bytes()
    weights.unlink()
    weights.write_bytes(content[:kept])
    message = failure("info", weights.parent)
    assert f"{weights} is damaged" in message
    assert "download it again" in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"architectures": ["MambaForCausalLM"]}, "MambaForCausalLM"),
        ({"intermediate_size": 161}, "gate_proj.weight has shape [160, 96], but config.json implies [161, 96]"),
        ({"num_hidden_layers": 3}, "model.layers.2."),
        ({"num_hidden_layers": 1}, "the weights go on"),
        ({"num_key_value_heads": 0}, "num_key_value_heads should be"),
        ({"hidden_act": "mish"}, "mish"),
        ({"rope_parameters": {"rope_type": "longrope"}}, "longrope"),
    ],
)
def test_an_inconsistent_checkpoint(llama, tmp_path, changes, cause):
    edit_json(linked_copy(llama.folder, tmp_path / "model") / "config.json", **changes)
    message = failure("info", tmp_path / "model")
    assert cause in message
    assert str(tmp_path / "model") in message


@pytest.mark.parametrize("precision", ["f32", "int8", "int4"])
def test_weights_that_are_not_numbers_give_no_text(glm_asr, dusk, tmp_path, precision):
    folder = linked_copy(glm_asr.folder, tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    tensors["audio_tower.layers.0.self_attn.k_proj.weight"][3, 5] = torch.nan
    for name in ("config.json", "model.safetensors"):
        (folder / name).unlink()
    save_checkpoint(folder, glm_asr.config, tensors)
    assert "not finite" in failure("transcribe", "-m", folder, "--precision", precision, dusk)


def test_a_model_too_large_for_memory_names_a_precision_that_fits(smollm2):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (600 * 10**6,) * 2)

    message = failure("chat", "-m", smollm2, "--precision", "f32", "--threads", 1, "Hello", preexec_fn=limit)
    assert "only 600 MB is available. With --precision bf16" in message


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX2")
def test_the_kernels_can_be_held_to_avx2(llama):
    call = ["bench", "-m", llama.folder, "--stages", "decode", "--repeats", 1, "--json"]
    assert json.loads(run(*call, env={"GLOAM_INSTRUCTIONS": "avx2"}).stdout)["instruction_set"] == "AVX2"
    assert "can only be avx2" in failure(*call, env={"GLOAM_INSTRUCTIONS": "mmx"}, status=2)


@pytest.mark.skipif("avx512_vnni" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX-512 VNNI")
def test_vnni_is_used_on_a_cascade_lake(llama):
    call = ["bench", "-m", llama.folder, "--stages", "decode", "--repeats", 1, "--json"]
    assert json.loads(run(*call, env={"GLOAM_INSTRUCTIONS": "avx512-vnni"}).stdout)["instruction_set"] == "AVX3_VNNI"


@pytest.mark.skipif("avx_vnni" not in Path("/proc/cpuinfo").read_text(), reason="needs 256-bit VNNI")
@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_256_bit_vnni_changes_no_bit_of_what_avx2_gives(llama, tmp_path, precision):
    call = ["bench", "-m", llama.folder, "--stages", "decode", "--repeats", 1, "--json"]
    assert json.loads(run(*call, env={"GLOAM_INSTRUCTIONS": "avx-vnni"}).stdout)["instruction_set"] == "AVX_VNNI"
    call = ["trace", "-m", llama.folder, "--precision", precision, "--ids", ",".join(map(str, range(1, 20)))]
    for name in ("avx2", "avx-vnni"):
        run(*call, "-o", tmp_path / name, env={"GLOAM_INSTRUCTIONS": name})
    assert torch.equal(load_file(tmp_path / "avx2")["logits"], load_file(tmp_path / "avx-vnni")["logits"])
