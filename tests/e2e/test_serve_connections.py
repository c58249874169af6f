"""The server's connections: many at once, slow ones, and the corners of HTTP."""

import contextlib
import http.client
import json
import socket
import threading

import pytest

from harness import wait_until
from serving import BRIEF, ENDLESS, FORM, TEXT, TRANSCRIPTIONS, form, serving

HEALTH = b"GET /health HTTP/1.1\r\n\r\n"
UNFINISHED_HEAD = b"GET /health HTTP/1.1\r\nX-Slow: "


@pytest.fixture(scope="module")
def server(glm5, whisper_tiny):
    with serving("--chat", glm5, "--asr", whisper_tiny, "--max-upload", 5) as running:
        yield running


@pytest.fixture
def connect():
    """Opens a plain socket to a server, and sends the first bytes."""
    with contextlib.ExitStack() as opened:

        def to(server, first=b""):
            client = opened.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=120))
            client.sendall(first)
            return client

        yield to


def post_head(path, length, *headers):
    return "\r\n".join([f"POST {path} HTTP/1.1", f"Content-Length: {length}", *headers, "", ""]).encode()


def response_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response


def status_on(client):
    with response_on(client) as response:
        response.read()
        return response.status


def all_from(client):
    with client.makefile("rb") as file:
        return file.read()


@contextlib.contextmanager
def trickling(*clients):
    """Sends each five bytes a second. Yields those that the server has not cut off yet."""
    alive, done = set(clients), threading.Event()

    def trickle():
        while not done.wait(0.2):
            for client in list(alive):
                try:
                    client.send(b" ")
                except OSError:
                    alive.remove(client)

    thread = threading.Thread(target=trickle)
    thread.start()
    try:
        yield alive
    finally:
        done.set()
        thread.join()


def test_no_connection_waits_for_another_to_close(server, connect):
    clients = [connect(server) for _ in range(64)]
    for _ in range(2):  # The second round shows that the first was answered with all of them open.
        for client in clients:
            client.sendall(HEALTH)
        assert [status_on(client) for client in clients] == [200] * 64


def test_a_whole_batch_of_streams_starts(smollm2, connect):
    body = json.dumps(ENDLESS | {"stream": True}).encode()
    with serving("--chat", smollm2, "--batch", 16) as server:
        clients = [connect(server) for _ in range(16)]
        for client in clients:
            client.sendall(post_head(TEXT, len(body)) + body)
        for client in clients:
            with response_on(client) as response:
                assert response.readline().startswith(b"data: ")
        assert server.load("chat") == [16, 0]
        for client in clients:
            client.close()


def test_pipelined_requests_are_all_answered(server, connect):
    body = json.dumps(BRIEF).encode()
    last = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"
    client = connect(server, HEALTH + post_head(TEXT, len(body)) + body + b"\r\n" + last)
    assert all_from(client).count(b"HTTP/1.1 200 OK") == 3


def test_slow_headers_get_408_and_an_idle_connection_is_closed(server, connect):
    slow, idle = connect(server, UNFINISHED_HEAD), connect(server)
    with trickling(slow) as alive:
        assert status_on(slow) == 408
        wait_until(lambda: not alive)
    assert all_from(idle) == b""


def test_more_slow_clients_than_threads_do_not_block_the_server(glm5, connect):
    with serving("--chat", glm5) as server, trickling(*(connect(server, UNFINISHED_HEAD) for _ in range(300))):
        assert status_on(connect(server, HEALTH)) == 200


def test_slow_clients_do_not_hold_up_sigterm(glm5, connect):
    with serving("--chat", glm5) as server:
        uploading = connect(server, post_head(TEXT, 100_000, "Expect: 100-continue"))
        assert uploading.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        refused = connect(server, post_head("/nowhere", 100_000))
        with trickling(connect(server, UNFINISHED_HEAD), uploading, refused):
            server.process.terminate()
            assert status_on(uploading) == 408
            assert server.process.wait(60) == 0


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (post_head("/nowhere", 100_000), 404),
        (post_head(TEXT, 100_000, "Origin: https://other.test"), 403),
        (post_head(TEXT, 9_000_000), 413),
        (b"GET /health HTTP/1.1\r\nContent-Length: 500000000\r\n\r\n", 200),
    ],
    ids=["route", "origin", "size", "get"],
)
def test_a_slow_body_that_is_not_wanted_loses_its_connection(server, connect, head, status):
    client = connect(server, head)
    with trickling(client) as alive:
        with response_on(client) as response:
            assert (response.status, response.headers["Connection"]) == (status, "close")
        wait_until(lambda: not alive)


def test_an_unread_body_is_not_taken_for_a_request(server, connect):
    head = f"GET /health HTTP/1.1\r\nContent-Length: {len(HEALTH)}\r\n\r\n".encode()
    assert all_from(connect(server, head + HEALTH)).count(b"HTTP/1.1") == 1


def test_a_refused_body_is_not_asked_for(server, connect):
    assert all_from(connect(server, post_head(TEXT, 9_000_000, "Expect: 100-continue"))).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_sends_all_of_an_oversized_body_gets_413(server, chunked):
    for path, body, headers in [(TEXT, b" " * 60_000_000, {}), (TRANSCRIPTIONS, form(file=bytes(60_000_000)), FORM)]:
        assert "limit" in server.refusal(413, "POST", path, iter([body]) if chunked else body, headers)["message"]


def test_a_form_that_never_reaches_a_part_is_refused(server):
    assert "malformed" in server.refusal(400, "POST", TRANSCRIPTIONS, iter([b"x" * 60_000_000]), FORM)["message"]


@pytest.mark.parametrize(
    "header",
    [{"Range": "bytes=0-3"}, {"range": "bytes=99999-"}, {"Range": "items=1"}, {"Accept": "text/html, *; q=.2"}],
    ids=str,
)
def test_range_and_accept_are_ignored(server, header):
    whole = server.ask("POST", TEXT, BRIEF, header)
    assert (whole.status, json.loads(whole.body)["usage"]["prompt_tokens"]) == (200, 2)
    assert server.ask("POST", TEXT, BRIEF | {"stream": True}, header).body.endswith(b"data: [DONE]\n\n")
    assert json.loads(server.ask("GET", "/health", None, header).body) == {"status": "ok"}


@pytest.mark.parametrize(
    ("head", "status"),
    [(b"nonsense\r\n\r\n", 400), (b"GET /health HTTP/1.1\n\n", 400), (UNFINISHED_HEAD + b"x" * 100_000, 431)],
    ids=["nonsense", "bare-lf", "large"],
)
def test_a_malformed_head_gets_an_error_object(server, connect, head, status):
    with response_on(connect(server, head)) as response:
        assert (response.status, json.loads(response.read())["error"]["type"]) == (status, "invalid_request_error")
