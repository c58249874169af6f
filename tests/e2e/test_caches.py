"""Checking gloam's disposable cache: damage never reaches a result, and the check does not slow the model."""

import mmap
import os
import re
from pathlib import Path

import pytest

from harness import run
from speaking import BRIEF


@pytest.mark.parametrize("pattern", ["packed/*.packed", "onnx/*/*.data", "voices/*/*.safetensors"])
def test_a_damaged_file_is_noticed_and_made_again(llama, glm_tts, tmp_path, pattern):
    call = ["trace", "-m", llama.folder, "--ids", "1,2,3", "-o", "/dev/stdout"]
    if pattern.startswith("onnx"):
        call += ["--device", "onnx:cpu"]
    if pattern.startswith("voices"):
        call = ["speak", "-m", glm_tts, "Hi.", *BRIEF, "--format", "pcm"]
    options = {"env": {"GLOAM_CACHE": tmp_path}, "binary": True}
    good = run(*call, **options).stdout
    [path] = tmp_path.glob(pattern)
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 3)
        file.write(bytes(before.st_size // 3))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    result = run(*call, **options)
    assert result.stdout == good
    assert f"{path} was damaged" in result.stderr
    repaired = path.stat()
    assert "damaged" not in run(*call, **options).stderr
    assert path.stat().st_ino == repaired.st_ino, "a sound file is not made again"


def test_a_file_that_was_only_touched_is_kept(llama, tmp_path):
    call, options = ["trace", "-m", llama.folder, "--ids", "1", "-o", "/dev/null"], {"env": {"GLOAM_CACHE": tmp_path}}
    run(*call, **options)
    [path] = tmp_path.glob("packed/*.packed")
    os.utime(path, (1, 1))
    assert "damaged" not in run(*call, **options).stderr
    assert path.stat().st_mtime == 1


def evict(path):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def share_in_huge_pages(path):
    """Of a new mapping of the file. What is in the page cache keeps the pages that it has."""

    def mapped_bytes():
        return 1024 * int(re.search(r"FilePmdMapped: +(\d+)", Path("/proc/self/smaps_rollup").read_text())[1])

    before = mapped_bytes()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
        view.madvise(mmap.MADV_HUGEPAGE)
        view[:: mmap.PAGESIZE]
        return (mapped_bytes() - before) / len(view)


def test_weights_that_are_checked_after_a_boot_lie_in_huge_pages(smollm2, tmp_path):
    call, options = ["trace", "-m", smollm2, "--ids", "1", "-o", "/dev/null"], {"env": {"GLOAM_CACHE": tmp_path}}
    run(*call, **options)
    [path] = tmp_path.glob("packed/*.packed")
    evict(path)
    if not Path("/sys/kernel/mm/transparent_hugepage").exists() or share_in_huge_pages(path) < 0.9:
        pytest.skip("this system gives the file no huge pages")
    evict(path)
    os.utime(path, (1, 1))  # Has it checked again, as a boot does.
    run(*call, **options)
    assert share_in_huge_pages(path) > 0.5
