"""Whole models with --device vulkan, on lavapipe, against the references that the CPU is held to."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file

from harness import DUSK_WORDS, failure, largest_difference, plain_words, run, trace, transcripts
from lavapipe import DEVICE, ON_GPU, lavapipe
from reference import tts_cases as cases
from reference.speech import read_audio
from serving import BRIEF, TEXT, serving
from speaking import stage
from tiny import EXACT, SOME_IDS, TinyLlama
from tiny_glm5 import AWKWARD, TINY, flash_config, random_tensors, reference_logits, save


@pytest.fixture(autouse=True)
def _validated():
    with lavapipe():
        yield


def test_a_software_driver_is_listed_and_used_only_by_number(glm5):
    assert re.search(r"^cpu .*\nvulkan:0 +llvmpipe.*software", run("devices").stdout)
    call = ["chat", "-m", glm5, "--max-tokens", 1, "Hi", "--device"]
    assert "software driver" in run(*call, DEVICE).stderr
    assert "no GPU that gloam can use" in failure(*call, "vulkan")
    assert "there is no vulkan:1" in failure(*call, "vulkan:1")
    assert "there is no device" in failure(*call, "vulkan:first", status=2)
    assert "--gpu-memory is for" in failure(*call, "cpu", "--gpu-memory", "1G", status=2)

    no_driver = {"env": {"VK_DRIVER_FILES": "/nowhere"}}
    assert "no Vulkan driver" in failure(*call, "vulkan", **no_driver)
    listing = run("devices", **no_driver)
    assert listing.stdout.count("\n") == 1
    assert "no Vulkan driver" in listing.stderr


def test_glm_asr(glm_asr, dusk):
    ids, expected = glm_asr.logits(read_audio(dusk))
    assert largest_difference(trace(glm_asr.folder, ids, "--audio", dusk, *ON_GPU)["logits"], expected) < EXACT


@pytest.mark.parametrize(
    "config", [TINY, {**TINY, **AWKWARD, "index_topk": 130}, flash_config()], ids=["sparse", "awkward sizes", "flash"]
)
def test_glm5(tmp_path, config):
    tensors = random_tensors(config)
    logits = trace(save(tmp_path, config, tensors), SOME_IDS, *ON_GPU)["logits"]
    assert largest_difference(logits, reference_logits(config, tensors, SOME_IDS)) < EXACT


def test_experts_that_do_not_fit_are_left_to_the_cpu(glm5):
    info = ["info", glm5, "--precision", "f32", *ON_GPU]
    roomy = run(*info).stdout
    assert re.search(r"experts +[\d,]+ on the GPU", roomy)
    megabytes = float(re.search(r"GPU, f32 +([\d.]+) MB", roomy)[1])
    tight = ["--gpu-memory", f"{megabytes + 1}M"]
    assert re.search("on the CPU +the experts", run(*info, *tight).stdout)
    logits = trace(glm5, SOME_IDS, *ON_GPU, *tight)["logits"]
    assert largest_difference(logits, reference_logits(TINY, random_tensors(TINY), SOME_IDS)) < EXACT


def test_batches_drafts_and_shared_prefixes_give_the_cpus_answers(glm5):
    requests = [{"prompt": SOME_IDS[:length], "max_tokens": 16, "temperature": 0} for length in (3, 60, 140)]

    def answers(*options):
        with serving("--chat", glm5, "--precision", "f32", *options) as server, ThreadPoolExecutor() as pool:
            replies = pool.map(lambda request: server.ask("POST", TEXT, request | {"stop_token_ids": []}), requests)
            return [json.loads(reply.body)["choices"][0]["text"] for reply in replies]

    expected = answers("--draft", 0)
    assert all(len(text) > 8 for text in expected)
    assert answers("--draft", 3, *ON_GPU) == expected


def test_every_stage_of_glm_tts(glm_tts):
    expected = load_file(cases.EXPECTED)
    voice = stage("voice", glm_tts, cases.voice_inputs(), DEVICE)
    assert voice["voice_codes"].tolist() == expected["voice_codes"].tolist()
    ours = {
        "pooled": voice["pooled"],
        "logits": stage("llama", glm_tts, {"ids": cases.llama_ids()}, DEVICE)["logits"][-4:, ::64],
        "mel_37": stage("flow", glm_tts, cases.flow_inputs(37) | {"steps": [10]}, DEVICE)["mel"],
    }
    vocoded = stage("vocoder", glm_tts, cases.vocoder_inputs(6), DEVICE)
    for name, values in (ours | {"source": vocoded["source"], "sound": vocoded["sound"]}).items():
        assert largest_difference(values, expected[name]) < EXACT, name


def test_whisper_gives_the_cpus_text_and_word_times(whisper_tiny, dusk):
    [on_cpu], [on_gpu] = (transcripts(whisper_tiny, dusk, "--word-times", *device) for device in ([], ON_GPU))
    assert on_gpu["text"] == on_cpu["text"]
    assert plain_words(on_gpu["text"]).endswith(DUSK_WORDS[-40:])
    starts = [torch.tensor([word["start"] for word in each["words"]]) for each in (on_cpu, on_gpu)]
    assert (starts[0] - starts[1]).abs().median() < 0.01


def test_smollm2_gives_the_greedy_tokens(smollm2, smollm2_answer):
    result = run("chat", "-m", smollm2, "--precision", "f32", "--max-tokens", 24, smollm2_answer["question"], *ON_GPU)
    assert len(result.stdout) > 60
    assert smollm2_answer["text"].startswith(result.stdout.rstrip("\n"))


@pytest.mark.parametrize("variant", ["plain", "integers", "cooperative"])
def test_the_default_precision_diverges_at_most_twice_as_far_as_on_the_cpu(smollm2, smollm2_answer, variant):
    theirs = smollm2_answer["logits"][:64].log_softmax(1)

    def divergence(*device):
        traced = trace(
            smollm2, smollm2_answer["ids"][:64], *device, precision=None, env={"GLOAM_VULKAN_MATMUL": variant}
        )
        return float((theirs.exp() * (theirs - traced["logits"].log_softmax(1))).sum(1).mean())

    on_cpu, on_gpu = divergence(), divergence(*ON_GPU)
    print(f"mean KL divergence: {on_gpu:.5f} with {variant}, {on_cpu:.5f} on the CPU")
    assert on_gpu <= 2 * on_cpu


def test_a_token_is_one_submission_that_reads_each_weight_once(smollm2):
    call = ["bench", "-m", smollm2, "--stages", "decode", "--decode", 4, "--repeats", 1, "--json", *ON_GPU]
    figures = json.loads(run(*call).stdout)
    assert (figures["decode_submissions"], figures["decode_allocations"]) == (1, 0)
    # Its weights as Q8_0, whose rows of 612 bytes are padded to 624.
    assert 1 <= figures["decode_resident_bytes"] / (134.5e6 * 34 / 32) <= 624 / 612
    assert 1 <= figures["decode_bytes_read"] / figures["decode_resident_bytes"] <= 1.1
    assert figures["decode_host_bytes"] < 1.05 * 4 * 49152  # Little but the logits.


def test_too_little_memory_is_refused_before_loading(smollm2):
    message = failure("chat", "-m", smollm2, "Hi", "--precision", "f32", "--gpu-memory", "300M", *ON_GPU)
    assert re.search("needs .* of the GPU's memory at f32, but only 300 MB .* --precision bf16", message)
    assert "will not start" in run("info", smollm2, "--gpu-memory", "100M", *ON_GPU).stderr
    # A software driver's memory is the process's, as an integrated GPU's is the host's.
    assert "only 100 MB is available" in failure("chat", "-m", smollm2, "Hi", "--memory", "100M", *ON_GPU)


def test_kept_prompts_give_their_memory_to_a_request_that_needs_it(llama):
    with serving("--chat", llama.folder, *ON_GPU, "--gpu-memory", "2M") as server:
        for prompt in [*([token] * 100 for token in range(32)), [40] * 500]:
            assert server.ask("POST", TEXT, {"prompt": prompt, "max_tokens": 1}).status == 200


def test_the_server_outlives_a_lack_of_memory_and_a_lost_device(tmp_path):
    sign = tmp_path / "lost"
    variables = {"LOSES_THE_GPU": sign}
    sizes = {"num_hidden_layers": 4, "num_key_value_heads": 4, "head_dim": 512}  # Its cache takes 64 kB a token.
    folder = TinyLlama(tmp_path / "model", **sizes).folder
    with serving("--chat", folder, *ON_GPU, "--gpu-memory", "90M", "--precision", "f32", env=variables) as server:
        assert server.ask("POST", TEXT, BRIEF).status == 200
        too_long = {"prompt": [5] * 2000, "max_tokens": 1}
        assert "the GPU ran out of memory" in server.refusal(500, "POST", TEXT, too_long)["message"]
        assert server.ask("POST", TEXT, BRIEF).status == 200
        sign.touch()
        for _ in range(2):
            assert "the GPU was lost" in server.refusal(500, "POST", TEXT, BRIEF)["message"]
        assert server.ask("GET", "/v1/models").status == 200
