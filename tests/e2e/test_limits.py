"""The limits of docs/limits.md on files from strangers. Past one, the refusal fits in 10 s of work and 1 GB."""

import json
import resource
import shutil
import struct
import zipfile

import onnx
import pytest

from harness import DUSK_WORDS, failure, run
from packages import export
from reference.folders import linked_copy
from reference.gguf_files import Type, save_glm_gguf
from reference.published import GLM_52
from reference.speech import ROOT
from speaking import BRIEF
from tiny_glm5 import flash_config, random_tensors


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))


def refusal(*call, **options):
    message = failure(*call, preexec_fn=capped, **options)
    assert len(message) < 2100
    return message


def put(path, content):
    """A number is that many zeros, which take no room."""
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        if isinstance(content, int):
            file.truncate(content)
        else:
            file.write(content if isinstance(content, bytes) else content.encode())


def safetensors(entries):
    header = json.dumps({name: {"dtype": "U8", "shape": [0], "data_offsets": [0, 0], **rest} for name, rest in entries})
    return struct.pack("<Q", len(header)) + header.encode()


def tokenizer(**parts):
    return json.dumps({"model": {"vocab": {}}, "pre_tokenizer": {"type": "ByteLevel"}, **parts})


IN_A_CHECKPOINT = {
    "the limit for such a file": ("config.json", lambda: 10**11),
    "more than 64 levels": ("config.json", lambda: "[" * 90_000_000),
    "more than 4000000 values": ("tokenizer.json", lambda: "[" + "0," * 45_000_000 + "0]"),
    "from 0 to 4194304": ("tokenizer.json", lambda: tokenizer(model={"vocab": {"a": 2**24}})),
    "more than 16 steps": (
        "tokenizer.json",
        lambda: tokenizer(pre_tokenizer={"type": "Sequence", "pretokenizers": [{"type": "Digits"}] * 100_000}),
    ),
    "file is 1000000": ("chat_template.jinja", lambda: 10**9),
    "more than 256 ids": ("generation_config.json", lambda: json.dumps({"eos_token_id": list(range(10**6))})),
    "pattern": (
        "tokenizer.json",
        lambda: tokenizer(pre_tokenizer={"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(" * 10**6}}),
    ),
    "truncated": ("model.safetensors", lambda: struct.pack("<Q", 2**62) + b"{}"),
    "more than 250000 tensors": ("model.safetensors", lambda: safetensors((str(n), {}) for n in range(250_002))),
    "name of more than 1000 bytes": ("model.safetensors", lambda: safetensors([("n" * 50_000_000, {})])),
    "more than 8 dimensions": ("model.safetensors", lambda: safetensors([("n", {"shape": [1] * 3_000_000})])),
    "from 0 to 1024,": ("model.safetensors", lambda: safetensors([("n", {"shape": [2**30, 2**30]})])),
}


@pytest.mark.parametrize("words", IN_A_CHECKPOINT)
def test_in_a_checkpoint(words, llama, tmp_path):
    name, content = IN_A_CHECKPOINT[words]
    put(linked_copy(llama.folder, tmp_path / "model") / name, content())
    assert words in refusal("chat", "-m", tmp_path / "model", "Hi")


@pytest.mark.parametrize("name", ["../outside.safetensors", "a/../../outside.safetensors", "/outside.safetensors"])
def test_no_name_in_an_index_leaves_its_folder(name, llama, tmp_path):
    model = shutil.copytree(llama.folder, tmp_path / "model")
    (model / "model.safetensors").rename(tmp_path / "outside.safetensors")
    put(model / "model.safetensors.index.json", json.dumps({"weight_map": {"lm_head.weight": name}}))
    assert "outside the model's folder" in refusal("info", model)


def test_a_shard_under_countless_names(llama, tmp_path):
    model = linked_copy(llama.folder, tmp_path / "model")
    (model / "model.safetensors").unlink()
    header = json.dumps({"__metadata__": {"long": "x" * 10**7}}).encode()
    put(model / "s.safetensors", struct.pack("<Q", len(header)) + header)
    names = {str(dots): "./" * dots + "s.safetensors" for dots in range(900)}
    put(model / "model.safetensors.index.json", json.dumps({"weight_map": names}))
    assert "embed_tokens" in refusal("info", model)


@pytest.mark.parametrize("command", ["export", "convert"])
def test_no_link_smuggles_another_file_into_a_copy(command, llama, glm5, tmp_path):
    model = linked_copy(llama.folder if command == "export" else glm5, tmp_path / "model")
    put(tmp_path / "diary", "secret")
    (model / "chat_template.jinja").unlink(missing_ok=True)
    (model / "chat_template.jinja").symlink_to("../diary")
    assert "is a link to" in failure(command, model, "-o", tmp_path / "out")
    assert not (tmp_path / "out/chat_template.jinja").exists()


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ({"num_hidden_layers": 1024, "n_routed_experts": 4096}, "more than 250000 tensors"),
        ({"num_attention_heads": 2**24, "v_head_dim": 2**24}, "impossible shape"),
        ({"architectures": ["LlamaForCausalLM"], "num_hidden_layers": 2**24}, "from 1 to 1024"),
        ({"hidden_size": 2**24 + 1}, "from 1 to 16777216"),
    ],
)
def test_in_a_config_alone(sizes, words, tmp_path):
    put(tmp_path / "config.json", json.dumps(GLM_52 | sizes))
    assert words in refusal("info", tmp_path)


