"""list, remove, short names and mistyped commands."""

import re

import pytest

from harness import failure, run, trace
from loopback_hub import MODEL


def listed(env):
    return {line.split()[0]: line for line in run("list", env=env).stdout.splitlines()[1:]}


def test_list_and_remove(hub, llama, tmp_path):
    env = hub.env | {"GLOAM_CACHE": tmp_path / "cache"}
    hub.names.append("openai/whisper-tiny")
    assert "no model is downloaded" in run("list", env=env).stderr
    assert "models--openai--whisper-tiny" in run("pull", "Whisper-Tiny", env=env).stdout
    trace(MODEL, [1], env=env)
    trace(llama.folder, [1], env=env)
    assert re.fullmatch(r"owner/model +[\d.]+ .B +[\d.]+ .B", listed(env)[MODEL])
    assert list(listed(env)) == ["openai/whisper-tiny", MODEL, "(models"]

    run("remove", llama.folder, env=env)
    run("remove", MODEL, "--packed", env=env)
    assert (llama.folder / "model.safetensors").exists()
    assert not list((tmp_path / "cache/packed").iterdir())
    assert "freed" in run("remove", MODEL, env=env).stderr
    assert (list(listed(env)), hub.cache.exists()) == (["openai/whisper-tiny"], False)
    assert "is not downloaded" in failure("remove", "openai/whisper", env=env)


def test_a_shared_blob_goes_with_its_last_user(tmp_path):
    env, blob = {"HF_HUB_CACHE": tmp_path}, tmp_path / "blobs/ab/abcd"
    blob.parent.mkdir(parents=True)
    blob.write_bytes(bytes(5000))
    for name in (
        "a--one/snapshots/1/m-Q4_K_M.gguf",
        "a--one/snapshots/1/m-Q8_0.gguf",
        "a--two/snapshots/1/model.safetensors",
    ):
        (tmp_path / f"models--{name}").parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"models--{name}").symlink_to(blob)
    run("remove", "a/one:q8_0", env=env)
    assert list(listed(env))[:2] == ["a/one:Q4_K_M", "a/two"]
    run("remove", "a/one", env=env)
    assert blob.exists()
    run("remove", "a/two", env=env)
    assert not blob.exists()


@pytest.mark.parametrize(
    ("typed", "meant"), [("transcibe", "transcribe"), ("caht", "chat"), ("run", "chat"), ("ls", "list")]
)
def test_a_mistyped_command(typed, meant):
    assert f"did you mean gloam {meant}?" in failure(typed, "-m", "x", status=2)


def test_removing_a_tag_on_another_disk_spares_a_download_under_way(tmp_path):
    env, moved = {"HF_HUB_CACHE": tmp_path / "hub"}, tmp_path / "other disk"
    for folder in (tmp_path / "hub", moved / "blobs", moved / "snapshots/1"):
        folder.mkdir(parents=True)
    (tmp_path / "hub/models--a--one").symlink_to(moved)
    for name in ("whole", "half.incomplete"):
        (moved / "blobs" / name).write_bytes(bytes(5000))
    (moved / "snapshots/1/m-Q4_K_M.gguf").symlink_to("../../blobs/whole")
    run("remove", "a/one:Q4_K_M", env=env)
    assert [blob.name for blob in (tmp_path / "hub/models--a--one/blobs").iterdir()] == ["half.incomplete"]
