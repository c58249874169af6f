import fcntl
import gc
import importlib
import os
import pickle
import shutil
import signal
import sys
import warnings
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers

from downloads import downloaded
from harness import SHARED
from loopback_hub import loopback_hub
from reference.checkpoints import download
from reference.folders import edit_json
from reference.glm_tts import TINY as TINY_TTS
from reference.glm_tts import save_glm_tts
from reference.piper import PIPER_VOICES, download_piper
from reference.speech import ROOT, read_audio, write_wav
from shipped import output_of
from tiny import TinyGlmAsr, TinyLlama
from tiny_glm5 import TINY, random_tensors, save


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk through all that the libraries have defined.


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory, worker_id):
    """One that all workers share."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session")
def once_for_all(common_folder):
    """Gives what `make` returns. The first worker that asks for a name calls it, and the others wait."""

    def result_of(name, make):
        with (common_folder / f"{name}.pickle").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if not (pickled := file.read()):
                file.write(pickled := pickle.dumps(make()))
        return pickle.loads(pickled)

    return result_of


@pytest.fixture
def _no_recogniser(tmp_path, monkeypatch):
    """A new voice's transcript is checked by the largest recogniser in the cache, which may take half a minute."""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(scope="session", autouse=True)
def _own_surroundings(tmp_path_factory, common_folder):
    os.environ["GLOAM_VOICES"] = str(tmp_path_factory.mktemp("voices"))
    cache = tmp_path_factory.mktemp("cache")
    (common_folder / "packed").mkdir(exist_ok=True)
    (cache / "packed").symlink_to(common_folder / "packed")
    os.environ["GLOAM_CACHE"] = str(cache)
    # A job in the background starts with SIGINT ignored, and gloam would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "PYTEST_XDIST_WORKER" in os.environ:  # The other cores have tests of their own.
        torch.set_num_threads(1)
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


@pytest.fixture(scope="session")
def published(pytestconfig):
    """A model's folder. huggingface_hub fetches it, so gloam is also tested on a cache that it did not write."""

    def fetch(name, revision=None):
        return downloaded(name, lambda: download(name, revision), real=pytestconfig.getoption("--real"))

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
def piper(pytestconfig):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs the espeak-ng program")
    return downloaded(PIPER_VOICES, download_piper, real=pytestconfig.getoption("--real"))


@pytest.fixture(scope="session")
def steady_piper(piper, tmp_path_factory):
    """The same voice with its noise turned off, so that what a recogniser hears does not depend on chance."""
    voice = tmp_path_factory.mktemp("piper") / piper.name
    voice.symlink_to(piper)
    edit_json(Path(shutil.copyfile(f"{piper}.json", f"{voice}.json")), inference={"noise_scale": 0, "noise_w": 0})
    return voice


def greedy_exchange(folder, question):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    messages = [{"role": "user", "content": question}]
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    ids = model.generate(**inputs, max_new_tokens=64, do_sample=False)
    with torch.no_grad():
        logits = model(ids).logits[0]
    text = tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return {"question": question, "text": text, "ids": ids[0].tolist(), "logits": logits}


@pytest.fixture(scope="session")
def smollm2_answer(smollm2, once_for_all):
    """A question, its greedy answer, and the ids and logits of the whole exchange."""
    return once_for_all("smollm2_answer", lambda: greedy_exchange(smollm2, "Why is the sky red at dusk? 🌇"))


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


@pytest.fixture
def hub(tmp_path, llama):
    """A hub on the loopback interface that publishes the tiny Llama."""
    with loopback_hub(tmp_path / "home") as server:
        server.publish(llama.folder)
        yield server


@pytest.fixture(scope="session")
def weather_report(pytestconfig):
    name, revision = "eustlb/audio-samples", "1045238c3afdc0254472ecdde5dae95370d621e4"

    def fetch():
        return huggingface_hub.hf_hub_download(name, "bcn_weather.mp3", repo_type="dataset", revision=revision)

    return downloaded(name, fetch, real=pytestconfig.getoption("--real"))


@pytest.fixture(scope="session")
def glm5(tmp_path_factory):
    return save(tmp_path_factory.mktemp("glm5"), TINY, random_tensors(TINY))


@pytest.fixture(scope="session")
def glm_tts(tmp_path_factory):
    return save_glm_tts(tmp_path_factory.mktemp("glm-tts"), TINY_TTS)


@pytest.fixture(scope="session")
def distributed(common_folder, once_for_all):
    archive, wheel = once_for_all("dist", lambda: output_of(ROOT / "run", "dist", common_folder / "dist")).splitlines()
    return {"archive": Path(archive), "wheel": Path(wheel)}


@pytest.fixture(scope="session")
def installed(distributed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    output_of("tar", "-xf", distributed["archive"], "-C", folder)
    return next(folder.iterdir())


@pytest.fixture(scope="session")
def site(distributed, tmp_path_factory):
    """A folder that holds the Python package."""
    folder = tmp_path_factory.mktemp("site")
    output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, distributed["wheel"])
    return folder


@pytest.fixture(scope="session")
def gloam(site):
    sys.path.insert(0, str(site))
    return importlib.import_module("gloam")


@pytest.fixture(autouse=True)
def _warnings_stay_in_their_worker(request):
    """xdist's controller would import a warning's module, which only a worker has. pytest.warns still sees them."""
    if "gloam" in request.fixturenames:
        warnings.simplefilter("ignore", request.getfixturevalue("gloam").GloamWarning)
