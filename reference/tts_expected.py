"""Writes what GLM-TTS's own modules give for tts_cases.py: python -m reference.tts_expected CHECKOUT"""

import ast
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import tiktoken
import torch
from safetensors.torch import save_file

from reference import tts_cases as cases
from reference.checkpoints import GLM_SPLIT, Tensors
from reference.glm_tts import CODES, TINY, save_glm_tts, text_ranks
from reference.speech import read_audio
from reference.upstream_tts import Upstream


def injected_noise(for_flow: Callable[[], Any], for_source: Callable[[], Any]) -> Any:
    """HiFT also draws noise of one channel, which never reaches its output."""

    def randn_like(like: Any) -> Any:
        noise = for_flow() if like.shape[-1] == 80 else for_source()
        return noise.flatten()[: like.numel()].reshape(like.shape).clone()

    return mock.patch("torch.randn_like", randn_like)


def injected_uniforms(uniforms: Iterator[float]) -> Any:
    def multinomial(weights: Any, *_: object, **__: object) -> Any:
        sums = weights.double().cumsum(0)
        return torch.searchsorted(sums, next(uniforms) * sums[-1:], right=True)

    return mock.patch.object(torch.Tensor, "multinomial", multinomial)


def stages(upstream: Upstream) -> Tensors:
    results = upstream.voice(**cases.voice_inputs())
    logits = upstream.llm.llama(cases.llama_ids()[None]).logits[0, -4:]
    results["logits"] = logits[:, [TINY.end_audio, *range(TINY.first_code, TINY.first_code + CODES)]][:, ::64]
    for count, steps in ((37, 10), (8, 3)):
        flow = cases.flow_inputs(count)
        with injected_noise(flow["noise"].clone, torch.empty):
            results[f"mel_{count}"] = upstream.mel(flow, flow["codes"], steps)
    short, long = cases.vocoder_inputs(6), cases.vocoder_inputs(600)
    with injected_noise(torch.empty, short["noise"].clone):
        sound, source = upstream.hift.model.inference(short["mel"].T[None])
    pitch = upstream.hift.model.f0_predictor(short["mel"].T[None])
    assert pitch.min() < 10 < pitch.max(), "both voiced and unvoiced frames are needed"
    filtered = upstream.hift.model.decode(long["mel"].T[None], long["source"][None, None])
    return results | {"source": source[0, 0], "sound": sound[0], "filtered": filtered[0, ::29]}


def long_voice(upstream: Upstream, recording: Path) -> Tensors:
    slices = torch.from_numpy(read_audio(recording)).split(30 * 16000)
    codes, pooled = map(torch.cat, zip(*map(upstream.tokenize, slices), strict=True))
    return {"long_voice_codes": codes.short(), "long_voice_pooled": pooled[::13]}


def samplings(upstream: Upstream) -> Any:
    inputs, choices = cases.sampler_inputs(), []
    for temperature, top_k, top_p, window, threshold in cases.SAMPLINGS:
        chosen: list[int] = []
        with injected_uniforms(iter(inputs["uniforms"].tolist())):
            for row in inputs["logits"]:
                token = upstream.common.ras_sampling(row, chosen, 0, top_p, top_k, window, threshold, temperature)
                chosen.append(int(token))
        choices.append(chosen)
    return torch.tensor(choices, dtype=torch.int16)


def context_function(checkout: Path) -> Any:
    """The script that holds it imports the whole text front end, so only this function is run."""
    script = ast.parse((checkout / "glmtts_inference.py").read_text())
    names = ("MAX_LLM_SEQ_INP_LEN", "def get_cached_prompt")
    script.body = [node for node in script.body if ast.unparse(node).startswith(names)]
    scope: dict[str, Any] = {"torch": torch, "DEVICE": "cpu"}
    exec(ast.unparse(script), scope)
    return scope["get_cached_prompt"]


def narration(upstream: Upstream, context: Any, recording: Path) -> Tensors:
    recordings = (read_audio(recording, rate)[: cases.VOICE_SECONDS * rate] for rate in (16000, cases.SPEECH_RATE))
    voice = upstream.voice(*map(torch.from_numpy, recordings))
    encode = tiktoken.Encoding("tiny", pat_str=GLM_SPLIT, mergeable_ranks=text_ranks(TINY), special_tokens={}).encode
    held: dict[str, list[Any]] = {
        "cache_text": [""],
        "cache_text_token": [torch.tensor([encode(cases.TRANSCRIPT + " ")])],
        "cache_speech_token": [voice["voice_codes"].tolist()],
    }
    normals = cache(cases.seeded_normals)
    offline, streamed = [], []
    for piece in cases.PIECES:
        text = torch.tensor([encode(piece)])
        earlier_text, earlier_codes = (ids[0].tolist() for ids in context(held, text))
        with injected_uniforms(cases.seeded_uniforms(cases.SEED)):
            codes = upstream.speech_codes(earlier_text, text[0].tolist(), earlier_codes, *cases.RATIOS)
        for values, value in zip(held.values(), (piece, text, codes.tolist()), strict=True):
            values.append(value)
        with injected_noise(lambda: normals(cases.SEED + 1, 160_000), lambda: normals(cases.SEED + 2, 3_500_000)):
            offline.append(upstream.sound(upstream.mel(voice, codes)))
            streamed.append(upstream.streamed_sound(voice, codes))
    assert len(held["cache_text"]) <= len(cases.PIECES), "no piece was forgotten"
    return {
        "narration": cases.band_levels(torch.cat(offline)).half(),
        "streamed_narration": cases.band_levels(torch.cat(streamed)).half(),
    }


def main() -> None:
    checkout = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        upstream = Upstream(checkout, save_glm_tts(Path(folder), TINY), TINY)
        recording = cases.save_long_voice(Path(folder) / "voice.wav")
        results = stages(upstream) | long_voice(upstream, recording) | {"samplings": samplings(upstream)}
        results |= narration(upstream, context_function(checkout), recording)
    save_file({name: tensor.contiguous() for name, tensor in results.items()}, cases.EXPECTED)


if __name__ == "__main__":
    main()
