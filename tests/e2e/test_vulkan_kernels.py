"""The suite of operations on lavapipe, for each variant of the matmul and at two sizes of subgroup."""

import os
import re
import subprocess

import pytest

from harness import run
from lavapipe import DEVICE, lavapipe
from reference.speech import GLOAM


# lavapipe has cooperative matrices only at 8, and with subgroups of 16 its own compiler crashes.
@pytest.mark.parametrize(
    ("variant", "subgroup"), [("plain", 4), ("plain", 8), ("integers", 4), ("integers", 8), ("cooperative", 8)]
)
def test_every_operation(variant, subgroup):
    with lavapipe(LP_NATIVE_VECTOR_WIDTH=32 * subgroup, GLOAM_VULKAN_MATMUL=variant):
        listing = run("devices").stdout
        assert f"subgroups of {subgroup}" in listing
        chosen = "Devices/*" if variant == "plain" else "Devices/Gpu.Matmuls*"
        result = subprocess.run(
            [GLOAM.with_name("unit_tests"), f"--gtest_filter={chosen}"],
            env=os.environ | {"GLOAM_TEST_GPU": DEVICE},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, result.stdout[-4000:] + result.stderr
        assert int(re.search(r"PASSED +\] (\d+)", result.stdout)[1]) >= 3
