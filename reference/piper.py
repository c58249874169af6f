"""A Piper voice, and sentences for it to say."""

from pathlib import Path

import huggingface_hub

PIPER_VOICES = "rhasspy/piper-voices"
SENTENCES = (
    "The ferry leaves at dawn, so pack your bags tonight.",
    "Could you remind me where I parked the car?",
    "What a wonderful surprise this is!",
    "She poured the tea, closed the window, and began to read.",
    "Heavy rain is expected across the northern counties.",
    "Turn left at the bakery, then follow the river.",
    "Nobody knew why the old clock had stopped.",
    "Please switch off the kitchen lights.",
    "How many people live on that little island?",
    "The committee will publish its report next spring.",
    "Children laughed as the kite climbed higher.",
    "If the printer jams again, call the help desk.",
    "Fresh bread smells better than almost anything.",
    "Our train was delayed by a fallen tree.",
    "He never learned to swim, although he loved the sea.",
    "Photosynthesis turns sunlight into chemical energy.",
    "Thank you for waiting; your order is ready.",
    "Is the museum open on public holidays?",
    "A quiet voice answered from behind the door.",
    "Keep your password secret, and change it often.",
)


def download_piper() -> Path:
    name = "en/en_US/john/medium/en_US-john-medium.onnx"
    huggingface_hub.hf_hub_download(PIPER_VOICES, f"{name}.json")
    return Path(huggingface_hub.hf_hub_download(PIPER_VOICES, name))
