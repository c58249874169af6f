"""Checks every operation on a Vulkan device, and then races PyTorch on the same card, with random weights."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.contest import Contender, contest, timed
from reference import glm_tts
from reference.checkpoints import Config, glm_asr_config, save_full_size_glm_asr, save_full_size_llama
from reference.processes import measure
from reference.speech import GLOAM, ROOT

PROMPT_TOKENS, DECODED_TOKENS = 512, 64
TEXT_TOKENS, VOICE_CODES, CODES = 30, 125, 250  # The work of `gloam bench` on GLM-TTS: ten seconds of speech.
TINY_HEADS = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 32}


@dataclass
class Race:
    device: str
    torch_device: str
    rounds: int
    work: Path
    glm_tts: Path | None
    tiny: bool

    def sizes(self, width: int) -> Config:
        return TINY_HEADS | {"hidden_size": width, "intermediate_size": 4 * width} if self.tiny else {}

    def folder(self, name: str) -> Path:
        return self.work / f"{name}-{'tiny' if self.tiny else 'random'}"

    def bench(self, model: Path, *arguments: object) -> dict[str, float]:
        command = [GLOAM, "bench", "-m", model, "--device", self.device, "--repeats", 3, "--json", *arguments]
        figures: dict[str, float] = json.loads(measure(command).stdout)
        return figures

    def peer(self, work: Callable[[], Any]) -> dict[str, Contender]:
        """The work gives a tensor, and reading that waits for the card. Its first run is not timed."""
        contender = timed(lambda: work().cpu())
        contender()
        return {f"PyTorch {torch.__version__}, bf16, on {self.torch_device}": contender}


def check_operations(race: Race) -> str:
    command = [str(GLOAM.with_name("unit_tests")), "--gtest_filter=Devices/*", "--gtest_brief=1"]
    if subprocess.run(command, env=os.environ | {"GLOAM_TEST_GPU": race.device}, stdout=sys.stderr).returncode != 0:
        sys.exit(f"some operations are wrong on {race.device}, so its speed would mean nothing")
    return f"Every operation matches its plain twin on {race.device}."


def hearing(race: Race) -> str:
    folder = save_full_size_glm_asr(race.folder("glm-asr"), race.sizes(64), race.sizes(256))
    config = transformers.GlmAsrEncoderConfig(**glm_asr_config(race.sizes(64), {})["audio_config"])
    with torch.device(race.torch_device):
        model = transformers.GlmAsrEncoder(config).bfloat16().eval()
        mel = torch.randn(1, 128, 3000, dtype=torch.bfloat16)
    ours: dict[str, Contender] = {"gloam, int8": lambda: race.bench(folder, "--stages", "encoder")["encoder_s"]}
    theirs = race.peer(lambda: model(mel).last_hidden_state[0, 0])
    return str(contest("GLM-ASR's encoder, one window", ours | theirs, race.rounds))


def thinking(race: Race) -> str:
    folder = save_full_size_llama(race.folder("llama"), race.sizes(256))
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(race.torch_device)
    ids = torch.randint(1000, [1, PROMPT_TOKENS], device=race.torch_device)
    lengths = {"min_new_tokens": DECODED_TOKENS, "max_new_tokens": DECODED_TOKENS}
    figures: dict[str, float] = {}

    def ours(stage: str, tokens: int) -> dict[str, Contender]:
        def seconds() -> float:
            figures.update(race.bench(folder, "--stages", stage, f"--{stage}", tokens))
            return tokens / figures[f"{stage}_tok_s"]

        return {"gloam, int8": seconds}

    prefill = ours("prefill", PROMPT_TOKENS) | race.peer(lambda: model(ids, logits_to_keep=1).logits)
    decode = ours("decode", DECODED_TOKENS) | race.peer(lambda: model.generate(ids[:, :1], do_sample=False, **lengths))
    tables = [
        contest(f"GLM-ASR's Llama, prefill {PROMPT_TOKENS}", prefill, race.rounds),
        contest(f"GLM-ASR's Llama, decode {DECODED_TOKENS}", decode, race.rounds),
    ]
    counts = {
        "Dispatches": f"{figures['decode_dispatches']:g}",
        "Submissions": f"{figures['decode_submissions']:g}",
        "Allocations": f"{figures['decode_allocations']:g}",
        "Bytes read, over weights and cache": f"{figures['decode_bytes_read'] / figures['decode_resident_bytes']:.3f}",
        "Host transfers; their bytes": f"{figures['decode_host_transfers']:g}; {figures['decode_host_bytes']:,.0f}",
    }
    rows = "".join(f"\n| {name} | {figure} |" for name, figure in counts.items())
    return "\n\n".join([*map(str, tables), f"| For each token | |\n|---|---|{rows}"])


def upstream_speech(race: Race, checkout: Path, folder: Path, sizes: glm_tts.Sizes) -> dict[str, Contender]:
    """The Llama and the flow are in bf16. The vocoder stays in f32, as gloam's does."""
    from reference.upstream_tts import Upstream

    upstream = Upstream(checkout, folder, sizes, race.torch_device)
    upstream.llm.bfloat16()
    with torch.device(race.torch_device):
        voice = {
            "voice_codes": torch.arange(VOICE_CODES),
            "voice_mel": torch.randn(2 * VOICE_CODES, 80),
            "speaker": torch.randn(1, 192),
        }
    text, ratio = list(range(1, TEXT_TOKENS + 1)), (CODES + 0.5) / TEXT_TOKENS

    def speak() -> Any:
        codes = upstream.speech_codes(text, text, list(range(VOICE_CODES)), ratio, ratio).to(race.torch_device)
        with torch.autocast(torch.device(race.torch_device).type, torch.bfloat16):
            mel = upstream.mel(voice, codes)
        return upstream.sound(mel.float())

    return race.peer(speak)


