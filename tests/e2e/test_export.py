"""Exported graphs, in stock ONNX Runtime, against transformers."""

import numpy as np
import onnx
import pytest
import torch

from harness import GLM_ASR, WEATHER_TOKENS, correlation, largest_difference, run, trace, transcripts
from packages import WHEEL_RUNTIME, CachedDecoder, Graph, export, run_workflow
from reference.checkpoints import log_mel, original_glm_asr, save_checkpoint
from reference.speech import read_audio
from tiny import EXACT, SOME_IDS, TinyGlmAsr, TinyLlama, TinyWhisper

PREFILLED = -3  # The rest go in one at a time, through the cache.


def padded_on_the_left(rows):
    width = max(map(len, rows))
    return (np.array([[0] * (width - len(row)) + part(row) for row in rows]) for part in (list, lambda r: [1] * len(r)))


def assert_logits(steps, expected):
    for row, wanted in zip(np.concatenate(steps, axis=1), expected, strict=True):
        assert largest_difference(row[-len(wanted) :], wanted.numpy()) < EXACT


@pytest.mark.parametrize("layout", ["current", "original"])
def test_glm_asr_with_a_batch_of_two(glm_asr, dusk, tmp_path, layout):
    source = glm_asr.folder
    if layout == "original":
        source = save_checkpoint(tmp_path / "source", *original_glm_asr(glm_asr.config, glm_asr.tensors))
    package = export(source, tmp_path / "package", "--precision", "f32")
    clips = [np.tile(read_audio(dusk), 5), read_audio(dusk)[:16000]]  # Two windows, and one.
    prompts, expected = zip(*map(glm_asr.logits, clips), strict=True)
    features, frame_mask = (torch.cat(parts) for parts in zip(*(log_mel(clip, 128) for clip in clips), strict=True))

    heard = Graph(package / "audio_encoder/model.onnx")(input_features=features, input_features_mask=frame_mask.long())
    assert heard["audio_feature_lengths"].tolist() == [375, prompts[0].count(glm_asr.placeholder) - 375, 12]
    embedding, decoder = Graph(package / "embedding/model.onnx"), CachedDecoder(package / "decoder/model.onnx", 2)
    ids, mask = padded_on_the_left(prompts)
    embeds = embedding(input_ids=ids[:, :PREFILLED], audio_features=heard["audio_features"])
    steps = [decoder.extend(mask[:, :PREFILLED], **embeds)]
    for column in ids.T[PREFILLED:]:
        steps.append(decoder.extend(**embedding(input_ids=column[:, None], audio_features=heard["audio_features"][:0])))
    assert_logits(steps, expected)


def test_the_encoder_uses_the_standard_attention_plainly(glm_asr, tmp_path):
    model = onnx.load(export(glm_asr.folder, tmp_path) / "audio_encoder/model.onnx", load_external_data=False)
    assert (model.ir_version, {o.domain: o.version for o in model.opset_import}) == (11, {"": 24, "com.microsoft": 1})
    attentions = [(n.domain, len(n.input), len(n.output)) for n in model.graph.node if "Attention" in n.op_type]
    assert attentions == [("", 3, 1)] * 2
    offsets = [int(e.value) for tensor in model.graph.initializer for e in tensor.external_data if e.key == "offset"]
    assert {offset % 256 for offset in offsets} == {0}


@pytest.mark.parametrize(("kind", "tied"), [("Llama", True), ("Qwen2", False)])
def test_llama_with_a_batch_of_two(tmp_path, kind, tied):
    model = TinyLlama(tmp_path / "source", kind, tie_word_embeddings=tied)
    decoder = CachedDecoder(export(model.folder, tmp_path / "package", "--precision", "f32") / "model.onnx", 2)
    prompts = [SOME_IDS[:9], SOME_IDS]
    ids, mask = padded_on_the_left(prompts)
    steps = [decoder.extend(mask[:, :PREFILLED], input_ids=ids[:, :PREFILLED])]
    steps += [decoder.extend(input_ids=ids[:, PREFILLED:-1]), decoder.extend(input_ids=ids[:, -1:])]
    assert_logits(steps, map(model.logits, prompts))


def test_whisper_with_a_batch_of_two(dusk, tmp_path):
    model = TinyWhisper(tmp_path / "source")
    package = export(model.folder, tmp_path / "package", "--precision", "f32")
    clips, ids = [read_audio(dusk), read_audio(dusk)[::-1].copy()], np.array([SOME_IDS[:9], SOME_IDS[9:18]])
    states = Graph(package / "encoder/model.onnx")(input_features=torch.cat([log_mel(clip, 128)[0] for clip in clips]))
    decoder = CachedDecoder(package / "decoder/model.onnx", 2)
    steps = [decoder.extend(decoder_input_ids=part, **states) for part in np.split(ids, [6, 8], axis=1)]
    assert_logits(steps, map(model.logits, clips, ids.tolist()))


