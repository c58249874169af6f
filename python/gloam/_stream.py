"""A native call as an iterator. It runs on a thread of its own, so the caller's waits where Ctrl-C can reach it."""

import functools
import json
import logging
import queue
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from gloam import _native
from gloam._values import Delta, Error, GloamWarning, Segment, Summary, ToolCall, UsageError, Word

Item = TypeVar("Item")
Event = tuple[Any, ...]
OnProgress = Callable[[str, float, float], object]
"""Is told a stage, how much of it is done, and its total, which is 0 when it is unknown."""

_ITEMS: dict[str, Callable[..., Any]] = {
    "segment": lambda start, end, text, words, speaker, language: Segment(
        start, end, text, tuple(Word(*word) for word in words), speaker or None, language
    ),
    "text": lambda text: Delta(text=text),
    "reasoning": lambda text: Delta(reasoning=text),
    "call": lambda name, arguments: Delta(tool_call=ToolCall(name, json.loads(arguments))),
    "sound": lambda data: np.frombuffer(data, np.float32),
}


def _work(call: Callable[[_native.Job], None], job: _native.Job, put: Callable[[Event], None]) -> None:
    try:
        call(job)
    except TypeError:  # Its text is the extension's signature, which the caller never wrote.
        put(("exception", UsageError("an argument has the wrong type, is out of range, or is not valid Unicode")))
    except ValueError as error:
        put(("exception", UsageError(*error.args)))
    except Exception as error:
        put(("exception", error))
    put(("finished",))


def _cancel(job: _native.Job, thread: threading.Thread) -> None:
    job.stop()
    if thread.is_alive() and thread is not threading.current_thread():  # The collector may run on any thread.
        thread.join()


class Stream(Iterator[Item]):
    """Results, as they come. The work starts at once, and does not wait for them to be taken.

    It is cancelled by `close()`, by Ctrl-C while the next result is awaited, and by dropping the stream.
    """

    summary: Summary | None
    """Set once the last result has been taken."""

    def __init__(self, call: Callable[[_native.Job], None], on_progress: OnProgress | None = None) -> None:
        self.summary = None
        self._on_progress = on_progress
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        job = _native.Job(self._events.put, on_progress is not None)
        thread = threading.Thread(target=_work, args=(call, job, self._events.put), name="gloam", daemon=True)
        self._stop_work = functools.partial(_cancel, job, thread)  # Results that were made can still be taken.
        self._cancel = weakref.finalize(self, self._stop_work)  # It also runs before the interpreter ends.
        thread.start()

    def close(self) -> None:
        """Cancels the work, and waits until it has stopped."""
        self._cancel()

    def __next__(self) -> Item:
        try:
            while self._cancel.alive:
                kind, *values = self._events.get()
                if kind in _ITEMS:
                    item: Item = _ITEMS[kind](*values)
                    return item
                self._heed(kind, *values)
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def _heed(self, kind: str, *values: Any) -> None:
        match kind, values:
            case "progress", _ if self._on_progress is not None:
                self._on_progress(*values)
            case "note", (message,):
                logging.getLogger("gloam").info("%s", message)
            case "warning", (message,):
                warnings.warn(message, GloamWarning, stacklevel=3)
            case "end", _:
                self.summary = Summary(*values)
            case "failure", (_native.CANCELLED, _) if self._cancel.alive:
                raise Error("the model was closed before this work was done")
            case "failure", (status, message) if self._cancel.alive:
                raise (UsageError if status == _native.WRONG_CALL else Error)(message.decode(errors="replace"))
            case "exception", (error,):
                raise error
            case _:
                self.close()
