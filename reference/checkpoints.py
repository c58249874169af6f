"""Checkpoints with random weights, made by transformers and saved under the published names."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download, model_info
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from reference.speech import RATE, Samples

Config = dict[str, Any]
Tensors = dict[str, Any]

GLM_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# GLM-ASR's added tokens, by their distance from the end of the vocabulary.
GLM_ADDED_COUNT = 18
GLM_ADDED = {
    "<|endoftext|>": 18,
    "<|user|>": 11,
    "<|assistant|>": 10,
    "<|observation|>": 9,
    "<|pad|>": 4,
    "<|begin_of_audio|>": 3,
    "<|end_of_audio|>": 2,
}


RECITED_TOKENS = 90
CHECKPOINT_FILE = (
    r"\w*(config|token|vocab|merges|normalizer|template)\w*\.(json|txt|jinja)|model[^/]*\.safetensors(\.index\.json)?"
)


def download(name: str, revision: str | None = None) -> Path:
    """File by file, as transformers does it. snapshot_download needs a listing that some mirrors of the hub lack."""
    for file in model_info(name, revision=revision).siblings or []:
        if re.fullmatch(CHECKPOINT_FILE, file.rfilename):
            hf_hub_download(name, file.rfilename, revision=revision)
    return Path(hf_hub_download(name, "config.json", revision=revision)).parent


def log_mel(samples: Samples, bins: int) -> tuple[Any, Any]:
    """[windows, bins, 3000], and the mask of the frames that hold sound."""
    windows = [samples[start : start + 30 * RATE] for start in range(0, len(samples), 30 * RATE)]
    extractor = transformers.WhisperFeatureExtractor(feature_size=bins)
    features = extractor(windows, sampling_rate=RATE, return_attention_mask=True, return_tensors="pt")
    return features.input_features, features.attention_mask


def glm_asr_inputs(tokenizer: Any, samples: Samples) -> Tensors:
    features, mask = log_mel(samples, 128)
    rows = sum((int(frames) + 1) // 2 // 4 for frames in mask.sum(1))
    prompt = (
        f"<|user|>\n<|begin_of_audio|>{'<|pad|>' * rows}<|end_of_audio|>"
        "<|user|>\nPlease transcribe this audio into text<|assistant|>\n"
    )
    ids = torch.tensor([tokenizer.encode(prompt)])
    return {"input_ids": ids, "input_features": features, "input_features_mask": mask}


def glm_asr_config(audio: Config, text: Config, **root: object) -> Config:
    """The published config, with these changes."""
    vocabulary = text.get("vocab_size", 59264)
    return {
        "architectures": ["GlmAsrForConditionalGeneration"],
        "model_type": "glmasr",
        "audio_token_id": vocabulary - GLM_ADDED["<|pad|>"],
        "projector_hidden_act": "gelu",
        "audio_config": {
            "model_type": "glmasr_encoder",
            "hidden_size": 1280,
            "intermediate_size": 5120,
            "num_hidden_layers": 32,
            "num_attention_heads": 20,
            "num_key_value_heads": 20,
            "head_dim": 64,
            "num_mel_bins": 128,
            "max_position_embeddings": 1500,
            "hidden_act": "gelu",
            "partial_rotary_factor": 0.5,
            "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": 0.5},
            **audio,
        },
        "text_config": {
            "model_type": "llama",
            "vocab_size": vocabulary,
            "hidden_size": 2048,
            "intermediate_size": 6144,
            "num_hidden_layers": 28,
            "num_attention_heads": 16,
            "num_key_value_heads": 4,
            "head_dim": 128,
            "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5,
            "hidden_act": "silu",
            "eos_token_id": [vocabulary - GLM_ADDED[name] for name in ("<|endoftext|>", "<|user|>", "<|observation|>")],
            "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
            **text,
        },
        **root,
    }


def random_tensor(name: str, shape: tuple[int, ...]) -> Any:
    """No bias is zero and no gain is one, and every norm has a few outlier channels, as trained ones do."""
    values = torch.randn(shape)
    if len(shape) > 1:
        return values * (0.5 if "embed" in name else values[0].numel() ** -0.5)
    if name.endswith("bias"):
        return values * 0.2
    gains = 1 + values * 0.2
    gains[5::61] *= 3
    return gains


def randomize(model: Any, seed: int = 0) -> Any:
    torch.manual_seed(seed)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(random_tensor(name, tuple(parameter.shape)))
    return model.eval()


def new_glm_asr(config: Config) -> Any:
    return transformers.GlmAsrForConditionalGeneration(transformers.GlmAsrConfig(**json.loads(json.dumps(config))))


def renamed(tensors: Tensors, rules: list[tuple[str, str]]) -> Tensors:
    def rename(name: str) -> str:
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        return name

    return {rename(name): tensor for name, tensor in tensors.items()}


def published_glm_asr_tensors(state: Tensors) -> Tensors:
    rules = [(r"^model\.", ""), (r"^language_model\.", "language_model.model."), ("^lm_head", "language_model.lm_head")]
    return renamed(state, rules)


def save_checkpoint(folder: Path, config: Config, tensors: Tensors) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def save_glm_tokenizer(folder: Path, vocabulary: int, special: Sequence[str] = (), tags: Sequence[str] = ()) -> None:
    """Bytes, then made-up words, then the added tokens: by default, GLM-ASR's in their places."""
    names = {distance: name for name, distance in GLM_ADDED.items()}
    special = special or [names.get(d, f"<|unused{d}|>") for d in range(GLM_ADDED_COUNT, 0, -1)]
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces += [
        f"Ġw{index}" + "." * (index % 7 == 0) for index in range(vocabulary - len(special) - len(tags) - len(pieces))
    ]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(GLM_SPLIT), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens(list(tags))
    tokenizer.save(str(folder / "tokenizer.json"))


