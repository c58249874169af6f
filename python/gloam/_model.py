"""A loaded model, and the three things that one can do."""

import json
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gloam import _native
from gloam._stream import OnProgress, Stream
from gloam._values import Delta, Message, Segment, ToolCall, UsageError

AnyPath = str | os.PathLike[str]


def _as_frames(audio: ArrayLike) -> NDArray[np.float32]:
    """A copy, since the caller may reuse its buffer while the work goes on."""
    samples = np.asarray(audio)
    if samples.dtype.kind != "f" and samples.dtype not in (np.int16, np.int32):
        raise UsageError(f"samples should be floats from -1 to 1, int16 or int32, but these are {samples.dtype}")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and 0 < samples.shape[0] < samples.shape[1]):
        raise UsageError(f"samples should have the shape (frames,) or (frames, channels), not {samples.shape}")
    frames = np.array(samples if samples.ndim == 2 else samples[:, None], np.float32, order="C")
    if samples.dtype.kind == "i":
        frames /= 2 ** (8 * samples.itemsize - 1)
    return frames


def _as_path(path: AnyPath | bytes) -> bytes:
    """Absolute, since the caller may change its folder before the file is opened."""
    return os.path.join(os.getcwdb(), os.fsencode(path))


def _plain(value: Any) -> Any:
    """Python's own value for an enumeration's member, or for a scalar or an array of NumPy or PyTorch."""
    return value.value if isinstance(value, Enum) else value.tolist() if hasattr(value, "tolist") else value


def _as_named(**options: object) -> list[tuple[str, str]]:
    """Options as the C API takes them: as text, with a list given item by item. None stands for the default."""
    named = []
    for name, given in options.items():
        value = _plain(given)
        if isinstance(value, bytes):
            raise UsageError(f"{name} has the wrong type: it should be text, not bytes")
        if name == "seed" and isinstance(value, int) and value < 0:
            raise UsageError(f"seed is {value}, which is out of range: it should not be negative")
        if isinstance(value, str):
            named.append((name, value))
        elif isinstance(value, Mapping):
            named.append((name, json.dumps({_plain(key): _plain(item) for key, item in value.items()})))
        elif isinstance(value, Iterable):
            named += [pair for item in value for pair in _as_named(**{name: item})]
        elif value is not None:
            named.append((name, str(value)))
    return named


def _as_turn(given: Message | Mapping[str, Any]) -> tuple[str, str, str | None, list[tuple[str, str]]]:
    try:
        message = given if isinstance(given, Message) else Message(**given)
        calls = [call if isinstance(call, ToolCall) else ToolCall(**call) for call in message.tool_calls or ()]
    except TypeError as error:
        raise UsageError(f"a message should have the fields of gloam.Message: {error}") from None
    return message.role, message.content or "", message.reasoning, [(c.name, json.dumps(c.arguments)) for c in calls]


class Model:
    """What `load` returns. Threads may share one; its calls then run one after another.

    Each call takes any option of its task (docs/options.md) as a keyword, besides those that it lists. `on_progress`
    is called on the thread that iterates over the stream.
    """

    task: Literal["transcribe", "chat", "speak"]

    def __init__(self, handle: _native.Handle) -> None:
        self.task = handle.task()
        self._handle: _native.Handle | None = handle
        self._streams: weakref.WeakSet[Stream[Any]] = weakref.WeakSet()

    def close(self) -> None:
        """Frees its memory. A stream whose work is unfinished raises an error after its last result."""
        self._handle = None
        for stream in list(self._streams):
            stream._stop_work()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, method: Callable[..., None], on_progress: OnProgress | None, *arguments: object) -> Stream[Any]:
        if (handle := self._handle) is None:
            raise UsageError("the model is closed")
        stream: Stream[Any] = Stream(lambda job: method(handle, job, *arguments), on_progress)
        self._streams.add(stream)
        return stream

    def transcribe(
        self,
        audio: AnyPath | ArrayLike,
        *,
        rate: int | None = None,
        language: str | None = None,
        hot_words: str | Sequence[str] = (),
        on_progress: OnProgress | None = None,
        **options: object,
    ) -> Stream[Segment]:
        """`audio` is any audio or video file; or samples at `rate`, as (frames,) or (frames, channels)."""
        named = _as_named(language=language, hot_words=hot_words, **options)
        if isinstance(audio, str | bytes | os.PathLike):
            return self._start(_native.Handle.transcribe_file, on_progress, _as_path(audio), named)
        frames = _as_frames(audio)
        if rate is None:
            raise UsageError("samples need their rate, such as rate=16000")
        return self._start(_native.Handle.transcribe_samples, on_progress, frames, int(rate), named)

    def chat(
        self,
        messages: str | Sequence[Message | Mapping[str, Any]],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        reasoning_effort: Literal["none", "low", "high", "max"] | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
        schema: Mapping[str, Any] | None = None,
        stop: str | Sequence[str] = (),
        on_progress: OnProgress | None = None,
        **options: object,
    ) -> Stream[Delta]:
        """Answers a question, or a whole conversation. What that shares with the last one is not computed again.

        Sampling follows the checkpoint where it is not given. `tools` are as OpenAI's API takes them. With a JSON
        `schema`, the answer is a document that fits it.
        """
        turns = [_as_turn(each) for each in ([Message("user", messages)] if isinstance(messages, str) else messages)]
        options |= {"max_tokens": max_tokens, "temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
        listed = json.dumps(list(tools)) if tools else None
        named = _as_named(reasoning_effort=reasoning_effort, tools=listed, schema=schema, stop=stop, **options)
        return self._start(_native.Handle.chat, on_progress, turns, named)

    def speak(
        self,
        text: str,
        *,
        voice: str | None = None,
        voice_file: AnyPath | None = None,
        voice_text: str | None = None,
        speed: float = 1,
        seed: int = 0,
        steps: int = 10,
        in_chunks: bool = False,
        on_progress: OnProgress | None = None,
        **options: object,
    ) -> Stream[NDArray[np.float32]]:
        """Gives samples at `SPEECH_RATE`, in a saved `voice`, or in that of a recording whose words are `voice_text`.

        Clone a voice only with its speaker's consent.
        """
        file = None if voice_file is None else _as_path(voice_file)
        options.setdefault("stream_by", "chunks" if in_chunks else None)
        named = _as_named(speed=speed or None, seed=seed, steps=steps or None, **options)
        return self._start(_native.Handle.speak, on_progress, text, voice, file, voice_text, named)


def load(
    model: AnyPath,
    *,
    revision: str | None = None,
    offline: bool = False,
    precision: Literal["f32", "f16", "bf16", "int8", "int4"] | None = None,
    device: str = "cpu",
    threads: int | None = None,
    memory: int | None = None,
    chat_format: str | None = None,
    on_progress: OnProgress | None = None,
    **options: object,
) -> Model:
    """Loads a Hugging Face id, a folder, a GGUF file or an ONNX package. `memory` bounds the process, in bytes."""
    handle = _native.Handle()
    options |= {"threads": threads or None, "memory": f"{int(memory)}B" if memory else None, "chat_format": chat_format}
    named = _as_named(revision=revision, offline=offline, precision=precision, device=device, **options)
    next(Stream(lambda job: handle.load(job, os.fsencode(model), named), on_progress), None)
    return Model(handle)
