"""What is downloaded, what is refused first, and what the cache serves in its place."""

import re
import shutil

import onnx
import pytest
import torch
from huggingface_hub import hf_hub_download

from harness import DUSK_WORDS, failure, plain_words, run
from loopback_hub import MODEL
from reference.folders import edit_json, linked_copy
from reference.tts_cases import SAMPLE
from speaking import BRIEF, spoken


def assert_refused_before_any_weights(hub, cause):
    commit = hub.refs["main"]
    assert cause in failure("pull", MODEL, env=hub.env)
    # The second time, the configs come from the cache.
    assert cause in failure("info", MODEL, "--revision", commit, env=hub.env)
    assert not [path for _, path, _ in hub.requests if path.endswith((".safetensors", ".pt"))]
    for revision in ("main", commit):
        assert "not in the cache" in failure("info", MODEL, "--revision", revision, "--offline", env=hub.env)


@pytest.mark.parametrize(
    ("file", "key"), [("config.json", "activation_function"), ("generation_config.json", "eos_token_id")]
)
def test_a_wrong_config_costs_no_weights(hub, whisper_tiny, tmp_path, file, key):
    (folder := tmp_path / "whisper").mkdir()
    for name in ("config.json", "generation_config.json"):
        shutil.copyfile(whisper_tiny / name, folder / name)
    (folder / "model.safetensors").write_text("weights")
    hub.publish(folder, "right")
    edit_json(folder / file, **{key: "wrong"})
    hub.publish(folder)
    assert_refused_before_any_weights(hub, key)
    run("pull", MODEL, "--revision", "right", env=hub.env)


class TestGlmTts:
    # As its users' manifests record the file, and the commit of CosyVoice 3 that holds it.
    NETWORK = "FunAudioLLM/Fun-CosyVoice3-0.5B-2512"
    COMMIT = "29e01c4e8d000f4bcd70751be16fa94bf3d85a18"
    SHA256 = "a6ac6a63997761ae2997373e2ee1c47040854b4b759ea41ec48e4e42df0f4d73"
    SIZE = 28_303_423

    @pytest.fixture
    def model(self, glm_tts, tmp_path):
        return linked_copy(glm_tts, tmp_path / "model")

    @pytest.fixture
    def network(self, glm_tts):
        """The tiny model's speaker network, padded to the size of the real one."""
        graph = onnx.load(glm_tts / "campplus.onnx")
        for _ in range(3):
            graph.doc_string = " " * (len(graph.doc_string) + self.SIZE - graph.ByteSize())
        return graph.SerializeToString()

    @pytest.mark.parametrize(
        ("file", "key"),
        [
            ("llm/config.json", "hidden_act"),
            ("llm/generation_config.json", "sample_method"),
            ("speech_tokenizer/config.json", "pooling_type"),
        ],
    )
    def test_a_wrong_config_costs_no_weights(self, hub, model, file, key):
        edit_json(model / file, **{key: "wrong"})
        hub.publish(model)
        assert_refused_before_any_weights(hub, key)

    def test_wrong_flow_settings_cost_no_weights(self, hub, model):
        settings = (model / "flow/config.yaml").read_text()
        (model / "flow/config.yaml").unlink()
        (model / "flow/config.yaml").write_text(re.sub(r"(?m)^( +)mel_dim:.*", r"\1mel_dim: 64", settings))
        hub.publish(model)
        assert_refused_before_any_weights(hub, "mel_dim must be 80")

    def test_a_missing_part_costs_no_weights(self, hub, model):
        shutil.rmtree(model / "hift")
        hub.publish(model)
        assert_refused_before_any_weights(hub, "hift/hift.pt")

    def test_convert_fetches_none_of_its_weights(self, hub, model, tmp_path):
        hub.publish(model)
        assert "text-to-speech" in failure("convert", MODEL, "-o", tmp_path / "out", env=hub.env, status=2)
        assert hub.weight_requests() == []

    def test_a_download_without_a_shard_is_not_whole(self, hub, model):
        hub.publish(model)
        place = {"cache_dir": hub.cache.parent, "endpoint": hub.env["HF_ENDPOINT"]}
        [left_out, *_] = model.glob("llm/*.safetensors")
        for name in hub.commits[hub.refs["main"]].keys() - {f"llm/{left_out.name}"}:
            hf_hub_download(MODEL, name, **place)
        assert "not in the cache" in failure("info", MODEL, "--offline", env=hub.env)
        assert "speak" in run("info", MODEL, env=hub.env).stdout

    def test_only_the_parts_are_fetched_and_any_cached_speaker_network_serves(self, hub, glm_tts, model, network):
        (model / "vocos2d").mkdir()
        (model / "vocos2d/generator_jit.ckpt").write_text("unused")
        hub.publish(model)
        assert "campplus.onnx" in failure("speak", "-m", MODEL, "Hello.", "-o", "/dev/null", env=hub.env)
        assert not any("vocos2d" in path for _, path, _ in hub.requests)
        blob = hub.cache.with_name("models--FunAudioLLM--CosyVoice-300M") / "blobs" / self.SHA256
        blob.parent.mkdir(parents=True)
        blob.write_bytes(network)
        sound, _ = spoken(MODEL, "Hello.", *BRIEF, "--offline", env=hub.env)
        assert torch.equal(sound, spoken(glm_tts, "Hello.", *BRIEF)[0])

    def test_another_speaker_network_is_refused(self, hub, model, network):
        (model / "campplus.onnx").unlink()
        (model / "campplus.onnx").write_bytes(network)
        hub.names.append(self.NETWORK)
        hub.publish(model, commit=self.COMMIT)
        assert self.SHA256 in failure("pull", MODEL, env=hub.env)
        pinned = f"/{self.NETWORK}/resolve/{self.COMMIT}/campplus.onnx"
        assert [request[:2] for request in hub.requests if "campplus" in request[1]] == [("HEAD", pinned)]

        claim = (200, {"X-Linked-ETag": f'"{self.SHA256}"', "X-Linked-Size": self.SIZE})
        hub.intercept = lambda method, path: claim if (method, path) == ("HEAD", pinned) else None
        assert "does not match its published hash" in failure("pull", MODEL, env=hub.env)
        assert not [*hub.cache.parent.rglob("campplus.onnx"), *hub.cache.parent.rglob(self.SHA256)]


