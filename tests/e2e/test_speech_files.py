"""GLM-TTS's files: other ways of saving them, wrong ones, and getting them."""

import json
import os
from collections import OrderedDict

import pytest
import torch

from harness import failure
from reference.folders import edit_json, linked_copy
from reference.glm_tts import TINY, TOKENIZER
from speaking import BRIEF, spoken


@pytest.fixture
def model(glm_tts, tmp_path):
    return linked_copy(glm_tts, tmp_path / "model")


def resave(path, change, **options):
    tensors = torch.load(path)
    path.unlink()
    torch.save(change(tensors), path, **options)


def as_views(tensors):
    """One storage for all, with every matrix transposed in it."""
    turned = {name: tensor.transpose(0, -1).contiguous() for name, tensor in tensors.items()}
    parts = torch.cat([tensor.flatten() for tensor in turned.values()]).split([t.numel() for t in turned.values()])
    return {name: part.view(turned[name].shape).transpose(0, -1) for name, part in zip(turned, parts, strict=True)}


def as_state_dict(tensors):
    state = OrderedDict(tensors)
    state._metadata = OrderedDict({"": {"version": 1}})
    return state


@pytest.mark.parametrize(
    "change",
    [as_views, as_state_dict, lambda t: {"model": t, "epoch": 3, "lr": 0.1}, lambda t: {"generator": t}],
    ids=["views", "state_dict", "model", "generator"],
)
def test_torch_files_in_other_forms(glm_tts, model, change):
    for name in ("flow/flow.pt", "hift/hift.pt"):
        resave(model / name, change)
    assert torch.equal(spoken(model, "Hello.", *BRIEF)[0], spoken(glm_tts, "Hello.", *BRIEF)[0])


def test_a_pickle_that_calls_something_is_refused(model, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    resave(model / "flow/flow.pt", lambda tensors: tensors | {"extra": Call()})
    assert "mkdir" in failure("info", model)
    assert not (tmp_path / "ran").exists()


def test_a_cut_file_and_a_missing_tensor_are_named(model):
    resave(model / "hift/hift.pt", lambda tensors: {k: v for k, v in tensors.items() if k != "conv_post.bias"})
    assert "conv_post.bias" in failure("info", model)
    os.truncate(model / "hift/hift.pt", 100_000)
    assert "hift.pt" in failure("info", model)


@pytest.mark.parametrize(
    ("moves", "cause"),
    [
        ({TINY.first_code + 5: 420}, "<|audio_5|>"),
        ({TINY.begin_audio: 33250}, "below the audio tokens"),
        ({TINY.end_audio: 40000}, "outside the model's vocabulary"),
        ({TINY.first_code + 32767: None}, "lacks the token <|audio_32767|>"),
    ],
)
def test_special_ids_are_checked(model, moves, cause):
    path = model / TOKENIZER / "tokenizer_config.json"
    tokens = json.loads(path.read_text())["added_tokens_decoder"]
    moved = {moves.get(int(key), key): token for key, token in tokens.items()}
    edit_json(path, added_tokens_decoder={key: token for key, token in moved.items() if key})
    assert cause in failure("info", model)


def test_other_settings_are_refused_by_name(model):
    settings = (model / "flow/config.yaml").read_text()
    (model / "flow/config.yaml").unlink()
    (model / "flow/config.yaml").write_text(settings.replace("mel_framerate: 50", "mel_framerate: 86"))
    assert "mel_framerate" in failure("info", model)
    edit_json(model / "llm/generation_config.json", sample_method="topk")
    assert "sample_method" in failure("info", model)


def test_pinyin_needs_its_tokens(glm_tts):
    assert len(spoken(glm_tts, "银行{hang2}", *BRIEF)[0]) > 0
    assert "<|L|>" in failure("speak", "-m", glm_tts, "绿{lv4}", "-o", "/dev/null")
