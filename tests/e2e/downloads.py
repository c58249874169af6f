"""What a test does when the files that it needs cannot be downloaded."""

import pytest

# The tests that always run rest on these.
REQUIRED = (
    "openai/whisper-tiny",
    "openai/whisper-base",
    "openai/whisper-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "rhasspy/piper-voices",
)


def is_refusal(error):
    """huggingface_hub reports some of the hub's answers as the cause of an error of its own."""
    if error is None:
        return False
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status in (401, 403, 404) or is_refusal(error.__cause__)


def downloaded(name, fetch, *, real):
    """What `fetch` returns. If it fails so does the test, except that a --real test skips when the hub refuses it."""
    try:
        return fetch()
    except OSError as error:
        if real and name not in REQUIRED and is_refusal(error):
            pytest.skip(f"the hub refuses {name}: {str(error).splitlines()[0]}")
        raise
