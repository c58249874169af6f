"""Checks that each folder of src/ depends only on those below it, and knows no more of them than it should."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. Folders of one layer may not use each other.
LAYERS = [
    {"base"},
    {"weights"},
    {"graph"},
    {"models", "onnx"},
    {"backends"},
    {"runtime"},
    {"generate", "audio", "text"},
    {"tasks"},
    {"tools", "server", "capi"},
    {"cli"},
]
HEIGHT = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}

NAMES_A_BACK_END = re.compile(
    r'\b(cpu|ort|Ort|vulkan)::|"backends/\w+/|\bis_(cpu|onnx|vulkan)\b|device\S*( [=!]= |\()"(cpu|onnx|vulkan)'
)
NAMES_A_FAMILY = re.compile(r"\bFamily::k|\b(family|architecture)(\.name)?( [=!]= |\.starts_with\()")
INCLUDES_A_FAMILY = re.compile(r'"models/(?!(facts|model|registry|small_networks|token_ids)\.h|layers/)')
# The speaking task drives GLM-TTS's eight graphs, so it has to know their names and sizes.
DRIVES_GLM_TTS = ("tasks/speak/", "tools/bench/speech_")


def faults_in(name: str, line: str) -> Iterator[str]:
    folder = name.split("/")[0]
    included = re.match(r'#include "(\w+)/', line)
    if included and included[1] != folder and HEIGHT.get(included[1], -1) >= HEIGHT[folder]:
        yield f"{folder} may not use {included[1]}"
    if folder == "backends" and included and included[1] == "models":
        yield "a back end may not know any model"
    if folder not in ("backends", "runtime") and NAMES_A_BACK_END.search(line):
        yield "only runtime may name a back end"
    is_exempt = name.startswith(DRIVES_GLM_TTS) and '"models/glm_tts/' in line
    if folder != "models" and not is_exempt and (NAMES_A_FAMILY.search(line) or INCLUDES_A_FAMILY.search(line)):
        yield "only models may name a family; ask the model's facts instead"


def main(source: Path) -> int:
    faults = [
        f"{path}:{number}: {fault}"
        for path in sorted([*source.glob("*/**/*.h"), *source.glob("*/**/*.cc")])
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        for fault in faults_in(path.relative_to(source).as_posix(), line)
    ]
    sys.stdout.writelines(f"{fault}\n" for fault in faults)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
