import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import gpu, hearing, serving, speaking, thinking
from bench.contest import Setting, describe_machine
from reference.speech import ROOT

CONTESTS: dict[str, Callable[[Setting], str]] = {
    "encoder": hearing.encoder,
    "whisper": hearing.whisper,
    "footprint": hearing.footprint,
    "prefill": partial(thinking.against_colibri, "prefill", 512, 2),
    "sparse-prefill": partial(thinking.against_colibri, "prefill", 4096, 1),
    "decode": partial(thinking.against_colibri, "decode", thinking.DECODED, 2),
    "long-context": thinking.long_context,
    "speech": speaking.speech,
    "batching": serving.batching,
    "gpu-encoder": gpu.encoder,
    "gpu-decode": gpu.decode,
    "gpu-speech": gpu.speech,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description="Compares gloam with its peers, as Markdown.")
    parser.add_argument("contests", nargs="+", choices=CONTESTS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each contender (default: 3)")
    parser.add_argument("--recording", type=Path, default=ROOT / "examples/dusk.flac", help="for whisper")
    parser.add_argument("--work", type=Path, default=ROOT / "build/checkpoints", help="where models are made")
    parser.add_argument(
        "--colibri", default="", help="its program, then its arguments and NAME=VALUE settings, in quotes"
    )
    parser.add_argument("--glm-tts", type=Path, help="a checkout of zai-org/GLM-TTS, for speech")
    arguments = vars(parser.parse_args())
    names = arguments.pop("contests")
    setting = Setting(**arguments)
    print(describe_machine(setting))
    for name in names:
        print(f"\n{CONTESTS[name](setting)}", flush=True)


main()
