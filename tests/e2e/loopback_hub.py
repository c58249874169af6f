"""A small stand-in for the Hugging Face hub, on the loopback interface."""

import contextlib
import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

MODEL = "owner/model"
LARGE_FILES = (".safetensors", ".pt", ".onnx", ".gguf")


class LoopbackHub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": home,
            "HF_HUB_CACHE": home / "hub",
        }
        self.cache = home / "hub/models--owner--model"
        self.names = [MODEL]  # They all stand for one repository.
        self.commits = {}
        self.refs = {}
        self.sizes = {}  # What a file is said to take, if not what it does.
        self.requests = []  # (method, path, headers)
        self.times = []  # When each of the requests came.
        self.token = None
        # Given a request's method and path, the status and headers to answer with in place of the usual ones.
        self.intercept = lambda method, path: None
        self.honours_ranges = True
        self.after_listing = lambda: None
        # Yields what is sent of the weights, given what should be.
        self.send_weights = lambda body: [body]

    def publish(self, folder, ref="main", commit=None):
        commit = commit or hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = {
            str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()
        }
        self.refs[ref] = commit
        return commit

    def weight_requests(self):
        return [headers for method, path, headers in self.requests if method == "GET" and "/storage/" in path]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None, pieces=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for piece in (pieces or [body]) if self.command == "GET" else []:
                self.wfile.write(piece)

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers))
        hub.times.append(time.time())
        if intercepted := hub.intercept(self.command, self.path):
            self.answer(intercepted[0], b"Not the file.", intercepted[1])
            return
        names = f"(?:{'|'.join(hub.names)})"
        route = re.fullmatch(
            rf"/(api/models/{names}/revision|{names}/resolve|resolve-cache|storage)/([^/]+)/?(.*)",
            self.path.split("?")[0],
        )
        revision = unquote(route[2]) if route else None
        commit = hub.refs.get(revision, revision)
        if (
            hub.token
            and not self.path.startswith("/storage")
            and self.headers["Authorization"] != f"Bearer {hub.token}"
        ):
            self.answer(401)
        elif commit not in hub.commits or (route[3] and route[3] not in hub.commits[commit]):
            self.answer(404)
        elif not route[3]:
            siblings = [
                {"rfilename": name} | ({"size": hub.sizes.get(name, len(content))} if "blobs=true" in self.path else {})
                for name, content in hub.commits[commit].items()
            ]
            hub.after_listing()
            self.answer(200, json.dumps({"id": MODEL, "sha": commit, "siblings": siblings}).encode())
        else:
            self.send_file(route[1], commit, route[3])

    def do_HEAD(self):
        self.do_GET()

    def send_file(self, route, commit, name):
        content = self.server.commits[commit][name]
        if route == "storage" and self.command == "HEAD":
            self.answer(403)  # Its addresses are signed for GET alone.
        elif route == "storage":
            asked = self.headers["Range"] if self.server.honours_ranges else None
            body = content[int(asked[6:-1]) if asked else 0 :]
            self.answer(206 if asked else 200, body, {"ETag": '"of-the-storage"'}, self.server.send_weights(body))
        elif name.endswith(LARGE_FILES):
            storage = f"http://localhost:{self.server.server_port}/storage/{commit}/{name}"  # Counts as another host.
            size = self.server.sizes.get(name, len(content))
            linked = {"X-Linked-ETag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Linked-Size": size}
            self.answer(302, b"", {"Location": storage, "X-Repo-Commit": commit, **linked})
        else:
            git_hash = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            if route == "resolve-cache":
                self.answer(200, content, {"ETag": f'"{git_hash}"', "X-Repo-Commit": commit})
            else:  # A redirect within the hub, which has no size and whose own length is not the file's.
                moved = {"Location": f"/resolve-cache/{commit}/{name}", "X-Linked-ETag": f'"{git_hash}"'}
                self.answer(307, b"Moved.", {"X-Repo-Commit": commit, **moved})


@contextlib.contextmanager
def loopback_hub(home):
    with LoopbackHub(home) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.shutdown()
