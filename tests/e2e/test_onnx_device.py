"""Running in ONNX Runtime, and other programs' view of our packages."""

import json
import subprocess
import sys

import numpy as np
import pytest

from harness import DUSK_WORDS, failure, largest_difference, plain_words, run, trace, transcripts
from packages import WHEEL_RUNTIME, export
from reference.speech import read_audio, write_wav
from tiny import EXACT, TinyGlmAsr

QUESTION = "What is the capital of France?"


def spoken(transcript):
    return [(segment["start"], segment["tokens"]) for segment in transcript["segments"]]


def test_whisper_gives_the_text_of_the_cpu_back_end(whisper_tiny, dusk, tmp_path):
    [expected] = transcripts(whisper_tiny, dusk, "--precision", "f32")
    [from_package] = transcripts(export(whisper_tiny, tmp_path, "--precision", "f32"), dusk)
    [on_device] = transcripts(whisper_tiny, dusk, "--precision", "f32", "--device", "onnx:cpu")
    assert spoken(from_package) == spoken(on_device) == spoken(expected)


@pytest.fixture(scope="module")
def smollm2_package(smollm2, tmp_path_factory):
    return export(smollm2, tmp_path_factory.mktemp("package"), "--precision", "f32")


def test_smollm2_gives_the_text_of_the_cpu_back_end(smollm2, smollm2_package):
    expected = run("chat", "-m", smollm2, "--precision", "f32", "--max-tokens", 40, QUESTION).stdout
    assert run("chat", "-m", smollm2_package, "--max-tokens", 40, QUESTION).stdout == expected
    assert "Paris" in expected


def test_a_checkpoint_runs_on_a_provider(glm_asr, dusk):
    ids, expected = glm_asr.logits(read_audio(dusk))
    logits = trace(glm_asr.folder, ids, "--audio", dusk, "--device", "onnx:CPUExecutionProvider")["logits"]
    assert largest_difference(logits, expected) < EXACT


def test_releasing_each_stage_changes_no_text(dusk, tmp_path):
    glm_asr = TinyGlmAsr(tmp_path / "model", tie_word_embeddings=False)
    call = [write_wav(tmp_path / "a.wav", np.tile(read_audio(dusk), 2)), "--device", "onnx:cpu", "--max-tokens", 4]
    expected = transcripts(glm_asr.folder, *call)
    assert transcripts(glm_asr.folder, *call, "--one-stage-at-a-time", "--batch", 3) == expected
    assert expected[0]["text"]


def test_a_missing_provider_is_an_error_that_lists_the_others(llama):
    assert 'no provider "cuda"; it has: onnx:cpu' in failure("bench", "-m", llama.folder, "--device", "onnx:cuda")


def test_another_build_of_the_runtime_can_be_named(llama):
    call = ["bench", "-m", llama.folder, "--repeats", 1, "--json", "--device"]
    assert json.loads(run(*call, "onnx:cpu", env={"GLOAM_ONNXRUNTIME": WHEEL_RUNTIME}).stdout)["decode_tok_s"] > 0
    # That build has a provider which takes none of our operators, and would leave them all to the CPU.
    assert "can run no part" in failure(*call, "onnx:azure", env={"GLOAM_ONNXRUNTIME": WHEEL_RUNTIME})
    assert "GLOAM_ONNXRUNTIME" in failure(*call, "onnx:cpu", env={"GLOAM_ONNXRUNTIME": "missing.so"})


def in_own_process(script, *arguments):
    """Each of these programs loads ONNX Runtime in its own way."""
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


PROMPT = f"<|im_start|>user\n{QUESTION}<|im_end|>\n<|im_start|>assistant\n"
ORT_GENAI = """
import sys, onnxruntime_genai as og
model = og.Model(sys.argv[1])
tokenizer, params = og.Tokenizer(model), og.GeneratorParams(model)
params.set_search_options(max_length=200)
generator, prompt = og.Generator(model, params), tokenizer.encode(sys.argv[2])
generator.append_tokens(prompt)
while not generator.is_done():
    generator.generate_next_token()
print(tokenizer.decode(generator.get_sequence(0)[len(prompt):]))
"""
ORT_GENAI_SPEECH = """
import sys, onnxruntime_genai as og
model = og.Model(sys.argv[1])
processor, generator = model.create_multimodal_processor(), og.Generator(model, og.GeneratorParams(model))
prompt = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
generator.set_inputs(processor([prompt], audios=og.Audios.open(sys.argv[2])))
while not generator.is_done():
    generator.generate_next_token()
print(processor.decode(generator.get_sequence(0)[4:]))
"""
ONNX_GENAI = """
import sys, onnx_genai
engine = onnx_genai.Engine.from_dir(sys.argv[1])
if sys.argv[2:]:
    result = engine.generate(sys.argv[2], max_tokens=200, temperature=0.0)
    print(result.text, result.finish_reason)
"""


def test_onnxruntime_genai_generates_from_our_package(smollm2, tmp_path):
    package = export(smollm2, tmp_path, "--runtime", "ort-genai")
    assert in_own_process(ORT_GENAI, package, PROMPT).startswith("The capital of France is Paris")
    assert "Paris" in run("chat", "-m", package, "--max-tokens", 20, QUESTION).stdout


def test_onnxruntime_genai_transcribes_with_our_whisper(whisper_base, dusk, tmp_path):
    package = export(whisper_base, tmp_path, "--runtime", "ort-genai")
    assert plain_words(in_own_process(ORT_GENAI_SPEECH, package, dusk)) == DUSK_WORDS
    assert "onnxruntime-genai" in failure("transcribe", "-m", package, dusk)


def test_onnx_genai_generates_from_our_package_up_to_its_eos(smollm2_package):
    answer = in_own_process(ONNX_GENAI, smollm2_package, PROMPT)
    assert answer.startswith("The capital of France is Paris")
    assert "eos" in answer.split()[-1].lower()


def test_onnx_genai_loads_our_speech_packages(glm_asr, whisper_tiny, tmp_path):
    for name, model in {"glm": glm_asr.folder, "whisper": whisper_tiny}.items():
        assert in_own_process(ONNX_GENAI, export(model, tmp_path / name)) == ""