def teach_to_recite(tensors: Tensors, end: int) -> None:
    """After the prompt's last token, a line break, it says RECITED_TOKENS words and ends, whatever it has heard.

    Each of those tokens has an embedding that outweighs the layers, and that is the next one's row of the head.
    """
    chain = [sorted(pre_tokenizers.ByteLevel.alphabet()).index("Ċ"), *range(1000, 1000 + RECITED_TOKENS), end]
    table = tensors["language_model.model.embed_tokens.weight"]
    table[chain[:-1]] *= 32
    tensors["language_model.lm_head.weight"][chain[1:]] = table[chain[:-1]] / 700


def save_full_size_glm_asr(folder: Path, audio: Config | None = None, text: Config | None = None) -> Path:
    """4.5 GB, in BF16. A folder that already holds it is left alone."""
    if not (folder / "tokenizer.json").exists():
        config = glm_asr_config(audio or {}, text or {}, tie_word_embeddings=False)
        with torch.device("meta"):
            shapes = published_glm_asr_tensors(new_glm_asr(config).state_dict())
        torch.manual_seed(0)
        tensors = {name: random_tensor(name, tuple(meta.shape)).bfloat16() for name, meta in shapes.items()}
        teach_to_recite(tensors, config["text_config"]["eos_token_id"][0])
        save_checkpoint(folder, config, tensors)
        save_glm_tokenizer(folder, config["text_config"]["vocab_size"])
    return folder


def save_full_size_llama(folder: Path, text: Config | None = None) -> Path:
    """GLM-ASR's decoder as a chat model: 3.2 GB, in BF16. A folder that already holds it is left alone."""
    if not (folder / "tokenizer.json").exists():
        config = glm_asr_config({}, text or {})["text_config"] | {"architectures": ["LlamaForCausalLM"]}
        with torch.device("meta"):
            shapes = transformers.LlamaForCausalLM(transformers.LlamaConfig(**config)).state_dict()
        torch.manual_seed(0)
        save_checkpoint(
            folder, config, {name: random_tensor(name, tuple(meta.shape)).bfloat16() for name, meta in shapes.items()}
        )
        save_glm_tokenizer(folder, config["vocab_size"], ["<|im_start|>", "<|im_end|>"])
    return folder


def original_glm_asr(config: Config, published: Tensors) -> tuple[Config, Tensors]:
    """The same model in the layout of the first release, whose encoder rotates adjacent channels."""
    audio, text = config["audio_config"], config["text_config"]
    size, pairs = audio["head_dim"], audio["head_dim"] // 4
    order = [channel for k in range(pairs) for channel in (k, k + pairs)] + list(range(2 * pairs, size))
    tensors = dict(published)
    for name, tensor in published.items():
        if re.match(r"audio_tower\..*\.[qk]_proj", name):
            tensors[name] = tensor.unflatten(0, (-1, size))[:, order].flatten(0, 1)
    tensors = renamed(
        tensors,
        [
            (r"^audio_tower\.norm", "audio_encoder.layer_norm"),
            (r"^(audio_tower.*)input_layernorm", r"\1self_attn_layer_norm"),
            (r"^(audio_tower.*)post_attention_layernorm", r"\1final_layer_norm"),
            (r"^(audio_tower.*)o_proj", r"\1out_proj"),
            (r"^(audio_tower.*)mlp\.", r"\1"),
            ("^audio_tower", "audio_encoder.whisper"),
            ("^multi_modal_projector.linear_1", "audio_encoder.adapting.0"),
            ("^multi_modal_projector.linear_2", "audio_encoder.adapting.2"),
            (r"^language_model\.", ""),
        ],
    )
    # The audio markers have rows of their own. Those in the table, and the position table, must go unused.
    markers = slice(config["audio_token_id"] + 1, config["audio_token_id"] + 3)
    table = tensors["model.embed_tokens.weight"] = tensors["model.embed_tokens.weight"].clone()
    tensors["audio_encoder.audio_bos_eos_token.weight"] = table[markers].clone()
    table[markers] = 9
    tensors["audio_encoder.whisper.embed_positions.weight"] = torch.randn(1500, audio["hidden_size"])
    original = {
        "architectures": ["GlmasrModel"],
        "model_type": "glmasr",
        "adapter_type": "mlp",
        "merge_factor": 4,
        "mlp_adapter_act": config["projector_hidden_act"],
        "use_rope": True,
        "whisper_config": {
            "d_model": audio["hidden_size"],
            "encoder_layers": audio["num_hidden_layers"],
            "encoder_attention_heads": audio["num_attention_heads"],
            "encoder_ffn_dim": audio["intermediate_size"],
            "num_mel_bins": audio["num_mel_bins"],
            "activation_function": audio["hidden_act"],
        },
        "lm_config": {**text, "rope_parameters": None, "rope_theta": 10000.0, "pad_token_id": config["audio_token_id"]},
    }
    return original, tensors
