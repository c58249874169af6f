"""gloam against an earlier build of itself, on the work of the table's rows."""

import json
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.contest import Setting, contest
from bench.hearing import random_model
from bench.thinking import DECODED, Streaming
from reference.checkpoints import download, save_full_size_llama
from reference.folders import edit_json, linked_copy
from reference.glm_tts import FULL, save_glm_tts
from reference.processes import measure
from reference.speech import GLOAM

# A title, a command, and the figures of `gloam bench` that count. With none, the whole process does.
Work = tuple[str, list[object], list[str]]


def stage(title: str, model: Path, name: str, tokens: int, *more: object) -> Work:
    call = ["bench", "-m", model, "--stages", name, f"--{name}", tokens, *more]
    return f"{title}, {name} {tokens}", call, [f"{name}_tok_s"]


def speaker_for_any_release(setting: Setting) -> Path:
    """The first release refuses a key of the published speech tokenizer, which the timed stages do not use."""
    folder = setting.work / "glm-tts-for-releases"
    shutil.rmtree(folder, ignore_errors=True)
    linked_copy(save_glm_tts(setting.work / "glm-tts-random", FULL).resolve(), folder)
    edit_json(folder / "speech_tokenizer/config.json", quantize_causal_block_size=None)
    return folder


def works(setting: Setting) -> Iterator[Work]:
    yield "GLM-ASR's encoder", ["bench", "-m", random_model(setting), "--stages", "encoder"], ["encoder_s"]
    for size, recording in (("small", setting.recording), ("small", setting.clip), ("base", setting.clip)):
        call: list[object] = ["transcribe", "-m", download(f"openai/whisper-{size}"), "--language", "en", recording]
        yield f"Whisper {size}, {recording.name}", call, []
    llama = save_full_size_llama(setting.work / "llama-random")
    for name, tokens, precision in (("prefill", 512, "int8"), ("decode", 64, "int8"), ("decode", 64, "int4")):
        yield stage(f"GLM-ASR's Llama, {precision}", llama, name, tokens, "--precision", precision)
    streaming = Streaming(setting, 2)
    for name, tokens in (("prefill", 512), ("decode", DECODED)):
        yield stage("GLM-5.2's widths", streaming.folder, name, tokens, "--memory", f"{streaming.budget}G")
    speaker = speaker_for_any_release(setting)
    yield "GLM-TTS", ["bench", "-m", speaker], ["prefill_s", "decode_s", "flow_s", "vocoder_s"]


def against_a_release(setting: Setting) -> str:
    """Each build has its own cache of packed weights, which its first round fills."""
    cache = {"GLOAM_CACHE": str(setting.work / "release-cache")}
    builds = {"gloam": (GLOAM, {}), "The release": (setting.peer("release"), cache)}

    def seconds(build: str, call: list[object], counted: list[str]) -> float:
        program, settings = builds[build]
        flags = ["--threads", setting.threads, *(["--json", "--repeats", 1] if counted else [])]
        run = measure([program, *call, *flags], os.environ | settings)
        if not counted:
            return run.seconds
        figures = json.loads(run.stdout)
        name = counted[0].removesuffix("_tok_s")
        return float(
            figures[f"{name}_tokens"] / figures[counted[0]] if name != counted[0] else sum(map(figures.get, counted))
        )

    tables = []
    for title, call, counted in works(setting):
        contenders = {build: partial(seconds, build, call, counted) for build in builds}
        tables.append(str(contest(title, dict(contenders), setting.rounds)))
    return "\n\n".join(tables)
