"""The cuda device, against PyTorch in bf16 on the same card. These need a PyTorch that was built for CUDA."""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

from bench.contest import Contender, Setting, contest, timed
from reference.checkpoints import glm_asr_config, new_glm_asr
from reference.glm_tts import FULL, save_glm_tts
from reference.speech import GLOAM

PROMPT_TOKENS = 400
DECODED_TOKENS = 128
SPOKEN_SECONDS = 10


def our_stages(*stages: str) -> dict[str, dict[str, Any]]:
    command = [str(GLOAM.with_name("cuda_check")), "bench", *stages]
    lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
    return {figures["stage"]: figures for figures in map(json.loads, lines)}


def random_glm_asr() -> Any:
    if not torch.cuda.is_available():
        sys.exit("this PyTorch has no GPU; run `python -m bench` with one that was built for CUDA")
    torch.set_grad_enabled(False)
    with torch.device("cuda"):
        return new_glm_asr(glm_asr_config({}, {})).bfloat16().eval()


def warmed(work: Contender, repeats: int) -> Contender:
    """As in cuda_check: two runs to warm up, and then a median each time."""
    work()
    work()
    return lambda: statistics.median(work() for _ in range(repeats))


def recorded(network: Callable[[Any], Any], example: Any) -> Callable[[Any], Any]:
    """The network as a CUDA graph."""
    network(example)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = network(example)

    def replay(features: Any) -> Any:
        example.copy_(features)
        graph.replay()
        return result

    return replay


def encoder(setting: Setting) -> str:
    """From a mel in the host's memory to the projected rows there."""
    model = random_glm_asr().model
    mel = torch.randn(1, 128, 3000, dtype=torch.bfloat16).pin_memory()

    def network(features: Any) -> Any:
        return model.multi_modal_projector(model.audio_tower(features).last_hidden_state.reshape(1, -1, 5120))

    def peer(run: Callable[[Any], Any]) -> Contender:
        return warmed(timed(lambda: run(mel.cuda()).cpu()), 5)

    name = f"PyTorch {torch.__version__}"
    contenders = {"gloam": lambda: float(our_stages("encoder")["encoder"]["seconds"]), name: peer(network)}
    contenders[f"{name}, CUDA graph"] = peer(recorded(network, mel.cuda()))
    plain_layers = list(model.audio_tower.layers)
    model.audio_tower.layers = torch.nn.ModuleList(torch.compile(layer) for layer in plain_layers)
    contenders[f"{name}, compiled, CUDA graph"] = peer(recorded(network, mel.cuda()))
    model.audio_tower.layers = torch.nn.ModuleList(plain_layers)
    title = f"GLM-ASR's encoder, random weights, {torch.cuda.get_device_name()}"
    return str(contest(title, contenders, setting.rounds))


def decode(setting: Setting) -> str:
    """One sequence, greedy. Each token reaches the host before the next is begun."""
    model = random_glm_asr()
    decoder = model.model.language_model

    def next_token(ids: Any, cache: Any) -> Any:
        return model.lm_head(decoder(ids, past_key_values=cache).last_hidden_state[:, -1:]).argmax(-1)

    def seconds_a_token(step: Callable[[Any, Any], Any], cache: Any = None) -> float:
        if cache is None:
            cache = transformers.DynamicCache(config=decoder.config)
        cache.reset()
        token = next_token(torch.arange(PROMPT_TOKENS, device="cuda")[None], cache)
        token.item()

        def generate() -> None:
            for _ in range(DECODED_TOKENS):
                token.copy_(step(token, cache)).item()

        return timed(generate)() / DECODED_TOKENS

    shares: dict[str, list[float]] = {"int8": [], "bf16": []}

    def ours(precision: str) -> float:
        stages = our_stages("bandwidth", f"decode-{precision}")
        copy, step = stages["bandwidth"], stages[f"decode-{precision}"]
        shares[precision].append(step["bytes"] / step["seconds"] / (copy["bytes"] / copy["seconds"]))
        print(f"the card copies {copy['bytes'] / copy['seconds'] / 1e12:.2f} TB/s", file=sys.stderr)
        return float(step["seconds"])

    name = f"PyTorch {torch.__version__}"
    static = transformers.StaticCache(config=decoder.config, max_cache_len=PROMPT_TOKENS + DECODED_TOKENS)
    compiled = torch.compile(next_token, mode="reduce-overhead", fullgraph=True)
    contenders: dict[str, Contender] = {f"gloam, {precision}": partial(ours, precision) for precision in shares}
    contenders[name] = warmed(partial(seconds_a_token, next_token), 1)
    contenders[f"{name}, compiled, CUDA graph"] = warmed(partial(seconds_a_token, compiled, static), 3)
    title = f"A token of GLM-ASR's decoder, random weights, {torch.cuda.get_device_name()}"
    lines = [str(contest(title, contenders, setting.rounds)), ""]
    lines += [
        f"At {key}, gloam reads {statistics.median(share):.0%} as fast as a copy." for key, share in shares.items()
    ]
    return "\n".join(lines)


def speech(setting: Setting) -> str:
    """The weights are loaded, and the voice is prepared."""
    folder = save_glm_tts(setting.work / "glm-tts-random", FULL)
    figures = setting.bench(folder, "--device", "cuda", "--repeats", setting.rounds)
    total = sum(figures[f"{stage}_s"] for stage in ("prefill", "decode", "flow", "vocoder"))
    lines = [
        f"| GLM-TTS, {SPOKEN_SECONDS} s of speech, random weights, {torch.cuda.get_device_name()} | Median |",
        "|---|---|",
    ]
    lines += [f"| {stage.removesuffix('_s')} | {seconds:.3f} s |" for stage, seconds in figures.items()]
    return "\n".join([*lines, f"| Real-time factor | {total / SPOKEN_SECONDS:.3f} |"])
