"""The cuda device, against the same references as the cpu device. Most of these need a GPU."""

import json
import re
import shutil
import struct
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from harness import (
    CUDA_CHECK,
    DUSK_WORDS,
    correlation,
    edit_json,
    failure,
    largest_difference,
    plain_words,
    run,
    start,
    trace,
    transcripts,
)
from reference.glm5 import as_colibri
from reference.speech import GLOAM, read_audio
from speaking import BRIEF, spoken
from tiny import EXACT, LLAMA3_ROPE, SOME_IDS, TinyLlama, TinyWhisper
from tiny_glm5 import AWKWARD, TINY, flash_config, random_tensors, reference_logits, save

CUDA = ("--device", "cuda")
on_gpu = pytest.mark.usefixtures("gpu")


def test_without_a_gpu_the_cause_is_named_before_any_download():
    message = failure("chat", "-m", "no/such-model", *CUDA, "Hi", env={"CUDA_VISIBLE_DEVICES": ""})
    causes = ("there is no NVIDIA driver", "shows no GPU", "driver is for CUDA") if CUDA_CHECK.exists() else ("nvcc",)
    assert any(cause in message for cause in causes), message
    assert "--device cpu" in message


def test_without_the_module_only_the_cuda_device_is_missing(llama, tmp_path):
    call = [shutil.copy(GLOAM, tmp_path), "trace", "-m", llama.folder, "--ids", "1", "-o", tmp_path / "trace"]
    subprocess.run(call, check=True)
    refused = subprocess.run([*call, *CUDA], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "needs libgloam_cuda.so, which this build lacks" in refused.stderr


@on_gpu
def test_each_operation_against_the_cpu_back_end():
    subprocess.run(CUDA_CHECK, check=True)


@on_gpu
@pytest.mark.real
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_each_operation_under_the_sanitizer(tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    # One check asks for more memory than there is, on purpose.
    options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    subprocess.run(["compute-sanitizer", *options, CUDA_CHECK], check=True)


@on_gpu
def test_glm_asr(glm_asr, dusk):
    ids, expected = glm_asr.logits(read_audio(dusk))
    assert largest_difference(trace(glm_asr.folder, ids, "--audio", dusk, *CUDA)["logits"], expected) < EXACT
    for precision, least in (("bf16", 0.9999), ("int8", 0.999), ("int4", 0.95)):
        logits = trace(glm_asr.folder, ids, "--audio", dusk, *CUDA, precision=precision)["logits"]
        assert correlation(logits, expected) > least, precision


@on_gpu
def test_whisper(dusk, tmp_path):
    expected = TinyWhisper(tmp_path).logits(read_audio(dusk), SOME_IDS)
    assert largest_difference(trace(tmp_path, SOME_IDS, "--audio", dusk, *CUDA)["logits"], expected) < EXACT


@on_gpu
def test_whisper_hears_real_words(whisper_base, dusk):
    for transcript in transcripts(whisper_base, dusk, dusk, *CUDA):
        assert plain_words(transcript["text"]) == DUSK_WORDS


@on_gpu
@pytest.mark.parametrize(
    ("kind", "changes"), [("Llama", {"rope_parameters": LLAMA3_ROPE, "mlp_bias": True}), ("Qwen2", {"head_dim": 24})]
)
def test_llama_and_qwen2(tmp_path, kind, changes):
    model = TinyLlama(tmp_path, kind, **changes)
    assert largest_difference(trace(tmp_path, SOME_IDS, *CUDA)["logits"], model.logits(SOME_IDS)) < EXACT


@on_gpu
@pytest.mark.parametrize(
    "config", [TINY, {**TINY, **AWKWARD, "index_topk": 130}, flash_config()], ids=["glm-5", "awkward sizes", "flash"]
)
def test_glm5(tmp_path, config):
    tensors = random_tensors(config)
    ours = trace(save(tmp_path, config, tensors), SOME_IDS, *CUDA)
    assert largest_difference(ours["logits"], reference_logits(config, tensors, SOME_IDS)) < EXACT
    on_cpu = trace(tmp_path, SOME_IDS)
    assert ours.keys() == on_cpu.keys()
    assert largest_difference(ours["draft.logits"], on_cpu["draft.logits"]) < EXACT


@on_gpu
def test_glm5_in_an_int4_container(tmp_path):
    stored, values = as_colibri(TINY, random_tensors(TINY), 64)
    ours = trace(save(tmp_path, TINY, stored, container=True), SOME_IDS[:24], *CUDA, precision="int8")["logits"]
    # Rounding can tip a choice of experts, so it is judged by the median row.
    assert torch.tensor(list(map(correlation, ours, reference_logits(TINY, values, SOME_IDS[:24])))).median() > 0.995


@on_gpu
@pytest.mark.parametrize("sampling", [["--temperature", 0], ["--seed", 3, "--top-k", 30]])
def test_a_chat_with_drafts_says_what_it_does_on_the_cpu(glm5, sampling):
    call = ["chat", "-m", glm5, "--precision", "f32", "--reasoning-effort", "none", "--max-tokens", 30, *sampling, "Hi"]
    expected = run(*call, "--draft", 0).stdout
    assert expected.strip()
    assert run(*call, "--draft", 2, *CUDA).stdout == expected


@on_gpu
def test_a_server_with_two_models(llama, glm_tts):
    """Each model has a thread and a stream of its own."""

    def answers(*device):
        models = ["--chat", llama.folder, "--chat-format", "chatml", "--tts", glm_tts]
        with start("serve", "--port", 0, *models, "--precision", "f32", *device) as server:
            try:
                url = (
                    next(line for line in server.stderr if b"listening on" in line).split(b"on ")[1].split()[0].decode()
                )

                def post(path, body):
                    request = urllib.request.Request(url + path, json.dumps(body).encode())
                    request.add_header("Content-Type", "application/json")
                    with urllib.request.urlopen(request, timeout=300) as response:
                        return response.read()

                def complete(index):
                    body = {"prompt": SOME_IDS[: 100 + index], "max_tokens": 20, "temperature": 0, "logit_bias": {7: 2}}
                    return json.loads(post("/v1/completions", body))["choices"][0]["text"]

                with ThreadPoolExecutor(7) as pool:
                    sound = pool.submit(post, "/v1/audio/speech", {"input": "Hi.", "response_format": "pcm"})
                    return list(pool.map(complete, range(6))), len(sound.result())
            finally:
                server.kill()

    assert answers(*CUDA) == answers()


@on_gpu
def test_a_model_that_is_too_large_is_refused_before_it_is_read(tmp_path):
    """Its weights are a hole in a file."""
    model = TinyLlama(tmp_path, tie_word_embeddings=True, num_hidden_layers=1).model
    sizes = {"hidden_size": 1 << 16, "intermediate_size": 1 << 19}
    edit_json(tmp_path / "config.json", **sizes)
    larger = {getattr(model.config, key): size for key, size in sizes.items()}
    header, end = {}, 0
    for name, tensor in model.state_dict().items():
        shape = torch.Size(larger.get(extent, extent) for extent in tensor.shape)
        header[name] = {"dtype": "BF16", "shape": list(shape), "data_offsets": [end, end := end + 2 * shape.numel()]}
    with (tmp_path / "model.safetensors").open("wb") as file:
        text = json.dumps(header).encode()
        file.truncate(file.write(struct.pack("<Q", len(text)) + text) + end)
    message = failure("bench", "-m", tmp_path, "--precision", "f32", *CUDA)
    assert re.search(r"needs 41\d(\.\d)? GB of GPU memory at f32, but the .* has only .* free", message), message


@on_gpu
def test_speaking_at_the_default_precision(glm_tts):
    sound, _ = spoken(glm_tts, "Good evening.", *BRIEF, *CUDA)
    assert len(sound) == len(spoken(glm_tts, "Good evening.", *BRIEF)[0])
    assert sound.abs().max() > 0


@on_gpu
def test_a_package_is_sent_to_onnx_runtime(llama, tmp_path):
    run("export", llama.folder, "-o", tmp_path)
    assert "--device onnx:cuda" in failure("bench", "-m", tmp_path, *CUDA, status=2)
