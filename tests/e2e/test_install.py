"""The archive, the wheel and `./run install`."""

import os
import re
import shutil
import sys

import pytest

from harness import DUSK_WORDS, plain_words
from reference.speech import ROOT
from shipped import far_from, output_of

THREE_LINES = """import sys, gloam
for segment in gloam.load(sys.argv[1]).transcribe(sys.argv[2]):
    print(segment.text)
"""
TOOLS = os.path.dirname(sys.executable)


@pytest.fixture
def far(tmp_path):
    with far_from(ROOT, tmp_path / "python") as words:
        yield words


def assert_it_transcribes(far, program, model, recording, *options):
    assert plain_words(output_of(*far, program, "transcribe", "-m", model, recording, *options)) == DUSK_WORDS


def assert_pip_installs(requirement, pip_is_far, far, tmp_path, model, recording):
    python = tmp_path / "venv/bin/python"
    output_of(*far, tmp_path / "python/bin/python", "-m", "venv", tmp_path / "venv")
    installer = [*far, python, "-m", "pip"] if pip_is_far else [ROOT / ".env/ship/bin/python", "-m", "pip"]
    target = [] if pip_is_far else ["--prefix", tmp_path / "venv", "--ignore-installed"]
    output_of(*installer, "install", *target, requirement)
    assert plain_words(output_of(*far, python, "-c", THREE_LINES, model, recording)) == DUSK_WORDS
    return python


def test_the_archive_works_with_the_checkout_out_of_reach(installed, far, whisper_base, dusk):
    assert output_of(*far, "ls", "-A", ROOT) == ""
    assert_it_transcribes(far, installed / "bin/gloam", whisper_base, dusk)
    assert_it_transcribes(far, installed / "bin/gloam", whisper_base, dusk, "--device", "onnx:cpu")


def test_so_does_the_wheel(distributed, far, tmp_path, whisper_base, dusk):
    python = assert_pip_installs(distributed["wheel"], True, far, tmp_path, whisper_base, dusk)
    assert_it_transcribes(far, python.with_name("gloam"), whisper_base, dusk)


def test_so_does_an_install_over_an_earlier_one(installed, far, tmp_path, whisper_base, dusk):
    prefix = shutil.copytree(installed, tmp_path / "my prefix", symlinks=True)
    (prefix / "bin/gloam").write_text("an earlier one")
    (prefix / "lib/mine").write_text("kept")
    (prefix / "share").rename(tmp_path / "linked")
    (prefix / "share").symlink_to(tmp_path / "linked")
    assert output_of(ROOT / "run", "install", "my prefix", cwd=tmp_path) == "my prefix/bin/gloam\n"
    assert_it_transcribes(far, prefix / "bin/gloam", whisper_base, dusk)
    assert (prefix / "lib/mine").read_text() == "kept"
    assert (prefix / "share").is_symlink()


@pytest.mark.real
def test_so_does_a_fresh_clone(tmp_path, whisper_base, dusk):
    output_of("git", "clone", ROOT.as_uri(), tmp_path / "clone")
    output_of(tmp_path / "clone/run", "install", tmp_path / "prefix")
    with far_from(tmp_path / "clone", tmp_path / "python") as far:
        assert_it_transcribes(far, tmp_path / "prefix/bin/gloam", whisper_base, dusk)


@pytest.mark.real
def test_so_does_pip_with_a_git_url(far, tmp_path, whisper_base, dusk):
    assert_pip_installs(f"git+{ROOT.as_uri()}", False, far, tmp_path, whisper_base, dusk)


def test_it_needs_only_the_c_library_and_names_no_place_of_its_builder(installed, site):
    for file in (installed / "bin/gloam", installed / "lib/libgloam.so", installed / "lib/gloam/libonnxruntime.so"):
        outside = [line.split()[0] for line in output_of("ldd", file).splitlines() if str(installed) not in line]
        assert [
            name for name in outside if not re.search(r"ld-linux|vdso|^lib(c|m|dl|rt|pthread|resolv)\.so", name)
        ] == []
    environment = bytes((ROOT / ".env").resolve())
    files = [file for file in (*installed.rglob("*"), *site.rglob("*.so")) if file.is_file()]
    assert [file.name for file in files if environment in file.read_bytes()] == []


def test_each_library_comes_with_its_licence(installed):
    licences = installed / "share/licenses/gloam"
    listed = dict(re.findall(r"^(\S+) \S+: (.*)\. ", (licences / "NOTICE").read_text(), re.MULTILINE))
    assert {"ffmpeg", "openssl", "onnxruntime-cpp", "libstdcxx", "cli11"} <= listed.keys()
    assert all(any((licences / name).iterdir()) for name in [*listed, "silero_vad", "resemblyzer"])
    assert [name for name, licence in listed.items() if re.fullmatch(r"A?GPL\S*", licence)] == []


def test_bash_completes(installed):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _gloam "$1"; echo "${COMPREPLY[*]}"'
    call = ["bash", "-c", script, installed / "share/bash-completion/completions/gloam", installed / "bin/gloam"]
    for words, offered in {
        ("tra",): "transcribe trace",
        ("voices", ""): "add list remove",
        ("voices", "add", "--voice"): "--voice-text",
        ("transcribe", "a.wav", "--format", ""): "text json srt vtt ass lrc tsv diarized_json",
        ("chat", "--offline", "--precision", "i"): "int8 int4",
        ("transcribe", "-o", ""): "",
    }.items():
        assert output_of(*call, *words) == offered + "\n"


def test_zsh_and_fish_complete(installed):
    env = os.environ | {"PATH": f"{installed}/bin:{os.environ['PATH']}"}
    zsh = "compadd() { print -- ${(P)2} }; fpath=($0); autoload _gloam; words=(gloam chat --top); CURRENT=3; _gloam"
    assert output_of(f"{TOOLS}/zsh", "-fc", zsh, installed / "share/zsh/site-functions", env=env) == "--top-k --top-p\n"
    fish = "source $argv[1]; complete -C 'gloam chat --top'; complete -C 'gloam transcribe LICE'"
    script = installed / "share/fish/vendor_completions.d/gloam.fish"
    offered = output_of(f"{TOOLS}/fish", "--no-config", "-c", fish, script, env=env, cwd=ROOT)
    assert offered.split() == ["--top-k", "--top-p", "LICENSE"]
