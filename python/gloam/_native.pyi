from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

VERSION: str
SPEECH_RATE: int
WRONG_CALL: int
CANCELLED: int

class Job:
    def __init__(self, put: Callable[[tuple[Any, ...]], None]) -> None: ...
    def stop(self) -> None: ...

class Handle:
    def task(self) -> Literal["transcribe", "chat", "speak"]: ...
    def load(
        self,
        job: Job,
        name: bytes,
        revision: str | None,
        offline: bool,
        precision: str | None,
        device: str,
        threads: int,
        memory: int,
        chat_format: str | None,
    ) -> None: ...
    def transcribe_file(self, job: Job, file: bytes, language: str | None, hot_words: Sequence[str]) -> None: ...
    def transcribe_samples(
        self, job: Job, samples: NDArray[np.float32], rate: int, language: str | None, hot_words: Sequence[str]
    ) -> None: ...
    def chat(
        self,
        job: Job,
        messages: Sequence[tuple[str, str, str | None, Sequence[tuple[str, str]]]],
        max_tokens: int,
        temperature: float | None,
        top_k: int | None,
        top_p: float | None,
        seed: int | None,
        effort: str | None,
        tools: str | None,
        stops: Sequence[str],
    ) -> None: ...
    def speak(
        self,
        job: Job,
        text: str,
        voice: str | None,
        voice_file: bytes | None,
        voice_text: str | None,
        speed: float,
        seed: int,
        steps: int,
        in_chunks: bool,
    ) -> None: ...