def speaking(race: Race) -> str:
    sizes = glm_tts.TINY if race.tiny else glm_tts.FULL
    folder = glm_tts.save_glm_tts(race.folder("glm-tts"), sizes)
    figures: dict[str, float] = {}

    def ours() -> float:
        figures.update(race.bench(folder))
        return sum(figures[f"{stage}_s"] for stage in ("prefill", "decode", "flow", "vocoder"))

    contenders: dict[str, Contender] = {"gloam, default precision": ours}
    if race.glm_tts:
        contenders |= upstream_speech(race, race.glm_tts, folder, sizes)
    outcome = contest("GLM-TTS, 10 s of speech", contenders, race.rounds)
    factor = next(iter(outcome.medians().values())) / (CODES / 25)
    delay = figures["first_chunk_s"]
    return f"{outcome}\n\nThe real-time factor is {factor:.3g}, and the first sound comes after {delay:.3g} s."


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run gpu", description=__doc__)
    add = parser.add_argument
    add("--device", default="vulkan", help="gloam's name for the card (default: vulkan)")
    add("--torch-device", default="cuda", help="PyTorch's name for the same card (default: cuda)")
    add("--rounds", type=int, default=2, help="timed runs of each contender (default: 2)")
    add("--work", type=Path, default=ROOT / "build/checkpoints", help="where models are made")
    add("--glm-tts", type=Path, help="a checkout of zai-org/GLM-TTS; without it, gloam speaks alone")
    add("--tiny", action="store_true", help="tiny models, to try the benchmark itself on a software driver")
    race = Race(**vars(parser.parse_args()))
    torch.set_grad_enabled(False)
    torch.zeros(1, device=race.torch_device)  # If this PyTorch cannot reach the card, nothing else is worth doing.
    race.work.mkdir(parents=True, exist_ok=True)
    print(measure([GLOAM, "devices"]).stdout, end="")
    for part in (check_operations, hearing, thinking, speaking):
        print(f"\n{part(race)}", flush=True)


main()