@pytest.mark.parametrize(("precision", "least"), [("f16", 0.9999), ("int8", 0.999), ("int4", 0.95)])
def test_lower_precisions_stay_close(glm_asr, dusk, tmp_path, precision, least):
    ids, expected = glm_asr.logits(read_audio(dusk))
    package = export(glm_asr.folder, tmp_path, "--precision", precision)
    logits = trace(package, ids, "--audio", dusk, env={"GLOAM_ONNXRUNTIME": WHEEL_RUNTIME})["logits"]
    assert correlation(logits, expected) > least


def test_bf16_exports_but_does_not_run_on_a_cpu(llama, tmp_path):
    package = export(llama.folder, tmp_path, "--precision", "bf16")
    weights = {tensor.name: tensor for tensor in onnx.load(package / "model.onnx").graph.initializer}
    expected = llama.model.lm_head.weight.T.bfloat16().contiguous().view(torch.int16).numpy().tobytes()
    assert weights["lm_head.weight"].raw_data == expected
    assert "cannot run on a CPU" in run("bench", "-m", package, status=1).stderr


class TestWorkflow:
    @pytest.fixture(scope="class")
    @staticmethod
    def package(llama, tmp_path_factory):
        return export(llama.folder, tmp_path_factory.mktemp("package"), "--precision", "f32")

    @pytest.fixture(scope="class")
    @staticmethod
    def greedy(llama):
        prompts = torch.tensor([SOME_IDS[:5], SOME_IDS[5:10]])
        answers = llama.model.generate(prompts, max_new_tokens=12, do_sample=False, eos_token_id=None)
        return prompts, answers[:, 5:].tolist()

    def test_it_stops_each_row_on_any_id_of_the_request(self, package, greedy):
        prompts, answers = greedy
        eos = [answers[1][7], answers[0][3]]
        ends = [min(row.index(token) for token in eos if token in row) + 1 for row in answers]
        assert run_workflow(package, prompt_tokens=prompts, max_output_tokens=12, eos_token_ids=eos) == [
            row[:end] for row, end in zip(answers, ends, strict=True)
        ]

    def test_ids_beyond_the_stated_length_do_not_stop_it(self, package, greedy):
        prompts, answers = greedy
        request = {"eos_token_ids": [402, answers[0][0]], "eos_token_lengths": 1}
        assert run_workflow(package, prompt_tokens=prompts, max_output_tokens=12, **request) == answers

    def test_its_sampler_draws_by_the_shaped_distribution(self, package):
        rows = 4000
        logits = np.full((rows, 403), -99, np.float32)
        logits[:, :4] = np.log([0.1, 0.4, 0.2, 0.3])

        def shares(temperature, top_k, top_p):
            settings = {"temperature": np.float32(temperature), "top_k": top_k, "top_p": np.float32(top_p)}
            inputs = {name: np.full(rows, value) for name, value in settings.items()}
            drawn = Graph(package / "policies/sampler.onnx")(
                logits=logits, seed=np.arange(rows), iteration=[3], **inputs
            )
            return pytest.approx(np.bincount(drawn["token"], minlength=4) / rows, abs=0.03)

        assert shares(1, 0, 1) == [0.1, 0.4, 0.2, 0.3]
        assert shares(0.5, 2, 1) == [0, 16 / 25, 0, 9 / 25]
        assert shares(1, 0, 0.75) == [0, 4 / 9, 2 / 9, 3 / 9]
        assert shares(0, 0, 1) == [0, 1, 0, 0]

    def test_glm_asr_stops_on_the_second_id_of_its_package(self, dusk, tmp_path):
        model = TinyGlmAsr(tmp_path / "source", tie_word_embeddings=False)
        inputs = model.inputs(read_audio(dusk))
        answer = model.model.generate(**inputs, max_new_tokens=9, do_sample=False)[0, -9:].tolist()
        (model.folder / "generation_config.json").write_text(f'{{"eos_token_id": [385, {answer[5]}, 385]}}')
        package = export(model.folder, tmp_path / "package", "--precision", "f32")
        emitted = run_workflow(package, prompt_tokens=inputs.pop("input_ids"), max_output_tokens=9, **inputs)
        assert emitted == [answer[: answer.index(answer[5]) + 1]]


@pytest.mark.real
def test_glm_asr_in_f16_gives_the_golden_tokens(published, weather_report, tmp_path):
    package = export(published(*GLM_ASR), tmp_path, "--precision", "f16")
    features, mask = log_mel(read_audio(weather_report), 128)
    prompt = [59253, 10, 59261, *[59260] * 138, 59262, 59253, 10, 14215, 1700, 8091, 643, 14812, 1636, 2815, 59254, 10]
    request = {"input_features": features, "input_features_mask": mask, "max_output_tokens": 128}
    assert run_workflow(package, prompt_tokens=[prompt], **request) == [[*WEATHER_TOKENS, 59253]]
    [transcript] = transcripts(package, weather_report)
    assert [token for segment in transcript["segments"] for token in segment["tokens"]] == WEATHER_TOKENS
