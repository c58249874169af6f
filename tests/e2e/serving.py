"""A server of our own, on the loopback interface."""

import contextlib
import http.client
import json
import re
import tempfile
from pathlib import Path

import openai

from harness import start, wait_until

CHAT = "/v1/chat/completions"
TEXT = "/v1/completions"
SPEECH = "/v1/audio/speech"
TRANSCRIPTIONS = "/v1/audio/transcriptions"
FORM = {"Content-Type": "multipart/form-data; boundary=gloam-boundary"}
BRIEF = {"prompt": [1, 2], "max_tokens": 1}
ENDLESS = {"prompt": [5], "max_tokens": 8000, "stop_token_ids": []}


class Server:
    def __init__(self, process, log_path):
        self.process, self.log_path = process, log_path
        wait_until(lambda: "listening on" in self.log() or process.poll() is not None, 300)
        assert process.poll() is None, self.log()
        self.port = int(re.search(r"listening on \S+:(\d+)", self.log())[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0)

    def log(self):
        return self.log_path.read_text()

    def send(self, method, path, body=None, headers=None):
        """Returns the connection, without waiting for an answer."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
        return connection

    def ask(self, *request, **options):
        with contextlib.closing(self.send(*request, **options)) as connection:
            response = connection.getresponse()
            response.body = response.read()
            return response

    def refusal(self, status, *request, **options):
        response = self.ask(*request, **options)
        assert response.status == status, response.body[:500]
        return json.loads(response.body)["error"]

    def metric(self, name):
        found = re.search(f"^{re.escape(name)} (.*)", self.ask("GET", "/metrics").body.decode(), re.MULTILINE)
        return float(found[1]) if found else 0

    def load(self, task):
        return [self.metric(f'gloam_requests_{state}{{task="{task}"}}') for state in ("running", "waiting")]


@contextlib.contextmanager
def serving(*arguments, **options):
    with (
        tempfile.NamedTemporaryFile() as log,
        start("serve", "--port", 0, *arguments, stderr=log, **options) as process,
    ):
        try:
            server = Server(process, Path(log.name))
            with server.client:
                yield server
            process.terminate()
            assert process.wait(60) == 0, server.log()[-2000:]
        finally:
            process.kill()


def form(**fields):
    """Bytes become files."""
    body = b""
    for name, value in fields.items():
        file = '; filename="f"' * isinstance(value, bytes)
        head = f'--gloam-boundary\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'
        body += head.encode() + (value if file else str(value).encode()) + b"\r\n"
    return body + b"--gloam-boundary--\r\n"


def user(text):
    return [{"role": "user", "content": text}]
