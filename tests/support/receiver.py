"""An HTTP server on loopback that stands for a webhook, a XiaoZhi robot or a remote hub."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.support.waiting import wait_until


class Received(NamedTuple):
    path: str
    headers: object
    body: dict
    status: int


class Receiver:
    """`answer(body)` gives a status, or a status and headers."""

    def __init__(self, decode=json.loads):
        self.requests = []
        self.answer = lambda body: 200
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = decode(self.rfile.read(int(self.headers["Content-Length"])))
                answer = receiver.answer(body)
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                receiver.requests.append(Received(self.path, self.headers, body, status))
                self.send_response(status)
                for name, value in ({"Content-Length": "0"} | headers).items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def taken(self):
        """The bodies that it accepted."""
        return [request.body for request in self.requests if request.status < 300]

    def wait_for(self, count):
        wait_until(lambda: len(self.taken()) >= count, lambda: f"{count} in {self.requests}")
        return self.taken()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def receivers():
    """Makes receivers."""
    made = []
    yield lambda: made.append(Receiver()) or made[-1]
    for receiver in made:
        receiver.close()
