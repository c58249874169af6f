"""Damage to gloam's disposable cache never reaches a result."""

import os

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
