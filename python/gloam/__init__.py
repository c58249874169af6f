"""Speech recognition, chat and speech synthesis on your own hardware.

for segment in gloam.load("openai/whisper-base").transcribe("talk.mp3"):
    print(segment.text)
"""

from gloam import _native
from gloam._model import Model, load
from gloam._stream import Stream
from gloam._values import Delta, Error, GloamWarning, Message, Segment, Summary, ToolCall, UsageError, Word

__all__ = [
    "SPEECH_RATE",
    "Delta",
    "Error",
    "GloamWarning",
    "Message",
    "Model",
    "Segment",
    "Stream",
    "Summary",
    "ToolCall",
    "UsageError",
    "Word",
    "load",
]
__version__: str = _native.VERSION
SPEECH_RATE: int = _native.SPEECH_RATE
