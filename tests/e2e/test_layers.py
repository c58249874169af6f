"""The check of the source's layers, which .ci/lint runs."""

import subprocess
import sys

import pytest

from reference.speech import ROOT


@pytest.mark.parametrize(
    ("name", "line", "fault"),
    [
        ("graph/a.h", '#include "models/facts.h"', "graph may not use models"),
        ("audio/a.cc", '#include "text/unicode.h"', "audio may not use text"),
        ("tasks/chat/a.cc", "  cpu::ExpertCache cache;", "only runtime may name a back end"),
        ("cli/a.cc", '#include "backends/onnx/backend.h"', "only runtime may name a back end"),
        ("tasks/a.cc", "  if (options.is_onnx()) return;", "only runtime may name a back end"),
        ("cli/a.cc", '  if (options.device.starts_with("onnx:")) return;', "only runtime may name a back end"),
        ("capi/a.cc", '  device_lock("cpu").lock();', "only runtime may name a back end"),
        ("tools/a.cc", "  if (facts.family == Family::kWhisper) return;", "only models may name a family"),
        ("server/a.cc", '  if (facts.architecture.starts_with("Glm4")) return;', "only models may name a family"),
        ("runtime/a.cc", '#include "models/llama.h"', "only models may name a family"),
        ("runtime/a.cc", '#include "backends/cpu/backend.h"', ""),
        ("tasks/a.cc", '#include "models/facts.h"', ""),
    ],
)
def test_a_line_out_of_its_place_is_named(tmp_path, name, line, fault):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(f"// A file.\n{line}\n")
    result = subprocess.run([sys.executable, ROOT / ".ci/layers.py", tmp_path], capture_output=True, text=True)
    assert result.returncode == bool(fault)
    assert f"{name}:2: {fault}" in result.stdout if fault else result.stdout == ""
