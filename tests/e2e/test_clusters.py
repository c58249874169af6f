"""The examples for more than one machine, tried on one."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from harness import DUSK_WORDS, plain_words, wait_until
from reference.speech import ROOT
from serving import serving, user
from shipped import namespace

EXAMPLE = ROOT / "examples/ray_transcribe.py"
# SIOCSIFFLAGS with IFF_UP.
RAISE_LOOPBACK = "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"


@pytest.fixture
def ray(site, whisper_base):
    """Ray opens ports and looks around for clouds, so it gets a network that has nothing but a loopback."""
    with (
        namespace('"$1" -c "$2"', sys.executable, RAISE_LOOPBACK, kind="net") as (words, _),
        tempfile.TemporaryDirectory() as own,
    ):
        env = {"PYTHONPATH": str(site), "RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": own}

        def start(source, output):
            command = [*words, sys.executable, EXAMPLE, source, output, "--model", whisper_base, "--threads", "1"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return subprocess.Popen([*command, "--actors", "2"], env=os.environ | env, text=True, **pipes)

        yield start


def actors_under(pid):
    """The descendants that have loaded gloam."""
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            if "libgloam" in Path(f"/proc/{child}/maps").read_text():
                yield int(child)
            yield from actors_under(child)


def heard(output):
    results = {str(path.relative_to(output)): json.loads(path.read_text()) for path in output.rglob("*.json")}
    return {name: plain_words(" ".join(s["text"] for s in result["segments"])) for name, result in results.items()}


def test_ray_outlives_a_worker_and_a_rerun_does_what_is_left(ray, dusk, tmp_path):
    names = [f"{folder}/take {take}.wav" for folder in "ab" for take in range(6)]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(dusk, tmp_path / name)
    (tmp_path / "late.wav").write_text("not sound yet")
    output = tmp_path / "out"
    with ray(tmp_path, output) as job, ThreadPoolExecutor(1) as reader:
        log = reader.submit(job.stdout.read)
        wait_until(lambda: heard(output) or job.poll() is not None, 300)
        assert job.poll() is None, log.result()
        os.kill(next(actors_under(job.pid)), signal.SIGKILL)
        assert len(heard(output)) < len(names)
        assert job.wait(300) == 1
    assert "late.wav is not audio" in log.result()
    assert heard(output) == {f"{name}.json": DUSK_WORDS for name in names}

    finished = {path: path.stat().st_ino for path in output.rglob("*.json")}
    shutil.copy(dusk, tmp_path / "late.wav")
    (tmp_path / "list.txt").write_text("\ufeff" + "\n\n".join(["late.wav", *names, ""]), newline="\r\n")
    with ray(tmp_path / "list.txt", output) as job:
        assert "12 of 13 recordings are done already" in job.communicate(timeout=300)[0]
    assert (job.returncode, heard(output)["late.wav.json"]) == (0, DUSK_WORDS)
    assert {path: path.stat().st_ino for path in finished} == finished


def test_a_manifest_that_is_not_utf8(ray, tmp_path):
    (tmp_path / "list.txt").write_text("a.wav\n", encoding="utf-16")
    with ray(tmp_path / "list.txt", tmp_path / "out") as job:
        assert "is not UTF-8" in job.communicate(timeout=120)[0]


@pytest.fixture
def replicas(whisper_base, smollm2, tmp_path):
    """The example's own file, with ports that are free."""
    models = ("--asr", whisper_base, "--chat", smollm2, "--threads", 1)
    with serving(*models) as first, serving(*models) as second:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            ports = {"8000": spare.getsockname()[1], "8001": first.port, "8002": second.port}
        site = re.sub(r"800\d", lambda port: str(ports[port[0]]), (ROOT / "examples/nginx.conf").read_text())
        paths = "".join(f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        frame = "user root; daemon off; master_process off; pid pid; events {} http { access_log off; %s\n%s }"
        (tmp_path / "nginx.conf").write_text(frame % (paths, site))
        program = Path(sys.executable).with_name("nginx")
        with subprocess.Popen([program, "-p", tmp_path, "-c", tmp_path / "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                wait_until(lambda: (tmp_path / "pid").exists())
                yield f"http://127.0.0.1:{ports['8000']}", first, second
            finally:
                nginx.terminate()


def test_replicas_behind_nginx_share_the_work_and_cover_for_each_other(replicas, dusk):
    url, first, second = replicas
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, default_headers={"Origin": url})

    def transcribe(_):
        return plain_words(client.audio.transcriptions.create(model="any", file=dusk.read_bytes()).text)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(transcribe, range(2))) == [DUSK_WORDS] * 2
    assert all("/v1/audio/transcriptions" in replica.log() for replica in (first, second))

    long = {"model": "any", "messages": user("Go on"), "max_tokens": 4000, "logit_bias": {"2": -100}}
    with client.chat.completions.create(**long, stream=True) as stream:
        next(stream)
        busy = next(replica for replica in (first, second) if replica.load("chat") == [1, 0])  # So it is not buffered.
        busy.process.terminate()
        assert [transcribe(turn) for turn in range(2)] == [DUSK_WORDS] * 2
    assert busy.process.wait(60) == 0
    assert [transcribe(turn) for turn in range(2)] == [DUSK_WORDS] * 2