def test_another_kind_of_model_is_not_taken_for_a_speech_model(hub):
    call = ("speak", "-m", MODEL, "Hello.", "-o", "/dev/null")
    assert "owner/model is not a text-to-speech model" in failure(*call, env=hub.env, status=2)
    assert hub.weight_requests() == []
    run("pull", MODEL, env=hub.env)
    hub.requests.clear()
    for offline in ([], ["--offline"]):
        assert "owner/model is not a text-to-speech model" in failure(*call, *offline, env=hub.env, status=2)
    assert hub.requests == []


class TestTheRecogniserOfAVoice:
    @staticmethod
    def cache(hub, name, folder):
        return linked_copy(folder, hub.cache.with_name(f"models--{name.replace('/', '--')}") / "snapshots" / ("a" * 40))

    @staticmethod
    def add_voice(hub, tmp_path):
        env = hub.env | {"GLOAM_VOICES": tmp_path / "voices"}
        messages = run("voices", "add", "anna", SAMPLE, env=env).stderr
        assert hub.requests == []
        return messages, plain_words(run("voices", "list", env=env).stdout.splitlines()[1].split("\t")[2])

    def test_any_cached_one_serves(self, hub, whisper_base, llama, tmp_path):
        self.cache(hub, "somebody/dictation", whisper_base)
        self.cache(hub, "openai/chat", llama.folder)
        (self.cache(hub, "openai/unfinished", whisper_base) / "model.safetensors").unlink()
        (self.cache(hub, "openai/no-tokenizer", whisper_base) / "tokenizer.json").unlink()
        messages, words = self.add_voice(hub, tmp_path)
        assert "with somebody/dictation" in messages
        assert words == DUSK_WORDS

    def test_the_largest_original_is_chosen(self, hub, whisper_tiny, whisper_base, tmp_path):
        for name, folder in {"a/tuned": whisper_base, "openai/b": whisper_tiny, "openai/c": whisper_base}.items():
            self.cache(hub, name, folder)
        assert "with openai/c" in self.add_voice(hub, tmp_path)[0]
