"""GLM-TTS, against its own PyTorch modules."""

import statistics
import time
from collections import defaultdict

import torch

from bench.contest import LIMIT, Setting, contest
from bench.llama import BYTES_PER_WEIGHT, LAYER_WEIGHTS, prefill_work
from reference.glm_tts import FULL, save_glm_tts
from reference.speech import read_audio
from reference.tts_cases import PIECES, SAMPLE, SPEECH_RATE, TRANSCRIPT

VOICE_SECONDS = 5
TEXT_TOKENS = 30  # Of the transcript, and again of the text.
CODES = 250
FRAMES = 2 * (25 * VOICE_SECONDS + CODES)  # The flow runs over the voice's frames too.
HEAD_BYTES = 2 * 32768 * 2048
# The least that each stage has to do. The flow makes two passes in each of its ten steps.
STAGES = {
    "llama": prefill_work(2 * TEXT_TOKENS + 25 * VOICE_SECONDS)
    | {"memory": CODES * (LAYER_WEIGHTS * BYTES_PER_WEIGHT["int8"] + HEAD_BYTES)},
    "flow": {"bf16": 20 * FRAMES * (175.6e6 + 55.3e3 * FRAMES)},
    "vocoder": {"f32": 30.6e9 * CODES / 25},
}


def speech(setting: Setting) -> str:
    """Both have loaded their weights and prepared the voice."""
    from reference.upstream_tts import Upstream

    checkout = setting.peer("glm_tts")
    folder = save_glm_tts(setting.work / "glm-tts-random", FULL)
    torch.set_num_threads(setting.threads)
    upstream = Upstream(checkout, folder, FULL)
    recordings = (read_audio(SAMPLE, rate)[: VOICE_SECONDS * rate] for rate in (16000, SPEECH_RATE))
    voice = upstream.voice(*map(torch.from_numpy, recordings))
    our_times: dict[str, list[float]] = defaultdict(list)
    their_times: dict[str, list[float]] = defaultdict(list)
    floors: dict[str, list[float]] = defaultdict(list)

    def ours() -> float:
        figures = setting.bench(folder, "--repeats", 1)
        figures["llama_s"] = figures["prefill_s"] + figures["decode_s"]
        for stage in (*STAGES, "prefill", "voice", "first_chunk"):
            our_times[stage].append(figures[f"{stage}_s"])
        return sum(our_times[stage][-1] for stage in STAGES)

    def theirs() -> float:
        text, ratio = list(range(1, TEXT_TOKENS + 1)), (CODES + 0.5) / TEXT_TOKENS
        moments = [time.perf_counter()]
        codes = upstream.speech_codes(text, text, voice["voice_codes"].tolist(), ratio, ratio)
        moments.append(time.perf_counter())
        mel = upstream.mel(voice, codes)
        moments.append(time.perf_counter())
        upstream.sound(mel)
        moments.append(time.perf_counter())
        for index, stage in enumerate(STAGES):
            their_times[stage].append(moments[index + 1] - moments[index])
        return moments[-1] - moments[0]

    def limit() -> float:
        for stage, work in STAGES.items():
            floors[stage].append(setting.floor(**work)())
        return sum(seconds[-1] for seconds in floors.values())

    contenders = {"gloam, default precision": ours, LIMIT: limit, f"Upstream, PyTorch {torch.__version__}, f32": theirs}
    lines = [setting.publish(contest("GLM-TTS, 10 s of speech", contenders, setting.rounds), "2.8x"), ""]
    lines += ["| Stage | gloam | Upstream | The limit |", "|---|---|---|---|"]
    for stage, seconds in our_times.items():
        cells = [
            f"{statistics.median(each):.1f} s" if each else "" for each in (seconds, their_times[stage], floors[stage])
        ]
        lines.append(f"| {stage} | {' | '.join(cells)} |")
    call = ["speak", "-m", folder, PIECES[0], "--voice", SAMPLE, "--voice-text", TRANSCRIPT * 3, "-o", "/dev/null"]
    lines.append(f"| Peak memory, from a recording to sound | {setting.gloam(*call).peak_bytes / 1e9:.2f} GB | | |")
    return "\n".join(lines)
