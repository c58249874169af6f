import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import (
    accuracy,
    drafting,
    ggufs,
    hearing,
    llama,
    recordings,
    release,
    report,
    serving,
    speaking,
    talking,
    thinking,
    whisper,
)
from bench.contest import Setting, describe_machine
from reference.speech import ROOT

# Each of these gives rows of the table.
TABLE: dict[str, Callable[[Setting], str]] = {
    "encoder": hearing.encoder,
    "transcription": hearing.transcription,
    "whisper": lambda setting: whisper.transcription(setting, setting.recording),
    "whisper-clip": lambda setting: whisper.transcription(setting, setting.clip),
    "first-word": whisper.first_word,
    "llama": llama.against_ik_llama,
    "dense": ggufs.dense,
    "flash": ggufs.flash,
    "flash-long": ggufs.flash_long,
    "flash-small": ggufs.flash_small,
    "air": ggufs.air,
    "air-long": ggufs.air_long,
    "prefill": partial(thinking.against_colibri, "prefill", 512, 2),
    "decode": partial(thinking.against_colibri, "decode", thinking.DECODED, 2),
    "piper": talking.piper,
    "speech": speaking.speech,
}
OTHERS: dict[str, Callable[[Setting], str]] = {
    "word-error": partial(accuracy.word_error, size="base", precisions=accuracy.PRECISIONS),
    "word-error-turbo": partial(accuracy.word_error, size="large-v3-turbo", precisions=("f32", "int8")),
    "release": release.against_a_release,
    "lookup": drafting.lookup,
    "timed-words": recordings.timed_words,
    "live": recordings.live,
    "word-borders": partial(recordings.words_against_truth, size="base"),
    "word-borders-small": partial(recordings.words_against_truth, size="small"),
    "speakers": recordings.speakers_against_truth,
    "divergence": accuracy.divergence,
    "neighbour": llama.beside_a_neighbour,
    "footprint": hearing.footprint,
    "sparse-prefill": partial(thinking.against_colibri, "prefill", 4096, 1),
    "long-context": thinking.long_context,
    "batching": serving.batching,
    "schemas": serving.schemas,
    "first-sound": talking.first_sound,
    "kept-prompt": serving.kept_prompt,
}
ONLY_AVX2 = {
    "GLOAM_INSTRUCTIONS": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "CT2_FORCE_CPU_ISA": "AVX2",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", description="Compares gloam with its peers, as Markdown. For a GPU, see bench/run gpu --help."
    )
    add, sample = parser.add_argument, ROOT / "examples/dusk.flac"
    add("contests", nargs="+", choices=["table", *TABLE, *OTHERS], help="table is all from encoder to speech")
    add("--write", action="store_true", help="put the rows into docs/performance.md, and draw docs/speed.svg")
    add("--threads", type=int, default=2)
    add("--rounds", type=int, default=3, help="timed runs of each contender (default: 3)")
    add("--avx2", action="store_true", help="hold gloam and the Python peers to AVX2; give such builds of the others")
    add("--recording", type=Path, default=sample, help="a long one, in English, with a transcripts.tsv beside it")
    add("--clip", type=Path, default=sample, help="a short one")
    add("--truth", type=Path, help="a folder of labelled recordings, in nonspeech/, words/ and turns/")
    add("--work", type=Path, default=ROOT / "build/checkpoints", help="where models are made")
    add("--colibri", default="", help="its program, then its arguments and NAME=VALUE settings, in quotes")
    add("--crispasr", type=Path, nargs=2, metavar=("LIBRARY", "GGUF"), help="its glm_asr, and its Q8_0 of our model")
    add("--glm-ranks", type=Path, help="GLM-4's tokenizer.model")
    add("--glm-tts", type=Path, help="a checkout of zai-org/GLM-TTS")
    add("--llama-cpp", type=Path, help="the folder of ik_llama.cpp's llama-bench, llama-quantize and llama-perplexity")
    add("--release", type=Path, help="the program of an earlier release")
    add("--whisper-cpp", type=Path, help="the folder of whisper-cli and whisper-quantize")
    add("--whisper-cpp-converter", type=Path, help="its models/convert-h5-to-ggml.py")
    return parser.parse_args()


def main() -> None:
    arguments = vars(parse_arguments())
    names = [each for name in arguments.pop("contests") for each in (TABLE if name == "table" else [name])]
    writes = arguments.pop("write")
    setting = Setting(**arguments)
    if setting.avx2 and not ONLY_AVX2.items() <= os.environ.items():  # Libraries read these as they load.
        os.execve(sys.executable, sys.orig_argv, os.environ | ONLY_AVX2)
    setting.work.mkdir(parents=True, exist_ok=True)
    print(describe_machine(setting))
    for name in names:
        print(f"\n{(TABLE | OTHERS)[name](setting)}", flush=True)
        if writes and name in TABLE:
            rows = report.merge_into(ROOT / "docs/performance.md", setting.rows)
            (ROOT / "docs/speed.svg").write_text(report.chart(rows), encoding="utf-8")
        setting.rows.clear()


main()
