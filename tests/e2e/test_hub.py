"""Getting models."""

import email.utils
import hashlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

from downloads import downloaded
from harness import failure, run, start, wait_until
from loopback_hub import MODEL
from reference.folders import edit_json, linked_copy
from tiny import TinyLlama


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


def test_the_storage_is_not_asked_for_a_size(hub):
    pull(hub)
    assert [method for method, path, _ in hub.requests if "/storage/" in path] == ["GET"]


REQUESTS = {
    "listing": lambda method, path: "/api/models/" in path,
    "head": lambda method, path: method == "HEAD" and path.endswith("/model.safetensors"),
    "small file": lambda method, path: method == "GET" and path.endswith("/config.json"),
    "storage": lambda method, path: "/storage/" in path,
}


def answer_first(hub, kind, *answers):
    """The first requests of that kind get these answers. Returns a function that lists when each of the kind came."""
    left = list(answers)
    hub.intercept = lambda method, path: left.pop(0) if left and REQUESTS[kind](method, path) else None
    return lambda: [when for request, when in zip(hub.requests, hub.times, strict=True) if REQUESTS[kind](*request[:2])]


class TestABusyHub:
    @pytest.mark.parametrize(
        ("kind", "status"), [("listing", 429), ("head", 500), ("small file", 502), ("storage", 503), ("head", 408)]
    )
    def test_every_request_waits_as_long_as_it_is_told(self, hub, kind, status):
        times = answer_first(hub, kind, (status, {"Retry-After": 2}))
        pull(hub)
        assert times()[1] - times()[0] >= 2

    def test_retry_after_may_be_a_date(self, hub):
        moment = int(time.time()) + 5
        times = answer_first(hub, "listing", (503, {"Retry-After": email.utils.formatdate(moment, usegmt=True)}))
        pull(hub)
        assert times()[1] >= moment

    def test_a_spent_rate_limit_is_waited_out(self, hub):
        times = answer_first(hub, "listing", (429, {"RateLimit": '"api";r=0;t=2'}))
        pull(hub)
        assert times()[1] - times()[0] >= 2

    def test_the_waits_double_and_then_it_gives_up(self, hub):
        times = answer_first(hub, "storage", *[(503, {"X-Error-Message": "Down for repairs"})] * 7)
        assert "Down for repairs" in failure("pull", MODEL, env=hub.env).splitlines()[-1]
        # huggingface_hub's http_backoff has five retries, from 1 s up to 8 s.
        for before, after, least in zip(times()[:-1], times()[1:], (1, 2, 4, 8, 8), strict=True):
            assert after - before >= least

    def test_a_wait_of_hours_is_left_to_the_user(self, hub):
        answer_first(hub, "listing", (429, {"Retry-After": 7200}))
        assert "7200 s" in failure("pull", MODEL, env=hub.env)
        assert len(hub.requests) == 1

    def test_a_wait_is_announced_and_can_be_interrupted(self, hub):
        answer_first(hub, "listing", (429, {"Retry-After": 600}))
        with start("pull", MODEL, env=hub.env) as process:
            try:
                assert b"trying again in 601 s" in process.stderr.readline()
                process.send_signal(signal.SIGINT)
                assert process.wait(60) in (130, -signal.SIGINT)
            finally:
                process.kill()

    @pytest.mark.parametrize(("missing", "listings"), [("generation_config.json", 1), ("tokenizer.json", 2)])
    def test_a_cached_model_waits_only_for_a_file_that_it_needs(self, hub, missing, listings):
        (pull(hub) / missing).unlink()
        times = answer_first(hub, "listing", (503, {}))
        assert "LlamaForCausalLM" in run("info", MODEL, env=hub.env).stdout
        assert len(times()) == 1 + listings


@pytest.mark.parametrize(("kind", "status"), [("listing", 401), ("head", 403), ("storage", 404), ("small file", 400)])
def test_a_refusal_is_final_and_comes_with_the_hubs_reason(hub, kind, status):
    reason = "Access to this model is restricted. Your request awaits a review."
    times = answer_first(hub, kind, (status, {"X-Error-Message": reason}))
    assert reason in failure("pull", MODEL, env=hub.env)
    assert len(times()) == 1


