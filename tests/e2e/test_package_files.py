"""What an export writes, and what it leaves alone."""

import json
import os
import resource
import signal

import onnx
import pytest

from harness import failure, run, start, wait_until
from loopback_hub import MODEL, loopback_hub
from packages import contents, export
from reference.folders import edit_json, linked_copy
from tiny import TinyLlama


def test_exporting_twice_gives_the_same_bytes(glm_asr, tmp_path):
    first = contents(export(glm_asr.folder, tmp_path / "a", "--threads", 1))
    assert contents(export(glm_asr.folder, tmp_path / "b", "--threads", 3)) == first
    assert json.loads(first["audio_processor.json"])["feature_size"] == 128
    assert first["tokenizer.json"] == (glm_asr.folder / "tokenizer.json").read_bytes()


def test_one_revision_governs_every_file(tmp_path):
    with loopback_hub(tmp_path / "home") as hub:
        commits = []
        for layers in (1, 2):
            folder = TinyLlama(tmp_path / str(layers), num_hidden_layers=layers, eos_token_id=layers).folder
            for name in ("tokenizer.json", "tokenizer_config.json", "processor_config.json"):
                edit_json(folder / name, layers=layers)
            (folder / "chat_template.jinja").write_text(str(layers))
            commits.append(hub.publish(folder, f"v{layers}"))
        hub.refs["main"] = commits[0]
        hub.after_listing = lambda: hub.refs.update(main=commits[1])
        run("pull", MODEL, "--revision", "v2", env=hub.env)
        hub.refs["main"] = commits[0]
        package = contents(export(MODEL, tmp_path / "package", env=hub.env))

    local = contents(export(tmp_path / "1", tmp_path / "local"))
    assert {name for name in package if package[name] != local[name]} == {"model.onnx", "gloam_package.json"}
    assert package["chat_template.jinja"] == b"1"
    origin = {"source": MODEL, "revision": commits[0]}
    assert {entry.key: entry.value for entry in onnx.load_from_string(package["model.onnx"]).metadata_props} == origin
    assert f"{MODEL} at {commits[0]}" in run("info", tmp_path / "package").stdout


def test_refusals_come_before_any_download_or_file(llama, glm_asr, tmp_path):
    experts = {"architectures": ["GlmMoeDsaForCausalLM"], "n_routed_experts": 256}
    edit_json(linked_copy(llama.folder, tmp_path / "experts") / "config.json", **experts)
    with loopback_hub(tmp_path / "home") as hub:
        call = ["export", MODEL, "-o", tmp_path / "out/package"]
        hub.publish(tmp_path / "experts")
        assert "GlmMoeDsaForCausalLM is a mixture-of-experts model" in failure(*call, env=hub.env)
        hub.publish(glm_asr.folder)
        assert "glmasr" in failure(*call, "--runtime", "ort-genai", env=hub.env, status=2)
        assert hub.weight_requests() == []
    assert "glmasr" in failure("export", glm_asr.folder, *call[2:], "--runtime", "ort-genai", status=2)
    assert not (tmp_path / "out").exists()


def test_a_new_package_replaces_the_whole_of_an_old_one(llama, glm_asr, tmp_path):
    export(glm_asr.folder, tmp_path / "package")
    assert contents(export(llama.folder, tmp_path / "package")) == contents(export(llama.folder, tmp_path / "fresh"))
    assert sorted(os.listdir(tmp_path)) == ["fresh", "package"]


@pytest.mark.parametrize("inside_a_package", [False, True])
def test_other_files_are_not_overwritten(llama, tmp_path, inside_a_package):
    if inside_a_package:
        export(llama.folder, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    assert "choose another -o" in failure("export", llama.folder, "-o", tmp_path, "--precision", "f32")
    assert contents(tmp_path) == before


def test_the_current_folder_is_not_replaced(llama, tmp_path):
    assert "give a folder inside it" in failure("export", llama.folder, "-o", ".", cwd=tmp_path)


def test_a_failed_write_leaves_the_old_package(llama, tmp_path):
    export(llama.folder, tmp_path / "package")
    before = contents(tmp_path)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "cannot write" in failure("export", llama.folder, "-o", tmp_path / "package", preexec_fn=limit)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_leaves_the_old_package(llama, smollm2, tmp_path, cause):
    before = contents(export(llama.folder, tmp_path / "package"))
    with start("export", smollm2, "-o", tmp_path / "package") as process:
        wait_until(lambda: list(tmp_path.glob(".*/*.data")))
        process.send_signal(cause)
    assert contents(tmp_path / "package") == before
    if cause == signal.SIGKILL:
        export(llama.folder, tmp_path / "package")  # It clears what was left.
    assert os.listdir(tmp_path) == ["package"]
