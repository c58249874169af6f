"""inference_metadata.yaml: what gloam writes, and what `gloam info` accepts."""

import json
import re
import shutil

import jsonschema
import pytest
import yaml

from harness import failure, run
from packages import export, metadata
from reference.folders import edit_json

WORKFLOW = "pipeline/workflow/"
TOKENS = "package/tokenizer/special_tokens"
LOOP = WORKFLOW + "steps/0/"
REMOVED = object()
CAPABILITIES = ["workflow_ssa", "nested_control_flow", "loop_induction_values", "typed_emit"]
CAPABILITIES += ["serving_service_contract", "bounded_state_recurrence"]
LITERAL = {
    "contract": {"dtype": "int64", "shape": [1]},
    "role": {"kind": "opaque"},
    "source": {"kind": "literal"},
    "default": 2,
}
LOGITS_ONLY = {
    TOKENS: REMOVED,
    WORKFLOW + "serving": REMOVED,
    WORKFLOW + "state": REMOVED,
    WORKFLOW + "outputs": {
        "heard": {"contract": {"dtype": "float32", "shape": ["Any", 96]}, "role": "tensor", "stage": "pre_adapter"}
    },
    WORKFLOW + "steps": [
        {
            "kind": "invoke",
            "component": "audio_encoder",
            "inputs": {name: f"request.{name}" for name in ("input_features", "input_features_mask")},
            "outputs": {"audio_features": "rows"},
        },
        {"kind": "emit", "value": "rows", "output": "heard", "mode": "replace"},
    ],
}
DECODING = {"kind": "ctc", "blank_id": 7, "time_axis": 1, "class_axis": 2}
CTC = {**LOGITS_ONLY, "profiles": {"transcription": {"kind": "transcription", "version": "1.0", "decoding": DECODING}}}


@pytest.fixture(scope="module")
def original(glm_asr, tmp_path_factory):
    return export(glm_asr.folder, tmp_path_factory.mktemp("package"))


def with_ranks(node):
    if isinstance(node, dict):
        return {key: with_ranks(value) for key, value in node.items()} | (
            {"rank": len(node["shape"])} if "dtype" in node else {}
        )
    return [with_ranks(item) for item in node] if isinstance(node, list) else node


@pytest.fixture
def changed(original, tmp_path):
    """Makes a copy of the package, with new values at these paths of its metadata."""

    def make(changes, *, first_dialect=False):
        document = metadata(original)
        if first_dialect:
            document = with_ranks(document)
            changes = {WORKFLOW + "manifest/capabilities": CAPABILITIES, **changes}
        for path, value in changes.items():
            *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
            node = document
            for key in parents:
                node = node[key]
            node.pop(last) if value is REMOVED else node.__setitem__(last, value)
        package = shutil.copytree(original, tmp_path / "package")
        (package / "inference_metadata.yaml").write_text(yaml.safe_dump(document))
        return package

    return make


@pytest.fixture(scope="module")
def schema(shared):
    """The published v1.0 schema, brought to v1.2 in the later dialect."""
    schema = json.loads((shared / "onnx-genai/inference_metadata.schema.json").read_text())
    definitions = schema["$defs"]
    del definitions["SpecialTokenFact"], definitions["TokenizerFacts"]["required"]
    token = {"type": "integer", "minimum": 0, "maximum": 2**32 - 1}
    roles = ["pad_token", "bos_token", "sep_token", "decoder_start_token", "image_token", "video_token", "audio_token"]
    fields = {f"{role}_id": token for role in [*roles, "vision_start_token"]}
    facts = {"properties": {**fields, "eos_token_id": {"type": "array", "items": token}}, "additionalProperties": False}
    definitions["TokenizerFacts"]["properties"]["special_tokens"] = facts
    definitions["RuntimeInputRole"]["oneOf"].append({"enum": ["eos_token_ids", "eos_token_lengths"]})
    del definitions["TensorContract"]["properties"]["rank"]
    definitions["TensorContract"]["required"] = ["dtype", "shape"]
    return schema


def test_our_metadata_passes_the_schema(schema, original, llama, whisper_tiny, tmp_path):
    for package in (original, export(llama.folder, tmp_path / "a"), export(whisper_tiny, tmp_path / "b")):
        jsonschema.validate(metadata(package), schema)
        assert "valid: inference_metadata.yaml v1.2, later dialect" in run("info", package).stdout


def test_ids_stand_only_among_the_token_facts(original):
    document = metadata(original)
    assert document["package"]["tokenizer"]["vocab_size"] == 403
    assert document["package"]["tokenizer"].pop("special_tokens") == {
        "eos_token_id": [385, 392, 394],
        "audio_token_id": 399,
    }
    assert not re.search(r"\b(385|392|394|399)\b", json.dumps(document))
    assert "385, 392, 394 (from inference_metadata.yaml; a request's list replaces it)" in run("info", original).stdout


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({"schema_version": "1.2"}, "v1.2"),
        ({TOKENS + "/image_token_id": 5, TOKENS + "/video_token_id": 6}, r"image +5\nvideo +6"),
        (LOGITS_ONLY, "purpose +logits only"),
        ({**CTC, TOKENS: {"pad_token_id": 7}}, "purpose +ctc"),
    ],
)
def test_valid_packages(changed, changes, shown):
    assert re.search(shown, run("info", changed(changes)).stdout)


