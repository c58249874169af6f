"""The time and the memory of a whole process."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

# A child's peak starts at its parent's size, so a small interpreter stands between the caller and the command.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024, usage.ru_inblock * 512, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Measurement:
    stdout: str
    stderr: str
    seconds: float
    peak_bytes: int  # Resident, mapped files included.
    disk_bytes: int  # Read from the device, so not from the page cache.


def measure(command: Sequence[object], env: dict[str, str] | None = None) -> Measurement:
    with tempfile.NamedTemporaryFile("r") as figures:
        launch = [sys.executable, "-S", "-c", LAUNCHER, figures.name, *map(str, command)]
        result = subprocess.run(launch, capture_output=True, text=True, errors="replace", env=env, check=False)
        if result.returncode != 0:
            raise RuntimeError(f"{command[0]} failed: {result.stderr[-2000:]}")
        seconds, peak, disk = figures.read().split()
    return Measurement(result.stdout, result.stderr, float(seconds), int(peak), int(disk))
