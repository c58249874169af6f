"""The memory bound, reading experts from disk, and converting."""

import json
import os
import re
import shutil
import signal

import pytest
import torch
from safetensors.torch import load_file

from harness import failure, run, start, trace, typed_into
from loopback_hub import MODEL, loopback_hub
from reference.checkpoints import save_glm_tokenizer
from reference.gguf_files import Type, save_glm_gguf
from reference.glm5 import as_colibri, as_fp8, save_random_container
from reference.processes import measure
from reference.published import GLM_52
from reference.speech import GLOAM
from tiny import SOME_IDS
from tiny_glm5 import ROLES, TAGS, TINY, TOKENS, flash_config, random_tensors, save

WIDE = {
    **TINY,
    "hidden_size": 1024,
    "moe_intermediate_size": 1024,
    "n_routed_experts": 96,
    "num_nextn_predict_layers": 0,
}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """510 MB of experts."""
    folder = save_random_container(tmp_path_factory.mktemp("wide"), WIDE)
    save_glm_tokenizer(folder, TOKENS, ROLES, TAGS)
    return folder


def least_memory(model):
    message = failure("trace", "-m", model, "--ids", 1, "-o", os.devnull, "--memory", "1M")
    return (
        int(re.search(r"needs (\d+) MB of memory at int8, but only 1 MB is available. Raise --memory", message)[1]) + 2
    )


def test_the_budget_changes_no_bit(wide):
    least = least_memory(wide)
    results = [trace(wide, SOME_IDS, "--memory", f"{size}M", precision="int8") for size in (least, least + 100, 4000)]
    results.append(trace(wide, SOME_IDS, "--threads", 3, precision="int8"))
    assert all(torch.equal(result["logits"], results[0]["logits"]) for result in results)


@pytest.mark.parametrize("precision", ["int4", "bf16"])
def test_a_precision_reaches_the_experts_whether_or_not_they_fit(tmp_path, precision):
    config = WIDE | {"hidden_size": 256, "n_routed_experts": 48}
    model = save(tmp_path, config, {name: tensor.bfloat16() for name, tensor in random_tensors(config).items()})
    tight = f"{least_memory(model) + 10}M"
    assert "expert cache" in run("info", model, "--precision", precision, "--memory", tight).stdout
    held = re.search(r"in memory, (\d+) MB", run("info", model, "--precision", precision).stdout)
    bits = {"int4": 4.5, "bf16": 16}[precision]
    assert int(held[1]) == pytest.approx(3 * 48 * 3 * 256 * 1024 * bits / 8e6, abs=1)
    resident, streamed = (trace(model, SOME_IDS, *flags, precision=precision) for flags in ([], ["--memory", tight]))
    assert torch.equal(resident["logits"], streamed["logits"])


def test_resident_experts_are_read_once_and_packed_no_larger_than_their_file(glm5, tmp_path):
    config = TINY | {"indexer_types": ["full", "shared"] * 2}
    file, _ = save_glm_gguf(tmp_path / "m.gguf", glm5, config, random_tensors(config), Type.Q6_K)
    speeds = json.loads(run("bench", "-m", file, "--repeats", 1, "--json", env={"GLOAM_CACHE": tmp_path / "c"}).stdout)
    assert speeds["prefill_expert_bytes"] == speeds["decode_expert_bytes"] == 0
    packed = sum(path.stat().st_size for path in (tmp_path / "c").rglob("*") if path.is_file())
    assert 0.8 < packed / file.stat().st_size < 1.1
    assert speeds["decode_barriers"] > config["num_hidden_layers"]
    assert 0 < speeds["decode_critical_path_s"] <= 1 / speeds["decode_projected_16_cores_tok_s"]


def test_resident_experts_are_not_guessed(tmp_path):
    """A layer guesses only if the next one has experts, so guessing would make the second cost more than the first."""

    def barriers(dense_layers):
        config = flash_config() | {"first_k_dense_replace": dense_layers, "num_nextn_predict_layers": 0}
        config["n_routed_experts"] = 128  # A smaller router is one task, and takes no barrier.
        model = save(tmp_path / str(dense_layers), config, random_tensors(config))
        figures = run("bench", "-m", model, "--threads", 2, "--repeats", 1, "--json").stdout
        return json.loads(figures)["decode_barriers"]

    none, one, two = map(barriers, (4, 3, 2))
    assert two - one == one - none > 0


def test_the_budget_bounds_the_process(wide):
    run = measure([GLOAM, "bench", "-m", wide, "--memory", "300M", "--repeats", 1, "--prefill", 300, "--json"])
    assert 240e6 < run.peak_bytes <= 300e6


def test_a_block_of_the_prompt_reads_each_expert_once(wide):
    speeds = json.loads(
        run("bench", "-m", wide, "--memory", "300M", "--repeats", 1, "--stages", "prefill", "--json").stdout
    )
    # Of the three layers with experts, the last serves only the last token.
    experts = (2 * 96 + WIDE["num_experts_per_tok"]) * 3 * 1024 * 1024 * (0.5 + 4 / 64)
    assert 0.9 * experts < speeds["prefill_expert_bytes"] < 1.02 * experts


