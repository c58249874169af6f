"""What goes into a model, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


class Error(Exception):
    """A failure, such as a missing or damaged file. Its text names the cause."""


class UsageError(Error, ValueError):
    """The call itself is wrong."""


class GloamWarning(UserWarning):
    """The work goes on, but its result or its speed is not what you would assume."""


@dataclass(frozen=True)
class Word:
    """With its punctuation. Its times are in seconds."""

    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Segment:
    """Part of a transcript. Its times are in seconds."""

    start: float
    end: float
    text: str
    words: tuple[Word, ...] = ()
    """With the option `word_times`."""
    speaker: str | None = None
    """A letter, "A", "B" and so on, with the option `speakers`."""
    language: str = field(default="unknown", compare=False)


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. The results of tools come in the order of their calls."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    reasoning: str | None = None
    tool_calls: Sequence[ToolCall] = ()


@dataclass(frozen=True)
class Delta:
    """The next part of an answer. Exactly one field is set."""

    text: str = ""
    reasoning: str = ""
    tool_call: ToolCall | None = None


@dataclass(frozen=True)
class Summary:
    """Of a finished task. What does not apply to it is zero or empty."""

    seconds: float
    language: str
    prompt_tokens: int
    reused_tokens: int
    answer_tokens: int
    is_cut_off: bool
