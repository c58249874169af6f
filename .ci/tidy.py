"""Runs clang-tidy on each source that has changed since it last passed, or that includes a header which has.

A pass is remembered under a hash of all that it depends on. The hashes lie outside the checkout, as the compiler's
cache does, so a fresh clone can use them.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build/release"
PASSES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gloam-lint"


@functools.cache
def digest_of(path: str) -> bytes:
    return hashlib.sha256((BUILD / path).read_bytes()).digest()


def files_read() -> dict[Path, list[str]]:
    """For each object, every file that its compiler read, the system's headers included."""
    listing = subprocess.check_output([ROOT / ".env/build/bin/ninja", "-C", BUILD, "--quiet", "-t", "deps"], text=True)
    records = (record.splitlines() for record in listing.strip().split("\n\n"))
    return {BUILD / head.partition(": #deps")[0]: [line.strip() for line in lines] for head, *lines in records}


def main() -> int:
    setup = subprocess.check_output(["clang-tidy", "--version"]).partition(b"Host CPU")[0]
    setup += (ROOT / ".clang-tidy").read_bytes()
    read = files_read()
    marks: dict[str, Path] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if inputs := read.get(BUILD / entry["output"]):  # thread_tests has no sources of its own, and is not built.
            command = entry["command"].replace(str(ROOT), "").encode()
            key = hashlib.sha256(setup + command + b"".join(map(digest_of, inputs)))
            marks.setdefault(entry["file"], PASSES / key.hexdigest())
    if unbuilt := {str(path) for top in ("src", "tests", "bench") for path in (ROOT / top).rglob("*.cc")} - set(marks):
        sys.exit(f"these sources are in no target that was built: {sorted(unbuilt)}")

    def passes(source: str) -> bool:
        result = subprocess.run(["clang-tidy", "-p", BUILD, "--quiet", source], capture_output=True, text=True)
        if result.returncode == 0:
            marks[source].touch()
        else:
            print(result.stdout + result.stderr, flush=True)
        return result.returncode == 0

    PASSES.mkdir(parents=True, exist_ok=True)
    changed = [source for source, mark in marks.items() if not mark.exists()]
    print(f"clang-tidy: checking {len(changed)} of {len(marks)} sources", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return int(False in list(pool.map(passes, changed)))


if __name__ == "__main__":
    sys.exit(main())