def text(value):
    return struct.pack("<Q", len(value)) + value


def gguf(tensors, settings, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, settings) + rest


def gguf_of_stacked_experts():
    """Each tensor stands for 4,096, and all lie on the same bytes."""
    sizes = ("block_count", "embedding_length", "feed_forward_length", "attention.head_count", "context_length")
    settings = [text(f"llama.{key}".encode()) + struct.pack("<II", 4, 2) for key in sizes]
    settings += [text(b"llama.attention.layer_norm_rms_epsilon") + struct.pack("<If", 6, 1)]
    settings += [text(b"general.architecture") + struct.pack("<I", 8) + text(b"llama")]
    names = [b"token_embd.weight", *(b"blk.%d.ffn_up_exps.weight" % layer for layer in range(100_000))]
    tensors = [text(name) + struct.pack("<IQQQIQ", 3, 1, 1, 4096, 0, 0) for name in names]
    return gguf(len(tensors), len(settings), b"".join(settings + tensors)) + bytes(20_000)


IN_A_GGUF = {
    "more than 250000 tensors": lambda: gguf(2**40, 0),
    "250000 tensors, which": gguf_of_stacked_experts,
    "more than 10000 settings": lambda: gguf(0, 2**40),
    "truncated, or too long": lambda: gguf(0, 1, struct.pack("<Q", 2**40)),
    "nested, or too long": lambda: gguf(0, 1, text(b"k") + struct.pack("<IIQ", 9, 0, 2**40)),
    "more than 1000 bytes": lambda: gguf(1, 0, text(b"n" * 10**7)),
    "impossible shape": lambda: gguf(1, 0, text(b"n") + struct.pack("<IQQ", 2, 2**30, 2**30)),
}


@pytest.mark.parametrize("words", IN_A_GGUF)
def test_in_a_gguf(words, tmp_path):
    put(tmp_path / "model.gguf", IN_A_GGUF[words]())
    assert words in refusal("info", tmp_path / "model.gguf")


def test_a_gguf_with_the_longest_list_that_is_allowed(glm5, tmp_path):
    config = flash_config()
    file, _ = save_glm_gguf(tmp_path / "model.gguf", glm5, config, random_tensors(config), Type.F16)
    content, count = file.read_bytes(), 3_990_000
    start = text(b"tokenizer.ggml.merges") + struct.pack("<IIQ", 9, 8, count + 1)
    merges = start + text(b"a " + b"b" * 9) + text(b"a " + b"b" * 14) * count
    assert len(merges) % 32 == 0, "the tensors stay aligned"
    tensors, settings = struct.unpack_from("<QQ", content, 8)
    put(file, gguf(tensors, settings + 1, merges + content[24:]))
    assert "merges[0] needs the token" in run("info", file, preexec_fn=capped).stdout


@pytest.mark.parametrize(
    ("nones", "words"), [(19_000_000, "more than 2000000 objects"), (21_000_000, "20000000 bytes")]
)
def test_in_a_pickle(nones, words, glm_tts, tmp_path):
    (file := linked_copy(glm_tts, tmp_path / "model") / "hift/hift.pt").unlink()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("m/data.pkl", b"N" * nones)
    assert words in refusal("info", tmp_path / "model")


ENDLESS_LOOPS = f"""schema_version: v1.2
pipeline:
 workflow:
  manifest: {{}}
  components: {{}}
  inputs:
   a: &i {{contract: {{dtype: bool, shape: [1]}}, role: {{kind: opaque}}, source: {{kind: literal}}}}
{"".join(f"   i{number}: *i{chr(10)}" for number in range(15_000))}
  steps: [&l {{kind: loop, steps: [], continue_when: a, max_iterations: a}}{",*l" * 30_000}]
"""
IN_METADATA = {
    "file is 1000000": lambda: 10**9,
    "too large": lambda: f"a: &a {'x' * 400_000}\nb: [{'*a, ' * 100_000}]",
    "too large or": lambda: f"a: &a {{? {'x' * 400_000} : 1}}\nb: [{'*a, ' * 100_000}]",
    "too deeply nested": lambda: "a: &a [*a]",
    "more than 200 loops": lambda: ENDLESS_LOOPS,
    "should be an object": lambda: f"[{'1,' * 499_000}]",
}


@pytest.mark.parametrize("words", IN_METADATA)
def test_in_a_packages_metadata(words, llama, tmp_path):
    put(export(llama.folder, tmp_path / "package") / "inference_metadata.yaml", IN_METADATA[words]())
    assert words in refusal("info", tmp_path / "package")


def edit_graph(path, edit):
    model = onnx.load(path, load_external_data=False)
    edit(model.graph)
    put(path, model.SerializeToString())


