"""What `./run dist` makes, and places to try it in."""

import contextlib
import subprocess

import pytest

from reference.speech import ROOT


def output_of(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@contextlib.contextmanager
def namespace(preparation, *arguments, kind="mount"):
    """Gives the words that run a command where a shell has made its own mounts or network, and a way to see them."""
    script = f"set -e; {preparation}; echo ready; read -r _"
    command = ["unshare", "--map-root-user", f"--{kind}", "sh", "-c", script, "sh", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/") as holder:
        if not holder.stdout.readline():
            pytest.skip(f"needs a user namespace with its own {kind}")
        words = ["nsenter", f"--target={holder.pid}", "--user", f"--{kind}", "--preserve-credentials"]
        yield words, f"/proc/{holder.pid}/root"


@contextlib.contextmanager
def far_from(checkout, python):
    """The checkout, with its environments and builds, is an empty folder. A Python is lent at `python`."""
    python.mkdir()
    mounts = 'mount --bind "$1/.env/ship" "$2"; mount -t tmpfs none "$1"; mount -t tmpfs none "$3"'
    with namespace(mounts, ROOT, python, checkout) as (words, _):
        yield [*words, "env", "-u", "LD_LIBRARY_PATH", "-u", "PYTHONPATH", "PATH=/usr/bin:/bin"]