def test_a_context_that_outgrows_the_budget_is_an_error(wide):
    call = ["bench", "-m", wide, "--stages", "decode", "--context", 500_000, "--memory", f"{least_memory(wide)}M"]
    assert "raise --memory" in failure(*call)


def test_a_read_error_names_the_file_and_gives_no_text(tmp_path):
    save(tmp_path, TINY, random_tensors(TINY))
    weights = tmp_path / "model-00000.safetensors"
    tight = f"{least_memory(tmp_path) + 10}M"
    with typed_into("chat", "-m", tmp_path, "--max-tokens", 5, "--memory", tight) as (process, keyboard):
        assert any(b"Ctrl-D" in line for line in process.stderr)
        os.truncate(weights, weights.stat().st_size // 3)  # The table lies before this.
        os.write(keyboard, b"Hi\n\x04")
        out, err = process.communicate(timeout=60)
    assert out == b""
    assert f"cannot read {weights}" in err.decode()


class TestConvert:
    @pytest.fixture(scope="class")
    @staticmethod
    def source(tmp_path_factory):
        stored, values = as_fp8(random_tensors(TINY))
        folder = save(tmp_path_factory.mktemp("fp8"), TINY, stored, shards=12)
        (folder / "chat_template.jinja").write_text("the template")
        return folder, as_colibri(TINY, values)[0]

    @staticmethod
    def assert_container(folder, expected):
        written = {name: tensor for file in folder.glob("out-*") for name, tensor in load_file(file).items()}
        assert sorted(written) == sorted(expected)
        assert [name for name in expected if not torch.equal(written[name], expected[name])] == []
        assert {path.name for path in folder.iterdir() if path.suffix != ".safetensors"} == {
            "config.json",
            "tokenizer.json",
            "chat_template.jinja",
        }

    def test_it_writes_colibris_container_with_the_indexer_and_the_template(self, source, tmp_path):
        run("convert", source[0], "-o", tmp_path)
        self.assert_container(tmp_path, source[1])
        assert re.search("drafting +yes", run("info", tmp_path).stdout)
        assert "not an empty folder" in failure("convert", source[0], "-o", tmp_path)
        assert "quantized already" in failure("convert", tmp_path, "-o", tmp_path / "again", status=2)

    def test_it_resumes_after_a_kill(self, source, glm5, tmp_path, tmp_path_factory):
        with start("convert", source[0], "-o", tmp_path, "--threads", 1) as process:
            while not list(tmp_path.glob("*.safetensors")):
                assert process.poll() is None
            process.send_signal(signal.SIGKILL)
        finished = {file: file.stat().st_ino for file in tmp_path.glob("*.safetensors")}
        assert "unfinished conversion" in failure("info", tmp_path)
        assert "another model's conversion" in failure("convert", glm5, "-o", tmp_path)
        run("convert", shutil.copytree(source[0], tmp_path_factory.mktemp("moved") / "model"), "-o", tmp_path)
        self.assert_container(tmp_path, source[1])
        assert {file: file.stat().st_ino for file in finished} == finished

    def test_from_the_hub_it_holds_few_shards_at_once_and_resumes(self, source, tmp_path):
        out, held = tmp_path / "out", []

        def send(body):
            held.append(len(list(out.glob(".source/*"))))
            return [body]

        with loopback_hub(tmp_path / "home") as hub:
            hub.publish(source[0])
            hub.send_weights = lambda body: [body[::-1]] if len(held) >= 5 else send(body)
            failure("convert", MODEL, "-o", out, env=hub.env)
            finished = {file: file.stat().st_ino for file in out.glob("*.safetensors")}
            hub.send_weights = send
            run("convert", MODEL, "-o", out, env=hub.env)
        self.assert_container(out, source[1])
        assert finished
        assert {file: file.stat().st_ino for file in finished} == finished
        assert max(held) <= 2
        assert not list(hub.cache.rglob("*.safetensors"))


def test_convert_checks_for_room_before_it_downloads(tmp_path):
    huge = {**GLM_52, "moe_intermediate_size": 1 << 24, "n_routed_experts": 8}
    with loopback_hub(tmp_path / "home") as hub:
        hub.publish(save(tmp_path / "huge", huge, {"lm_head.weight": torch.zeros(1)}))
        assert "Make room" in failure("convert", MODEL, "-o", tmp_path / "out", env=hub.env)
        assert hub.weight_requests() == []


def test_a_container_is_pulled_whole_and_described_without_its_weights(tmp_path):
    stored, _ = as_colibri(TINY, random_tensors(TINY))
    with loopback_hub(tmp_path / "home") as hub:
        hub.publish(save(tmp_path / "container", TINY, stored, shards=2, container=True))
        assert "smaller experts" in run("info", MODEL, env=hub.env).stdout
        assert hub.weight_requests() == []
        hub.send_weights = lambda body: [body if len(hub.weight_requests()) == 1 else b""]
        assert re.search(r"downloading owner/model \(\d+ MB\)", failure("pull", MODEL, env=hub.env))
        assert "not in the cache" in failure("info", MODEL, "--offline", env=hub.env)
        hub.send_weights = lambda body: [body]
        run("pull", MODEL, env=hub.env)
        assert "(F32, U8)" in run("info", MODEL, "--offline", env=hub.env).stdout