def repeat_output(graph, repeats):
    """The first output keeps its name and its declared shape."""
    name = graph.output[0].name
    next(node for node in graph.node if node.output[0] == name).output[0] = "once"
    graph.initializer.append(onnx.helper.make_tensor("repeats", onnx.TensorProto.INT64, [len(repeats)], repeats))
    # Its shape hides behind the values, or ONNX Runtime would see the lie when it loads the graph.
    steps = [("Size", ["once"], "size"), ("Sign", ["size"], "one"), ("Mul", ["repeats", "one"], "hidden")]
    steps += [("Tile", ["once", "hidden"], name)]
    graph.node.extend(onnx.helper.make_node(kind, inputs, [output]) for kind, inputs, output in steps)


def test_a_graph_that_gives_other_logits_than_it_declares(llama, tmp_path):
    edit_graph(export(llama.folder, tmp_path / "package") / "model.onnx", lambda graph: repeat_output(graph, [1, 1, 2]))
    assert "but declares" in failure("trace", "-m", tmp_path / "package", "--ids", "1,2", "-o", tmp_path / "out")


def test_a_graph_that_claims_countless_mel_bins(glm_asr, tmp_path):
    def claim(graph):
        graph.input[0].type.tensor_type.shape.dim[1].dim_value = 30_000_000

    edit_graph(export(glm_asr.folder, tmp_path / "package") / "audio_encoder/model.onnx", claim)
    (tmp_path / "package/inference_metadata.yaml").unlink()
    assert "mel bins" in refusal("transcribe", "-m", tmp_path / "package", ROOT / "examples/dusk.flac")


def test_a_speech_graph_that_gives_too_many_rows(glm_tts, tmp_path):
    def repeat_rows(graph):
        repeat_output(graph, [1, 200, 1][-len(graph.output[0].type.tensor_type.shape.dim) :])

    run("export", glm_tts, "-o", tmp_path / "package")
    edit_graph(tmp_path / "package/flow_context/model.onnx", repeat_rows)
    assert "two halves for each frame" in failure(
        "speak", "-m", tmp_path / "package", "Hi.", *BRIEF, "-o", tmp_path / "a.wav"
    )


def test_in_what_people_give(smollm2, tmp_path):
    put(tmp_path / "huge", 10**11)
    assert "longer than 20 MB" in refusal("speak", "--dry-run", "--file", tmp_path / "huge")
    assert "longer than 200 MB" in refusal("voices", "add", "v", tmp_path / "huge")
    assert "longer than 16 MB" in refusal("chat", "-m", smollm2, "--tools", tmp_path / "huge", "Hi")
    assert "longer than 16 MB" in refusal("chat", "-m", smollm2, stdin=b"word\n" * 4_000_000)
    assert "far longer than the model's context" in refusal("chat", "-m", smollm2, stdin=b"word\n" * 3_000_000)


def as_saved_on_windows(text):
    return ("\ufeff" + text + "\n\n").replace("\n", "\r\n").encode()


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"])
def test_a_models_own_text_files_as_people_save_them(name, smollm2, tmp_path):
    model = linked_copy(smollm2, tmp_path / "model")
    clean = run("info", model).stdout.partition("memory")[0]
    put(model / name, as_saved_on_windows((smollm2 / name).read_text()))
    assert run("info", model).stdout.partition("memory")[0] == clean
    put(model / name, (smollm2 / name).read_text().encode("utf-16"))
    assert f"{name} is not valid UTF-8" in failure("chat", "-m", model, "Hi")


def test_a_template_as_people_save_it(smollm2, tmp_path):
    model = linked_copy(smollm2, tmp_path / "model")
    template = json.loads((smollm2 / "tokenizer_config.json").read_text())["chat_template"]
    put(model / "chat_template.jinja", as_saved_on_windows(template))
    question = ["--max-tokens", 20, "Who are you?"]
    assert run("chat", "-m", model, *question).stdout == run("chat", "-m", smollm2, *question).stdout
    put(model / "chat_template.jinja", template.encode("utf-16"))
    assert "chat_template.jinja is not UTF-8" in failure("chat", "-m", model, "Hi")


@pytest.mark.usefixtures("_no_recogniser")
def test_metadata_and_a_voice_as_people_save_them(llama, tmp_path):
    env = {"GLOAM_VOICES": tmp_path / "voices"}
    run("voices", "add", "v", ROOT / "examples/dusk.flac", "--voice-text", DUSK_WORDS, env=env)
    for file, call, status in (
        (export(llama.folder, tmp_path / "package") / "inference_metadata.yaml", ["info", tmp_path / "package"], 1),
        (tmp_path / "voices/v/voice.json", ["voices", "list"], 0),
    ):
        clean, content = run(*call, env=env).stdout, file.read_text()
        put(file, as_saved_on_windows(content))
        assert run(*call, env=env).stdout == clean
        put(file, content.replace("the light", "café").replace("input_ids", "café").encode("latin-1"))
        assert "UTF-8" in run(*call, env=env, status=status).stderr
