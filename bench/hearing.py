"""GLM-ASR, at full size with random weights."""

import ctypes
import json
import math
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from bench.contest import LIMIT, Contender, Setting, contest, has_flag, has_vnni, timed
from bench.llama import prefill_work, token_bytes
from reference.checkpoints import RECITED_TOKENS, glm_asr_config, glm_asr_inputs, save_full_size_glm_asr
from reference.speech import RATE, ROOT, read_audio, write_wav

WINDOW = 30 * RATE


def encoder_work(setting: Setting) -> dict[str, int]:
    """The operations of one window."""
    layers, projector = 2 * 1500 * 32 * 12 * 1280**2, 2 * 375 * 4096 * (5120 + 2048)
    work = {"int8": layers + projector, "bf16": 2 * 3 * 1280 * (3000 * 128 + 1500 * 1280)}  # bf16 is the stem's.
    attends_in_int8 = not setting.avx2 and has_flag("avx512_vnni") and not has_flag("amx_int8")
    work["int8" if attends_in_int8 else "bf16"] += 4 * 1500**2 * 1280 * 32
    return work


def random_model(setting: Setting) -> Path:
    torch.set_num_threads(setting.threads)
    torch.set_grad_enabled(False)
    return save_full_size_glm_asr(setting.work / "glm-asr-random")


def onnx_runtime_encoder(setting: Setting, folder: Path) -> dict[str, Contender]:
    """Its fastest form of int8, which has one scale for each channel, and one for all of a product's inputs."""
    import onnxruntime
    from onnxruntime import quantization

    path = setting.work / "encoder-int8.onnx"
    if not path.exists():
        package = setting.work / "glm-asr-random-f32"
        setting.gloam("export", folder, "--precision", "f32", "-o", package)
        settings = {"op_types_to_quantize": ["MatMul"], "extra_options": {"DefaultTensorType": 1}}
        quantization.quantize_dynamic(package / "audio_encoder/model.onnx", path, per_channel=True, **settings)
        shutil.rmtree(package)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setting.threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    run = partial(onnxruntime.InferenceSession(path, options).run, None)
    mel = np.random.default_rng(0).standard_normal((1, 128, 3000), np.float32)
    inputs = {"input_features": mel, "input_features_mask": np.ones((1, 3000), np.int64)}
    run(inputs)
    return {f"ONNX Runtime {onnxruntime.__version__}, int8": timed(partial(run, inputs))}


def encoder(setting: Setting) -> str:
    """gloam's time also covers the log-mel front end."""
    folder = random_model(setting)
    config = transformers.GlmAsrEncoderConfig(**glm_asr_config({}, {})["audio_config"])
    name, dtype = ("f32", torch.float32) if setting.avx2 else ("bf16", torch.bfloat16)  # The faster, in each case.
    model = transformers.GlmAsrEncoder(config).to(dtype).eval()
    model(torch.randn(1, 128, 20, dtype=dtype))
    contenders: dict[str, Contender] = {
        "gloam, int8": lambda: setting.bench(folder, "--stages", "encoder", "--repeats", 1)["encoder_s"],
        LIMIT: setting.floor(**encoder_work(setting)),
        f"PyTorch {torch.__version__}, {name}": timed(partial(model, torch.randn(1, 128, 3000, dtype=dtype))),
    }
    if not setting.avx2 or not has_vnni():  # ONNX Runtime cannot be held to AVX2.
        contenders |= onnx_runtime_encoder(setting, folder)
    return setting.publish(contest("GLM-ASR's encoder, one window", contenders, setting.rounds), "1.6x", "1.1x")


class CrispSettings(ctypes.Structure):
    _fields_ = (("threads", ctypes.c_int), ("rest", ctypes.c_int * 5), ("language", ctypes.c_char_p))


class CrispResult(ctypes.Structure):
    _fields_ = (("arrays", ctypes.c_void_p * 3), ("tokens", ctypes.c_int))


