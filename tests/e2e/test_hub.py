"""Getting models."""

import threading
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from harness import edit_json, failure, linked_copy, run, start, wait_until
from loopback_hub import MODEL, loopback_hub
from tiny import TinyLlama


@pytest.fixture
def hub(tmp_path, llama):
    with loopback_hub(tmp_path / "home") as server:
        server.publish(llama.folder)
        yield server


def pull(hub, *arguments):
    folder = Path(run("pull", MODEL, *arguments, env=hub.env).stdout.strip())
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == hub.commits[folder.name]
    return folder


def stall_halfway(hub):
    """Returns the event that lets the download go on."""
    go_on = threading.Event()

    def halves(body):
        yield body[: len(body) // 2]
        go_on.wait(30)
        yield body[len(body) // 2 :]

    hub.send_weights = halves
    return go_on


def half_has_arrived(hub):
    half = len(hub.commits[hub.refs["main"]]["model.safetensors"]) // 2
    wait_until(
        lambda: hub.weight_requests() and [f.stat().st_size for f in hub.cache.glob("blobs/*.incomplete")] == [half]
    )
    return half


def test_huggingface_hub_finds_what_gloam_pulled(hub):
    folder = pull(hub)
    found = hf_hub_download(MODEL, "model.safetensors", cache_dir=hub.cache.parent, local_files_only=True)
    assert Path(found) == folder / "model.safetensors"


def test_gloam_finds_what_huggingface_hub_pulled(hub):
    hf_hub_download(MODEL, "model.safetensors", cache_dir=hub.cache.parent, endpoint=hub.env["HF_ENDPOINT"])
    pull(hub)
    assert len(hub.weight_requests()) == 1


def test_a_cached_model_needs_no_network(hub):
    pull(hub)
    hub.requests.clear()
    assert "LlamaForCausalLM" in run("info", MODEL, env=hub.env).stdout
    assert hub.requests == []


def test_offline_fetches_nothing(hub):
    assert "gloam pull owner/model" in failure("info", MODEL, env={**hub.env, "HF_HUB_OFFLINE": "1"})
    assert "not in the cache" in failure("info", MODEL, "--offline", env=hub.env)
    assert hub.requests == []


def test_one_commit_governs_every_file_while_the_branch_moves(hub, tmp_path):
    first = hub.refs["main"]
    second = hub.publish(TinyLlama(tmp_path / "next", num_hidden_layers=1).folder, "refs/pr/1")
    hub.after_listing = lambda: hub.refs.update(main=second)
    assert pull(hub).name == first
    assert pull(hub).name == second
    assert pull(hub, "--revision", first).name == first
    assert pull(hub, "--revision", "refs/pr/1").name == second


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_killed_download_resumes(hub, honours_ranges):
    hub.honours_ranges = honours_ranges
    go_on = stall_halfway(hub)
    with start("pull", MODEL, env=hub.env) as process:
        half = half_has_arrived(hub)
        process.kill()
    assert not list(hub.cache.glob("snapshots/*/model.safetensors"))
    go_on.set()
    pull(hub)
    assert hub.weight_requests()[-1]["Range"] == f"bytes={half}-"


def test_a_connection_that_keeps_breaking_still_gets_there(hub):
    hub.send_weights = lambda body: [body[:100_000]]
    pull(hub)
    assert len(hub.weight_requests()) > 4


def test_two_processes_share_one_download(hub):
    go_on = stall_halfway(hub)
    with start("pull", MODEL, env=hub.env) as first:
        half_has_arrived(hub)
        with start("pull", MODEL, env=hub.env) as second:
            assert b"waiting for another process" in second.stderr.readline()
            go_on.set()
            assert (first.wait(), second.wait()) == (0, 0)
    pull(hub)
    assert len(hub.weight_requests()) == 1


def test_damaged_bytes_never_appear(hub):
    hub.send_weights = lambda body: [body[:-1] + bytes([body[-1] ^ 1])]
    assert "does not match its published hash" in failure("pull", MODEL, env=hub.env)
    assert not list(hub.cache.glob("snapshots/*/model.safetensors"))
    hub.send_weights = lambda body: [body]
    pull(hub)


def test_a_private_model_needs_its_token(hub):
    hub.token = "secret"
    assert "HF_TOKEN" in failure("pull", MODEL, env={**hub.env, "HF_TOKEN": ""})
    hub.env["HF_TOKEN"] = "secret"
    pull(hub)
    assert [headers["Authorization"] for headers in hub.weight_requests()] == [None]


def test_an_unknown_architecture_costs_no_weights(hub, llama, tmp_path):
    edit_json(linked_copy(llama.folder, tmp_path / "bert") / "config.json", architectures=["BertModel"])
    hub.publish(tmp_path / "bert")
    assert "BertModel" in failure("pull", MODEL, env=hub.env)
    assert hub.weight_requests() == []


def test_an_unknown_revision_is_named(hub):
    assert "owner/model at v9" in failure("pull", MODEL, "--revision", "v9", env=hub.env)
