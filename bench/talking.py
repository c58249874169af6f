"""A Piper voice against the piper-tts package, and the wait for a spoken answer."""

import base64
import json
import statistics
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import openai
from piper import PiperVoice

from bench.contest import Setting, contest, duration, timed
from bench.llama import SMOLLM2
from bench.serving import server
from reference.checkpoints import download
from reference.piper import SENTENCES, download_piper

STAGES = {
    "conversation.item.input_audio_transcription.completed": "Hearing the turn",
    "response.output_audio_transcript.delta": "Writing the first clause",
    "response.output_audio.delta": "Speaking it",
}
QUESTIONS = [sentence for sentence in SENTENCES if sentence.endswith("?")]
BLOCK = 1920  # Bytes of 40 ms.


def spoken(address: str, text: str) -> bytes:
    body = json.dumps({"input": text, "response_format": "pcm"}).encode()
    request = urllib.request.Request(f"{address}/v1/audio/speech", body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return bytes(response.read())


def piper(setting: Setting) -> str:
    voice, text = download_piper(), " ".join(SENTENCES)
    peer = PiperVoice.load(voice)
    with server(setting, f"--tts={voice}") as address:
        contenders = {
            "gloam": timed(lambda: spoken(address, text)),
            "piper-tts 1.8.0": timed(lambda: list(peer.synthesize(text))),
        }
        contest("Warming up", contenders, 1)
        return setting.publish(contest("Piper, twenty sentences", contenders, setting.rounds), "1x")


def moments_of_a_turn(address: str, question: str) -> list[float]:
    """Sound is sent as fast as it would be spoken. Gives the time of the turn's detected end, and of each stage's."""
    pcm = spoken(address, question) + bytes(48000)
    with openai.OpenAI(base_url=f"{address}/v1", api_key="none").realtime.connect(model="any") as session:
        moments: dict[str, float] = {}

        def speak() -> None:
            for first in range(0, len(pcm), BLOCK):
                session.input_audio_buffer.append(audio=base64.b64encode(pcm[first : first + BLOCK]).decode())
                time.sleep(BLOCK / 48000)

        with ThreadPoolExecutor() as pool:
            pool.submit(speak)
            while "response.output_audio.delta" not in moments:
                moments.setdefault(session.recv().type, time.perf_counter())
    return [moments[name] for name in ("input_audio_buffer.speech_stopped", *STAGES)]


def first_sound(setting: Setting) -> str:
    models = (f"--asr={download('openai/whisper-base')}", f"--chat={download(SMOLLM2)}", f"--tts={download_piper()}")
    with server(setting, *models) as address:
        turns = [moments_of_a_turn(address, question) for question in QUESTIONS * setting.rounds]
    times = {name: [turn[i + 1] - turn[i] for turn in turns] for i, name in enumerate(STAGES.values())}
    times["From the turn's end to the first sound"] = [turn[-1] - turn[0] for turn in turns]
    rows = (f"| {name} | {duration(statistics.median(each))} | {duration(max(each))} |" for name, each in times.items())
    return "\n".join([f"| Stage, over {len(turns)} turns | Median | Longest |", "|---|---|---|", *rows])