class TestVariables:
    """Each case is also put to huggingface_hub."""

    @pytest.fixture
    def env(self, hub, tmp_path, monkeypatch):
        for name in list(os.environ):
            if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_", "XDG_CACHE")):
                monkeypatch.delenv(name)
        own = {"HOME": str(tmp_path / "me"), "DISK": str(tmp_path / "a disk"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        return {"HF_ENDPOINT": hub.env["HF_ENDPOINT"], **own}

    @staticmethod
    def reference(expression, env):
        code = f"from huggingface_hub import constants, utils; print({expression})"
        return subprocess.check_output([sys.executable, "-c", code], env=os.environ | env, text=True).strip()

    @pytest.mark.parametrize(
        "variables",
        [
            {"HF_HOME": "~/models"},
            {"XDG_CACHE_HOME": "~/xdg"},
            {"HF_HOME": "$DISK/$NO_SUCH_NAME/a$/${b"},
            {"HF_HOME": "~no-such-user/x"},
            {"HF_HOME": "~/unused", "HUGGINGFACE_HUB_CACHE": "${DISK}2/older"},
            {"HF_HUB_CACHE": "~", "HUGGINGFACE_HUB_CACHE": "~/unused"},
        ],
        ids=str,
    )
    def test_the_cache(self, env, variables, tmp_path):
        folder = Path(run("pull", MODEL, env=env | variables, cwd=tmp_path).stdout.strip())
        assert folder.parents[2] == Path(self.reference("constants.HF_HUB_CACHE", env | variables))
        assert (tmp_path / folder / "model.safetensors").exists()

    @pytest.mark.parametrize(
        ("variables", "sent"),
        [
            ({}, "Bearer stored"),
            ({"HF_TOKEN_PATH": "~/elsewhere"}, "Bearer moved"),
            ({"HUGGING_FACE_HUB_TOKEN": "older"}, "Bearer older"),
            ({"HF_TOKEN": " present\r\n", "HUGGING_FACE_HUB_TOKEN": "older"}, "Bearer present"),
            ({"HF_TOKEN": "present", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "True"}, None),
            ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
            ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"}, "Bearer stored"),
        ],
        ids=str,
    )
    def test_the_token(self, hub, env, variables, sent):
        home = Path(env["HOME"])
        (home / ".cache/huggingface").mkdir(parents=True)
        (home / ".cache/huggingface/token").write_text("stored\n")
        (home / "elsewhere").write_text("moved")
        assert self.reference("utils.build_hf_headers().get('authorization')", env | variables) == str(sent)
        run("pull", MODEL, env=env | variables)
        assert {headers["Authorization"] for _, path, headers in hub.requests if "/storage/" not in path} == {sent}

    def test_a_withheld_token_is_named_as_the_cause(self, hub, env):
        hub.token = "secret"
        variables = {"HF_TOKEN": "secret", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        assert "HF_HUB_DISABLE_IMPLICIT_TOKEN" in failure("pull", MODEL, env=env | variables)

    def test_the_older_name_for_offline(self, hub, env):
        env["TRANSFORMERS_OFFLINE"] = "yes"
        assert self.reference("constants.HF_HUB_OFFLINE", env) == "True"
        assert "TRANSFORMERS_OFFLINE forbids" in failure("pull", MODEL, env=env)
        assert hub.requests == []
        env["HF_HUB_OFFLINE"] = "0"
        assert self.reference("constants.HF_HUB_OFFLINE", env) == "False"
        run("pull", MODEL, env=env)


@pytest.mark.parametrize("command", ["export", "convert"])
def test_files_in_the_shared_store_are_copied(command, hub, llama, glm5, tmp_path):
    source = linked_copy(llama.folder if command == "export" else glm5, tmp_path / "source")
    (source / "chat_template.jinja").unlink(missing_ok=True)
    (source / "chat_template.jinja").write_text("a template")
    hub.publish(source)
    folder = pull(hub)
    for blob in list(hub.cache.glob("blobs/*")):
        name = hashlib.sha256(blob.name.encode()).hexdigest()
        place = {"blob_path": str(blob), "xet_hash": name, "cache_dir": hub.cache.parent}
        assert publish_blob_to_shared_store(**place, expected_size=blob.stat().st_size)
    assert (folder / "chat_template.jinja").resolve().parents[1] == hub.cache.parent / "blobs"
    run(command, MODEL, "-o", tmp_path / "out", env=hub.env)
    assert not (tmp_path / "out/chat_template.jinja").is_symlink()
    assert (tmp_path / "out/chat_template.jinja").read_text() == "a template"
    pull(hub)
    assert len(hub.weight_requests()) == len(list(source.glob("*.safetensors")))


def test_convert_refuses_a_foreign_link_before_it_writes_a_shard(glm5, tmp_path):
    source = linked_copy(glm5, tmp_path / "source")
    (tmp_path / "diary").write_text("secret")
    (source / "chat_template.jinja").unlink(missing_ok=True)
    (source / "chat_template.jinja").symlink_to("../diary")
    assert "is a link to" in failure("convert", source, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "real", "status", "skips"),
    [
        (MODEL, True, 403, True),
        (MODEL, True, 404, True),
        (MODEL, True, 400, False),
        (MODEL, False, 403, False),
        ("openai/whisper-tiny", True, 403, False),
    ],
)
def test_a_failed_download_fails_the_tests_that_need_it(hub, name, real, status, skips):
    hub.intercept = lambda method, path: (status, {})
    place = {"cache_dir": hub.cache.parent, "endpoint": hub.env["HF_ENDPOINT"]}
    with pytest.raises((OSError, pytest.skip.Exception)) as raised:
        downloaded(name, lambda: snapshot_download(name, **place), real=real)
    assert (raised.type is pytest.skip.Exception) == skips
