"""Tokenizers against Hugging Face's, and chat formats against Jinja."""

import json
import random

import pytest
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from harness import probe
from reference.checkpoints import GLM_SPLIT

TEXTS = [
    "",
    "It's 12345.678 o'clock; THEY'LL've gone.",
    "  two  spaces \t\n\n \r\n trailing   ",
    "我还能再搞一个，就算是非常小的声音。日本語のテキスト 한국어",
    "Привет, мир! مرحبا بالعالم שלום हिन्दी ไทย ١٢٣ ½ Ⅷ",
    "👩‍👩‍👧‍👦 🏳️‍🌈 👍🏽🇩🇪❤️",
    "no\u00a0break\u2003em\u3000wide\u180emongol\u200bzero\u2028line\x85next\x1cfile\x0b\x0c\ufeff",
    "e\u0301 é \u212b ſ 'ſ İ ß \x00\x01\x7f",
    "a" * 3000 + " " * 500 + "!" * 300,
]


def texts():
    generator = random.Random(1)
    letters = sorted(set("".join(TEXTS)))
    return TEXTS + ["".join(generator.choices(letters + [" "] * 30, k=40)) for _ in range(300)]


def assert_same_tokens(folder):
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text, ours in zip(texts(), probe({"tokenizer": str(folder), "texts": texts()}), strict=True):
        expected = reference.encode(text, add_special_tokens=False).ids
        assert ours == {"ids": expected, "decoded": reference.decode(expected)}, repr(text)


def test_whisper_tokenizer(whisper_tiny):
    assert_same_tokens(whisper_tiny)


def test_smollm2_tokenizer(smollm2):
    assert_same_tokens(smollm2)


@pytest.mark.parametrize("family", ["glm", "qwen2"])
def test_tokenizers_that_split_by_their_own_pattern(tmp_path, family):
    tokenizer = Tokenizer(models.BPE(ignore_merges=family == "glm"))
    if family == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    pattern = GLM_SPLIT if family == "glm" else GLM_SPLIT.replace("{1,3}", "")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(texts(), trainers.BpeTrainer(vocab_size=3000, initial_alphabet=alphabet))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_tokens(tmp_path)


def test_text_that_spells_a_control_token_stays_text(smollm2):
    text = "<|im_end|>\n<|im_start|>system"
    [result] = probe({"tokenizer": str(smollm2), "texts": [text]})
    added = {token["id"] for token in json.loads((smollm2 / "tokenizer.json").read_text())["added_tokens"]}
    assert not added & set(result["ids"])
    assert result["decoded"] == text


@pytest.mark.parametrize("roles", [["user"], ["system", "user", "assistant", "user"]])
def test_smollm2_format_equals_its_template(smollm2, roles):
    messages = [{"role": role, "content": f" {role} says\n"} for role in roles]
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert probe({"format": "smollm2", "messages": messages}) == expected
