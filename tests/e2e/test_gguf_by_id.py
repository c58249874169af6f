"""GGUF files from the hub, as OWNER/REPOSITORY:TAG."""

import re

import pytest
import torch

from harness import failure, run, trace
from loopback_hub import MODEL, loopback_hub
from reference.gguf_files import Type, save_glm_gguf
from tiny import SOME_IDS
from tiny_glm5 import flash_config, random_tensors


@pytest.fixture(scope="module")
def repository(glm5, tmp_path_factory):
    """Named as unsloth names its files."""
    folder, config = tmp_path_factory.mktemp("repository"), flash_config()
    (folder / "UD-Q2_K_XL").mkdir()
    (folder / "mmproj-F16.gguf").write_text("not a model")
    for name, kind, splitting in [
        ("Flash-Q4_K_M", Type.Q4_K, {}),
        ("Flash-BF16", Type.BF16, {}),
        ("UD-Q2_K_XL/Flash-UD-Q2_K_XL", Type.Q2_K, {"split_max_tensors": 40}),
    ]:
        save_glm_gguf(folder / f"{name}.gguf", glm5, config, random_tensors(config), kind, **splitting)
    return folder


@pytest.fixture
def hub(repository, tmp_path):
    with loopback_hub(tmp_path / "home") as server:
        server.publish(repository)
        yield server


@pytest.mark.parametrize(("tag", "pattern"), [("Q4_K_M", "*Q4_K_M*"), ("q2_k_xl", "*/*Q2_K_XL*")])
def test_a_tag_fetches_only_its_files_which_then_work_offline(hub, repository, tag, pattern):
    files = sorted(repository.glob(pattern))
    assert "is not downloaded" in failure("info", f"{MODEL}:{tag}", env=hub.env)
    fetched = trace(f"{MODEL}:{tag}", SOME_IDS, env=hub.env)
    assert torch.equal(fetched["logits"], trace(files[0], SOME_IDS)["logits"])
    assert len(hub.weight_requests()) == len(files)
    assert "Glm4MoeLite" in run("info", f"{MODEL}:{tag}", "--offline", env=hub.env).stdout
    assert "gloam pull owner/model:BF16" in failure("info", f"{MODEL}:BF16", "--offline", env=hub.env)


@pytest.mark.parametrize("command", [["chat", "Hi", "-m"], ["pull"], ["info"]])
@pytest.mark.parametrize("tag", ["", ":Q9"])
def test_without_a_known_tag_the_choices_are_listed(hub, command, tag):
    hub.sizes["Flash-BF16.gguf"] = 1 << 43
    message = failure(*command, MODEL + tag, env=hub.env, status=2)
    assert re.findall(r"^  owner/model:(\S+) +[\d.]+ .B  (fits|too large)", message, re.MULTILINE) == [
        ("UD-Q2_K_XL", "fits"),
        ("Q4_K_M", "fits"),
        ("BF16", "too large"),
    ]
    assert hub.weight_requests() == []


@pytest.mark.parametrize("command", [["chat", "Hi", "-m"], ["info"], ["serve", "--chat"]])
def test_the_choices_are_held_to_the_memory_that_is_given(hub, command):
    hub.sizes["Flash-Q4_K_M.gguf"] = 500_000_000
    message = failure(*command, MODEL, "--memory", "400M", env=hub.env, status=2)
    assert re.search("UD-Q2_K_XL .* fits in memory", message)
    assert re.search("Q4_K_M .* larger than memory", message)


def test_so_are_those_of_a_draft_model(hub, repository):
    hub.sizes["Flash-Q4_K_M.gguf"] = 3_000_000_000
    call = ["chat", "Hi", "-m", repository / "Flash-BF16.gguf", "--draft-model", MODEL, "--memory", "2G"]
    assert re.search("Q4_K_M .* larger than memory", failure(*call, env=hub.env, status=2))


def test_removing_by_a_short_tag_names_the_whole_one_and_deletes_nothing(hub):
    run("pull", f"{MODEL}:Q2_K_XL", env=hub.env)
    assert f"shows {MODEL}:UD-Q2_K_XL" in failure("remove", f"{MODEL}:Q2_K_XL", env=hub.env)
    assert "freed" in run("remove", f"{MODEL}:UD-Q2_K_XL", env=hub.env).stderr


def test_a_huge_unquantized_download_first_names_a_better_file(hub):
    hub.sizes["Flash-BF16.gguf"] = 1 << 43
    assert re.search(f"give {MODEL}:Q4_K_M.*Make room", failure("pull", f"{MODEL}:BF16", env=hub.env), re.DOTALL)


@pytest.mark.parametrize("tag", ["Q4_K_M", "Q2_K_XL"])
def test_a_pulled_tag_needs_no_hub_even_after_another_moved_the_branch(hub, repository, tag):
    run("pull", f"{MODEL}:{tag}", env=hub.env)
    hub.publish(repository)
    run("pull", f"{MODEL}:BF16", env=hub.env)
    hub.requests.clear()
    assert "Glm4MoeLite" in run("info", f"{MODEL}:{tag}", env=hub.env).stdout
    assert hub.requests == []


def test_an_unknown_architecture_is_refused_after_the_first_part(hub):
    files = hub.commits[hub.refs["main"]]
    first = min(name for name in files if "Q2_K_XL" in name)
    files[first] = files[first].replace(b"deepseek2", b"glm-9next")
    assert "glm-9next" in failure("pull", f"{MODEL}:Q2_K_XL", env=hub.env)
    assert len(hub.weight_requests()) == 1


@pytest.mark.parametrize("command", ["export", "convert"])
def test_tools_for_checkpoints_refuse_a_tag_at_once(hub, tmp_path, command):
    assert "GGUF file" in failure(command, f"{MODEL}:Q4_K_M", "-o", tmp_path / "out", env=hub.env, status=2)
    assert hub.requests == []