def test_the_first_dialect_is_valid_too(changed):
    assert "v1.2, first dialect" in run("info", changed({}, first_dialect=True)).stdout


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"schema_version": 1.2}, "should be a string"),
        ({"schema_version": "v1.3", "surprise": 1}, "gloam reads v1.0 to v1.2"),
        ({"schema_version": "v2.0"}, "gloam reads v1.0 to v1.2"),
        ({"schema_version": "v1.1"}, "special_tokens needs schema_version v1.2"),
        ({"pipeline": REMOVED}, "pipeline is missing"),
        ({TOKENS + "/eot_token_id": 3}, "eot_token_id is an unknown field"),
        ({LOOP + "steps/0/retries": 3}, "steps[0].retries is an unknown field"),
        ({WORKFLOW + "manifest/capabilities": CAPABILITIES}, "capabilities is an unknown field"),
        ({WORKFLOW + "outputs/tokens/contract/rank": 2}, "mixes the dialects"),
        ({TOKENS + "/eos_token_id": 385}, "should be a list"),
        ({TOKENS + "/eos_token_id": [385, 392, 385]}, "repeats an id"),
        ({TOKENS + "/eos_token_id": []}, "at least one id"),
        ({TOKENS + "/pad_token_id": -1}, "pad_token_id should be a whole number"),
        ({WORKFLOW + "inputs/package.eos_ids": LITERAL}, "retired EOS literal"),
        ({WORKFLOW + "inputs/package.eos_token_ids": LITERAL, "schema_version": "v1.0", TOKENS: REMOVED}, "retired"),
        ({WORKFLOW + "inputs/request.eos_ids/default": 385}, "have no default"),
        ({WORKFLOW + "inputs/request.seed/default": REMOVED}, "no default or present_as"),
        ({WORKFLOW + "inputs/request.seed/role": {"kind": "opaque"}}, "should be a runtime role"),
        ({WORKFLOW + "inputs/request.seed/contract/dtype": "bool"}, "where int64"),
        ({WORKFLOW + "components/termination/contract": REMOVED}, "invokes no onnx-genai.token-policy"),
        ({WORKFLOW + "components/sampler/ports/inputs/seed/dtype": "bool"}, "contradicts policies/sampler.onnx"),
        ({WORKFLOW + "serving/accepted_len": REMOVED}, "accepted_len is needed"),
        ({WORKFLOW + "state/done/contract/batch_layout": REMOVED}, "request_aligned on axis 0"),
        ({LOOP + "steps/0/inputs/logits": "step.last"}, "before it is defined"),
        ({LOOP + "steps/0/outputs/token": "prompt.last"}, "a second time"),
        ({**LOGITS_ONLY, "generation": {"defaults": {"max_length": 9}}}, "claims that the package generates"),
        ({**CTC, TOKENS: {"pad_token_id": 7, "eos_token_id": [2]}}, "states only its blank"),
        ({**CTC, TOKENS: {"pad_token_id": 8}}, "states only its blank"),
        ({WORKFLOW + "components/start/implementation/artifact": "policies/gone.onnx"}, "gone.onnx is missing"),
        ({WORKFLOW + "components/start/implementation/artifact": "policies/../../x.onnx"}, "outside the package"),
        ({"package/tokenizer/artifacts/0/location": "/dev/null"}, "outside the package"),
    ],
)
def test_invalid_packages(changed, changes, cause):
    assert cause in failure("info", changed(changes))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({WORKFLOW + "manifest/capabilities": CAPABILITIES[1:]}, "should list workflow_ssa"),
        ({WORKFLOW + "outputs/tokens/contract/rank": 3}, "not the length of the shape"),
    ],
)
def test_invalid_packages_in_the_first_dialect(changed, changes, cause):
    assert cause in failure("info", changed(changes, first_dialect=True))


def test_only_an_old_package_takes_eos_from_side_files(changed):
    old = {"schema_version": "1.0", TOKENS: REMOVED, WORKFLOW + "inputs/package.eos_ids": with_ranks(LITERAL)}
    package = changed(old, first_dialect=True)
    assert re.search(r"eos +385 \(from the tokenizer", run("info", package).stdout), "<|endoftext|> is the last resort"
    edit_json(package / "generation_config.json", eos_token_id=[9, 8])
    edit_json(package / "tokenizer_config.json", eos_token={"content": "<|user|>"})
    assert re.search(r"eos +9, 8, 392 ", run("info", package).stdout)


def test_a_new_package_without_eos_does_not_generate(changed, dusk):
    package = changed(LOGITS_ONLY)
    edit_json(package / "generation_config.json", eos_token_id=385)
    assert "states no EOS" in failure("transcribe", "-m", package, dusk)


@pytest.mark.parametrize("name", ["decoder/model.onnx", "decoder/model.onnx.data"])
def test_a_link_may_not_leave_the_package(changed, original, name):
    package = changed({})
    (package / name).unlink()
    (package / name).symlink_to(original / name)
    assert "outside the package" in failure("info", package)


@pytest.mark.parametrize("name", ["decoder/model.onnx", "decoder/model.onnx.data"])
def test_a_truncated_file_is_named(changed, name):
    file = changed({}) / name
    file.write_bytes(file.read_bytes()[:5000])
    assert f"{file} is " in failure("info", file.parent.parent)


def test_metadata_reads_the_same_however_it_was_saved(changed):
    file = changed({}) / "inference_metadata.yaml"
    expected = run("info", file.parent).stdout
    file.write_text("\ufeff\n" + file.read_text() + "\n\n", newline="\r\n")
    assert run("info", file.parent).stdout == expected


@pytest.mark.parametrize("text", ["a: &a [*a]", "a: 1\na: 2", "[" * 100_000, "a: [1"])
def test_broken_yaml_is_an_error(changed, text):
    file = changed({}) / "inference_metadata.yaml"
    file.write_text(text)
    assert f"{file} is not valid YAML" in failure("info", file.parent)
