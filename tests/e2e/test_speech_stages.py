"""Each stage of GLM-TTS, and then the whole, against what its own modules gave for the same random weights."""

import base64
import json

import pytest
import tiktoken
from safetensors.torch import load_file

from harness import largest_difference, probe, run
from reference import tts_cases as cases
from reference.checkpoints import GLM_SPLIT
from speaking import spoken, stage
from test_text import texts

TOLERANCE = 2e-4


@pytest.fixture(scope="module")
def expected():
    return load_file(cases.EXPECTED)


@pytest.fixture(scope="module", params=["cpu", "onnx:cpu", "package"])
def target(request, glm_tts, tmp_path_factory):
    """A model's folder, and the device."""
    if request.param != "package":
        return glm_tts, request.param
    package = tmp_path_factory.mktemp("tts-package")
    run("export", glm_tts, "--precision", "f32", "-o", package)
    return package, "cpu"


def test_the_voice(target, expected):
    ours = stage("voice", target[0], cases.voice_inputs(), target[1])
    assert ours["voice_codes"].tolist() == expected["voice_codes"].tolist()
    assert largest_difference(ours["voice_mel"], expected["voice_mel"]) < TOLERANCE
    assert largest_difference(ours["fbank"], expected["fbank"]) < TOLERANCE


def test_the_vectors_that_the_codes_are_nearest_to(glm_tts, expected):
    assert largest_difference(stage("voice", glm_tts, cases.voice_inputs())["pooled"], expected["pooled"]) < TOLERANCE


def test_a_voice_of_many_blocks(glm_tts, target, expected, tmp_path):
    recording = cases.save_long_voice(tmp_path / "voice.wav")
    run("trace", "-m", target[0], "--device", target[1], "--audio", recording, "-o", tmp_path / "trace")
    ours = load_file(tmp_path / "trace")
    assert ours["voice.codes"].flatten().tolist() == expected["long_voice_codes"].tolist()
    if target == (glm_tts, "cpu"):  # ONNX graphs give only their outputs.
        assert largest_difference(ours["voice.pooled"][::13], expected["long_voice_pooled"]) < TOLERANCE


def test_the_llama(target, expected):
    logits = stage("llama", target[0], {"ids": cases.llama_ids()}, target[1])["logits"]
    assert logits.shape[1] == 32769
    assert largest_difference(logits[-4:, ::64], expected["logits"]) < TOLERANCE


@pytest.mark.parametrize(("codes", "steps"), [(37, 10), (8, 3)])
def test_the_flow(target, expected, codes, steps):
    mel = stage("flow", target[0], cases.flow_inputs(codes) | {"steps": [steps]}, target[1])["mel"]
    assert largest_difference(mel, expected[f"mel_{codes}"]) < TOLERANCE


def test_the_flow_at_the_default_precision(glm_tts, expected):
    mel = stage("flow", glm_tts, cases.flow_inputs(37) | {"steps": [10]}, precision="default")["mel"]
    assert 0 < (mel - expected["mel_37"]).norm() / expected["mel_37"].norm() < 0.01


def test_the_vocoder(target, expected):
    short = stage("vocoder", target[0], cases.vocoder_inputs(6), target[1])
    assert largest_difference(short["source"], expected["source"]) < TOLERANCE
    assert largest_difference(short["sound"], expected["sound"]) < TOLERANCE
    # Longer than one window of the filter. The source is given, since its phase drifts in F32.
    long = stage("vocoder", target[0], cases.vocoder_inputs(600), target[1])
    assert largest_difference(long["filtered"][::29], expected["filtered"]) < TOLERANCE


@pytest.mark.parametrize("index", range(len(cases.SAMPLINGS)))
def test_the_sampler(glm_tts, expected, index):
    *settings, threshold = cases.SAMPLINGS[index]
    inputs = cases.sampler_inputs() | {"settings": [*settings, round(100 * threshold)]}
    assert stage("sampler", glm_tts, inputs)["choices"].tolist() == expected["samplings"][index].tolist()


@pytest.mark.parametrize(("streaming", "name"), [("pieces", "narration"), ("chunks", "streamed_narration")])
def test_a_whole_narration(glm_tts, expected, tmp_path, streaming, name):
    """One other code, or one piece more or less of context, would change all that follows."""
    (tmp_path / "v").mkdir()
    cases.save_long_voice(tmp_path / "v/sample.wav")
    voice = {"format": 1, "recording": "sample.wav", "start": 0, "end": cases.VOICE_SECONDS, "created_at": 0}
    (tmp_path / "v/voice.json").write_text(json.dumps(voice | {"transcript": cases.TRANSCRIPT}))
    options = ["--seed", cases.SEED, "--min-ratio", cases.RATIOS[0], "--max-ratio", cases.RATIOS[1]]
    options += ["--voice", "v", "--precision", "f32", "--stream", streaming]
    sound, _ = spoken(glm_tts, " ".join(cases.PIECES), *options, env={"GLOAM_VOICES": tmp_path})
    assert largest_difference(cases.band_levels(sound), expected[name].float()) < 0.05


def test_the_tokenizer_matches_tiktoken(shared):
    folder = shared / "glm/glm-4"
    lines = (line.split() for line in (folder / "tokenizer.model").read_text().splitlines())
    ranks = {base64.b64decode(piece): int(rank) for piece, rank in lines}
    encoding = tiktoken.Encoding("glm-4", pat_str=GLM_SPLIT, mergeable_ranks=ranks, special_tokens={})
    samples = [*texts(), (shared / "speech/transcripts.tsv").read_text()]
    ours = probe({"tokenizer": str(folder), "ranks": True, "texts": samples})
    assert [result["ids"] for result in ours] == [encoding.encode(text) for text in samples]
    assert [result["decoded"] for result in ours] == samples
