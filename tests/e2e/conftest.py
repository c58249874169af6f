import os
import signal

import pytest
import transformers
from huggingface_hub import hf_hub_download

from harness import SHARED
from reference.checkpoints import download
from reference.glm_tts import TINY as TINY_TTS
from reference.glm_tts import save_glm_tts
from reference.speech import ROOT, read_audio, write_wav
from tiny import TinyGlmAsr, TinyLlama
from tiny_glm5 import TINY, random_tensors, save


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="also run the tests that need large downloads or minutes")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real") and not item.config.getoption("--real"):
        pytest.skip("runs with ./test --real")


@pytest.fixture(scope="session", autouse=True)
def _own_surroundings(tmp_path_factory):
    os.environ["GLOAM_VOICES"] = str(tmp_path_factory.mktemp("voices"))
    os.environ["GLOAM_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # A job in the background starts with SIGINT ignored, and gloam would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


@pytest.fixture(scope="session")
def published():
    """A model's folder. huggingface_hub fetches it, so gloam is also tested on a cache that it did not write."""

    def fetch(name, revision=None):
        try:
            return download(name, revision)
        except OSError as error:
            pytest.skip(f"{name} cannot be downloaded: {str(error).splitlines()[0]}")

    return fetch


@pytest.fixture(scope="session")
def whisper_tiny(published):
    return published("openai/whisper-tiny")


@pytest.fixture(scope="session")
def whisper_base(published):
    return published("openai/whisper-base")


@pytest.fixture(scope="session")
def smollm2(published):
    return published("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the test data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def speech(shared):
    return shared / "speech"


@pytest.fixture(scope="session")
def dusk(tmp_path_factory):
    """The sample at 16 kHz, so that gloam and a reference hear the very same numbers."""
    return write_wav(tmp_path_factory.mktemp("audio") / "dusk.wav", read_audio(ROOT / "examples/dusk.flac"))


@pytest.fixture(scope="session")
def glm_asr(tmp_path_factory):
    return TinyGlmAsr(tmp_path_factory.mktemp("glm-asr"))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return TinyLlama(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def weather_report():
    revision = "1045238c3afdc0254472ecdde5dae95370d621e4"
    try:
        return hf_hub_download("eustlb/audio-samples", "bcn_weather.mp3", repo_type="dataset", revision=revision)
    except OSError as error:
        pytest.skip(f"the weather report cannot be downloaded: {str(error).splitlines()[0]}")


@pytest.fixture(scope="session")
def glm5(tmp_path_factory):
    return save(tmp_path_factory.mktemp("glm5"), TINY, random_tensors(TINY))


@pytest.fixture(scope="session")
def glm_tts(tmp_path_factory):
    return save_glm_tts(tmp_path_factory.mktemp("glm-tts"), TINY_TTS)
