"""The C API, as it is installed."""

import os

import pytest

from harness import DUSK_WORDS, plain_words
from reference.speech import GLOAM, ROOT
from shipped import output_of

TOOLS = ROOT / ".env/build/bin"
EXAMPLE = ROOT / "examples/c"


def with_cmake(prefix, folder):
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_COMPILER={TOOLS}/clang", "-GNinja"]
    output_of(TOOLS / "cmake", "-S", EXAMPLE, "-B", folder, *settings, f"-DCMAKE_MAKE_PROGRAM={TOOLS}/ninja")
    output_of(TOOLS / "cmake", "--build", folder)


def with_pkg_config(prefix, folder, *more):
    env = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    flags = output_of(TOOLS / "pkg-config", "--cflags", "--libs", "gloam", env=env).split()
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-Wl,-rpath,{prefix}/lib"]
    output_of(TOOLS / "clang", *strict, EXAMPLE / "transcribe.c", *more, *flags, "-o", folder / "transcribe")


def with_its_own_ffmpeg_and_zlib(prefix, folder):
    functions = "".join(f"void {name}(void) {{ abort(); }}\n" for name in ("av_read_frame", "av_malloc", "compress2"))
    (folder / "own.c").write_text(f"#include <stdlib.h>\n{functions}")
    with_pkg_config(prefix, folder, folder / "own.c", "-rdynamic")


@pytest.mark.parametrize("build", [with_cmake, with_pkg_config, with_its_own_ffmpeg_and_zlib])
def test_the_example_builds_against_the_installed_copy(installed, build, tmp_path, whisper_base, dusk):
    build(installed, tmp_path)
    lines = output_of(tmp_path / "transcribe", whisper_base, dusk).splitlines()
    assert plain_words(" ".join(line.split(maxsplit=2)[2] for line in lines)) == DUSK_WORDS


def test_its_promises(glm5, glm_asr, smollm2):
    models = {"CHAT_MODEL": glm5, "ASR_MODEL": glm_asr.folder, "LARGER_MODEL": smollm2}
    assert "PASSED" in output_of(GLOAM.with_name("capi_tests"), "--gtest_brief=1", env=os.environ | models, timeout=300)
