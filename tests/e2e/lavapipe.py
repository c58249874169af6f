"""Mesa's software driver as the only Vulkan device, under Khronos's validation and its synchronization checks."""

import contextlib
import json
import os
import platform
import tempfile
from pathlib import Path
from unittest import mock

from reference.speech import GLOAM, ROOT

VULKAN = ROOT / ".env/vulkan"
DEVICE = "vulkan:0"
ON_GPU = ("--device", DEVICE)


@contextlib.contextmanager
def lavapipe(**more):
    """For every process that starts within. At the end, the layer must have been active, and have found nothing."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        variables = {
            "LD_PRELOAD": GLOAM.with_name("libwatched_loader.so"),
            "REAL_LOADER": VULKAN / "lib/libvulkan.so.1",
            "VALIDATION_LOG": log,
            "VK_DRIVER_FILES": VULKAN / f"share/vulkan/icd.d/lvp_icd.{platform.machine()}.json",
            "VK_LAYER_PATH": write_layer(Path(folder)),
            "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
            "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
            "VK_KHRONOS_VALIDATION_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_CALLBACK",
        }
        with mock.patch.dict(os.environ, {name: str(value) for name, value in (variables | more).items()}):
            yield
        text = log.read_text()
    assert "ENABLE_SYNCHRONIZATION_VALIDATION" in text, "the validation layer did not start"
    assert "FAULT" not in text, text[text.find("FAULT") :][:3000]


def write_layer(folder):
    """The packaged manifest leaves the layer's library to the search path."""
    manifest = json.loads((VULKAN / "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json").read_text())
    manifest["layer"]["library_path"] = str(VULKAN / "lib" / manifest["layer"]["library_path"])
    (folder / "validation.json").write_text(json.dumps(manifest))
    return folder
