import argparse
from pathlib import Path

from bench import hearing
from bench.contest import Setting, describe_machine
from reference.speech import ROOT

CONTESTS = {"encoder": hearing.encoder, "whisper": hearing.whisper, "footprint": hearing.footprint}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description="Compares gloam with its peers, as Markdown.")
    parser.add_argument("contests", nargs="+", choices=CONTESTS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each contender (default: 3)")
    parser.add_argument("--recording", type=Path, default=ROOT / "examples/dusk.flac", help="for whisper")
    parser.add_argument("--work", type=Path, default=ROOT / "build/checkpoints", help="where models are made")
    arguments = vars(parser.parse_args())
    names = arguments.pop("contests")
    setting = Setting(**arguments)
    print(describe_machine(setting))
    for name in names:
        print(f"\n{CONTESTS[name](setting)}", flush=True)


main()
