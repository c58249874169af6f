"""Transcribes a folder or a manifest on a Ray cluster, with one model for each actor.

Each transcript is written as soon as it is finished, so running the command again does only what is left. On several
machines, the recordings and the output must lie on storage that all of them see under the same paths.
"""

import argparse
import dataclasses
import json
import os
import sys
import uuid
import warnings
from pathlib import Path

import ray

import gloam

SUFFIXES = {".aac", ".aiff", ".flac", ".m4a", ".mkv", ".mov", ".mp3", ".mp4", ".ogg", ".opus", ".wav", ".webm", ".wma"}


class Transcriber:
    def __init__(self, model: str, threads: int) -> None:
        self.model = gloam.load(model, threads=threads)

    def __call__(self, row: dict[str, str]) -> dict[str, str]:
        result = Path(row["result"])
        if os.path.exists(result):  # Ray repeats the whole block of a worker that died.
            return {"error": ""}
        try:
            write_whole(result, json.dumps(self.transcript(row["recording"])))
        except gloam.UsageError:
            raise
        except (gloam.Error, OSError) as error:
            return {"error": str(error)}
        return {"error": ""}

    def transcript(self, recording: str) -> dict[str, object]:
        with warnings.catch_warnings(record=True) as caught:  # Such as that the recording is cut short.
            warnings.simplefilter("always", gloam.GloamWarning)
            stream = self.model.transcribe(recording)
            segments = [dataclasses.asdict(segment) for segment in stream]
        assert stream.summary
        facts = {"file": recording, "language": stream.summary.language, "duration": stream.summary.seconds}
        return {**facts, "warnings": [str(each.message) for each in caught], "segments": segments}


def write_whole(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    with draft.open("w", encoding="utf-8") as file:
        print(text, file=file, flush=True)
        os.fsync(file.fileno())
    draft.replace(path)


def list_recordings(source: Path) -> list[Path]:
    if source.is_dir():
        return sorted(path for path in source.rglob("[!.]*") if path.suffix.lower() in SUFFIXES and path.is_file())
    try:
        lines = [line.strip() for line in source.read_text(encoding="utf-8-sig").split("\n")]
    except UnicodeDecodeError:
        sys.exit(f"{source} is not UTF-8; save the manifest as UTF-8")
    except OSError as error:
        sys.exit(f"cannot read {source}: {error.strerror}")
    return sorted({Path(os.path.normpath(source.parent / line)) for line in lines if line})


def result_name(recording: Path, base: Path) -> str:
    """It mirrors the recording's path, without leaving the output folder."""
    return "/".join("_up_" if part == ".." else part for part in Path(os.path.relpath(recording, base)).parts) + ".json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder, or a text file with a path on each line")
    parser.add_argument("output", type=Path, help="a folder, which gets a JSON file for each recording")
    parser.add_argument("--model", default="zai-org/GLM-ASR-Nano-2512")
    parser.add_argument("--threads", type=int, default=2, help="of each actor (default: 2)")
    parser.add_argument("--actors", type=int, help="default: as many as the cluster has cores for")
    arguments = parser.parse_args()
    source, output = arguments.source.resolve(), arguments.output.resolve()
    base = source if source.is_dir() else source.parent
    model = os.path.abspath(arguments.model) if os.path.exists(arguments.model) else arguments.model

    results = {recording: output / result_name(recording, base) for recording in list_recordings(source)}
    if not results:
        sys.exit(f"there are no recordings in {source}")
    rows = [
        {"recording": str(path), "result": str(result)}
        for path, result in results.items()
        if not os.path.exists(result)
    ]
    print(f"{len(results) - len(rows)} of {len(results)} recordings are done already", flush=True)
    if not rows:
        return

    ray.init(include_dashboard=False)  # It joins the cluster that RAY_ADDRESS names, or starts one here.
    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    threads = max(min(arguments.threads, max(cores)), 1)
    actors = arguments.actors or max(sum(each // threads for each in cores), 1)
    outcomes = ray.data.from_items(rows, override_num_blocks=min(len(rows), 10_000)).map(
        Transcriber,
        fn_constructor_args=(model, threads),
        compute=ray.data.ActorPoolStrategy(size=min(actors, len(rows))),
        num_cpus=threads,
    )
    errors = [outcome["error"] for outcome in outcomes.iter_rows() if outcome["error"]]
    print(f"transcribed {len(rows) - len(errors)} recordings")
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
