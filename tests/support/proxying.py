"""A scripted upstream, and the proxy in front of it, both on real sockets."""

import http.client
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import uvicorn

from korg.capture.proxy.forwarding import Proxy, upstream_url
from korg.capture.proxy.recorder import ProxyRecorder
from korg.history.project.stores import open_project
from korg.history.proof.verification import verify_project
from korg.loopback import listen
from korg.settings import SnapshotSettings

JSON, SSE = "application/json", "text/event-stream"


@dataclass
class Served:
    """Each part is sent as a chunk. One that is a function is called with the connection."""

    parts: list
    content_type: str = SSE
    status: int = 200
    headers: list = field(default_factory=list)
    broken_off: bool = False


def whole(body, status=200):
    return Served([json.dumps(body, indent=1)], JSON, status)


def data(event):
    return f"data: {json.dumps(event)}\n\n"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while "transfer-encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:-2]
            if not size:
                break
        self.server.seen.append((self.command, self.path, self.headers.items(), body))
        served = self.server.script.pop(0)
        self.close_connection = True
        with suppress(ConnectionError):
            self.send_response_only(served.status)
            framing = [("transfer-encoding", "chunked"), ("connection", "close")]
            for header in [("content-type", served.content_type), *served.headers, *framing]:
                self.send_header(*header)
            self.end_headers()
            for part in served.parts:
                if callable(part):
                    part(self.connection)
                elif raw := part.encode() if isinstance(part, str) else part:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(raw), raw))
            if not served.broken_off:
                self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PATCH = answer


@contextmanager
def scripted_upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.seen = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@dataclass
class Client:
    port: int
    upstream: object

    def open(self, path, body, served, headers=None, method="POST"):
        """The response, not yet read."""
        self.upstream.script[:] = [served]
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method, path, body, {"Connection": "close"} | (headers or {}))
        return connection.getresponse()

    def send(self, *args, **options):
        with self.open(*args, **options) as response:
            return response.read()


@contextmanager
def proxying(folder, upstream):
    """Whatever a test records through it must verify."""
    with open_project(folder) as project, listen(0) as listener:
        client = Client(listener.getsockname()[1], upstream)
        client.project, client.notices = project, []
        with ProxyRecorder(project, SnapshotSettings(), client.notices.append) as scribe:
            client.app = Proxy(upstream_url(upstream.url), scribe)
            config = uvicorn.Config(
                client.app,
                log_config=None,
                lifespan="off",
                ws="none",
                date_header=False,
                server_header=False,
                proxy_headers=False,
            )
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield client
            finally:
                server.should_exit = server.force_exit = True
                thread.join()
        if project.ledger.last():
            assert verify_project(project).valid