def crispasr(setting: Setting, windows: list[Any], path: Path, model: Path) -> Contender:
    """Through its C interface, once it has loaded. It takes one window at a time."""
    library = ctypes.CDLL(str(path))
    library.glm_asr_context_default_params.restype = CrispSettings
    library.glm_asr_init_from_file.restype = ctypes.c_void_p
    library.glm_asr_transcribe_with_probs.restype = ctypes.POINTER(CrispResult)
    settings = library.glm_asr_context_default_params()
    settings.threads = setting.threads
    context = ctypes.c_void_p(library.glm_asr_init_from_file(bytes(model), settings))
    library.glm_asr_set_max_new_tokens(context, RECITED_TOKENS)

    def transcribe() -> None:
        for samples in windows:
            result = library.glm_asr_transcribe_with_probs(
                context, np.ctypeslib.as_ctypes(samples.copy()), len(samples)
            )
            print(f"CrispASR gave {result.contents.tokens} tokens", file=sys.stderr)

    return timed(transcribe)


def transcription(setting: Setting) -> str:
    """The model recites three tokens for each second of a full window, and then ends."""
    folder = random_model(setting)
    samples = read_audio(setting.recording)
    windows = math.ceil(len(samples) / WINDOW)
    model = transformers.GlmAsrForConditionalGeneration.from_pretrained(folder, dtype=torch.bfloat16)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))

    def ours() -> float:
        run = setting.gloam("transcribe", "-m", folder, "--format", "json", setting.recording)
        tokens = sum(len(segment["tokens"]) for segment in json.loads(run.stdout)["segments"])
        if tokens % RECITED_TOKENS or tokens < windows * RECITED_TOKENS:
            sys.exit(f"gloam gave {tokens} tokens for {windows} windows")
        return run.seconds

    def theirs() -> None:
        each = [glm_asr_inputs(tokenizer, window) for window in np.array_split(samples, windows)]
        batch = {key: torch.cat([inputs[key] for inputs in each]) for key in each[0]}
        batch["input_features"] = batch["input_features"].bfloat16()
        model.generate(**batch, min_new_tokens=RECITED_TOKENS, max_new_tokens=RECITED_TOKENS, do_sample=False)

    setting.gloam("trace", "-m", folder, "--ids", 1, "-o", "/dev/null")  # Fills the cache of packed weights.
    prefill = prefill_work(round(len(samples) / windows / RATE * 12.5))
    floor = setting.floor(
        **{kind: windows * (amount + prefill[kind]) for kind, amount in encoder_work(setting).items()},
        memory=RECITED_TOKENS * token_bytes("int8"),
    )
    peer = f"transformers {transformers.__version__}, bf16, one batch"
    contenders = {"gloam, int8": ours, LIMIT: floor, peer: timed(theirs)}
    if setting.crispasr:
        contenders["CrispASR, Q8_0"] = crispasr(setting, np.array_split(samples, windows), *setting.crispasr)
    return setting.publish(contest(f"GLM-ASR, {len(samples) / RATE:.0f} s of audio", contenders, setting.rounds), "2x")


def footprint(setting: Setting) -> str:
    folder = random_model(setting)
    start = ["trace", "-m", folder, "--ids", 1, "-o", "/dev/null"]
    setting.gloam(*start)
    second_start = setting.gloam(*start).seconds
    # A clip this short is not tried again in halves when it reaches its cap.
    clip = write_wav(setting.work / "clip.wav", read_audio(ROOT / "examples/dusk.flac")[: 3 * RATE])
    peak = setting.gloam("transcribe", "-m", folder, clip, "--max-tokens", 8).peak_bytes
    package = setting.work / "glm-asr-random-onnx"
    exported = setting.gloam("export", folder, "-o", package)
    ran = setting.gloam("transcribe", "-m", package, clip, "--max-tokens", 8)
    return (
        "| GLM-ASR, int8, random weights | |\n|---|---|\n"
        f"| Second start, to the first token's logits | {second_start:.2f} s |\n"
        f"| Peak memory while transcribing | {peak / 1e9:.2f} GB |\n"
        f"| Export: time; peak memory | {exported.seconds:.0f} s; {exported.peak_bytes / 1e9:.2f} GB |\n"
        f"| Peak memory while the package transcribes | {ran.peak_bytes / 1e9:.2f} GB |"
    )
