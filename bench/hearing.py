"""The speech recognisers."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download

from bench.contest import Contender, Setting, contest, timed
from reference.checkpoints import glm_asr_config, save_full_size_glm_asr
from reference.speech import RATE, ROOT, read_audio, write_wav


def encoder(setting: Setting) -> str:
    """gloam's time also covers the log-mel front end and the projector."""
    folder = save_full_size_glm_asr(setting.work / "glm-asr-random")
    torch.set_num_threads(setting.threads)
    torch.set_grad_enabled(False)
    config = transformers.GlmAsrEncoderConfig(**glm_asr_config({}, {})["audio_config"])
    call = ["bench", "-m", folder, "--stages", "encoder", "--repeats", 1, "--json"]
    contenders = {"gloam, int8": lambda: float(json.loads(setting.gloam(*call).stdout)["encoder_s"])}
    for name, dtype in (("bf16", torch.bfloat16), ("f32", torch.float32)):
        model = transformers.GlmAsrEncoder(config).to(dtype).eval()
        model(torch.randn(1, 128, 20, dtype=dtype))
        contenders[f"PyTorch {torch.__version__}, {name}"] = timed(
            partial(model, torch.randn(1, 128, 3000, dtype=dtype))
        )
    return contest("GLM-ASR's encoder, one window, random weights", contenders, setting.rounds)


def whisper(setting: Setting) -> str:
    """Both decode greedily, with timestamps. gloam is timed as a whole process, and the peer once it has loaded."""
    import ctranslate2
    import faster_whisper

    source = Path(snapshot_download("openai/whisper-small", allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    converted = setting.work / "whisper-small-ct2"
    if not (converted / "tokenizer.json").exists():
        converter = ctranslate2.converters.TransformersConverter(str(source), copy_files=["tokenizer.json"])
        converter.convert(str(converted), quantization="int8", force=True)
    model = faster_whisper.WhisperModel(str(converted), "cpu", compute_type="int8", cpu_threads=setting.threads)

    def peer(pipeline: Any, recording: Path, **options: object) -> None:
        greedy = {"language": "en", "beam_size": 1, "temperature": 0, "condition_on_previous_text": False}
        list(pipeline.transcribe(str(recording), without_timestamps=False, **greedy, **options)[0])

    def ours(recording: Path) -> float:
        return setting.gloam("transcribe", "-m", source, "--language", "en", recording).seconds

    ours(ROOT / "examples/dusk.flac")
    peer(model, ROOT / "examples/dusk.flac")
    name = f"faster-whisper {faster_whisper.__version__}, int8"
    batched = faster_whisper.BatchedInferencePipeline(model)
    contenders: dict[str, Contender] = {
        "gloam, int8": partial(ours, setting.recording),
        name: timed(partial(peer, model, setting.recording)),
        f"{name}, batches of 8": timed(partial(peer, batched, setting.recording, batch_size=8)),
    }
    return contest(f"Whisper small, {setting.recording.name}", contenders, setting.rounds)


def footprint(setting: Setting) -> str:
    folder = save_full_size_glm_asr(setting.work / "glm-asr-random")
    start = ["trace", "-m", folder, "--ids", 1, "-o", "/dev/null"]
    setting.gloam(*start)
    second_start = setting.gloam(*start).seconds
    # Random weights never stop, and a clip this short is not tried again in halves.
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
