"""A scripted model on loopback, for real agents. `mock_script` says what it answers.

    python -m tests.support.mock_model API FOLDER

prints its port, and appends each request to FOLDER/requests.jsonl. API names one of the modules
`mock_API`, which translate: `read` gives a `Request`, or a `Say` for a side request such as a
title; `shell` makes a call; `events` and `whole` make the reply, streamed or not.
"""

import contextlib
import dataclasses
import importlib
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.mock_script import Request, answer


class Server(ThreadingHTTPServer):
    def __init__(self, api, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.api = importlib.import_module(f"tests.support.mock_{api}")
        self.folder = folder
        (folder / "rules.jsonl").touch()
        self._lock = threading.Lock()

    def limited_until(self):
        with contextlib.suppress(FileNotFoundError):
            resets = int((self.folder / "limit").read_text())
            return resets if time.time() < resets else 0
        return 0

    def record(self, request, name="requests"):
        with self._lock, (self.folder / f"{name}.jsonl").open("a") as log:
            log.write(json.dumps(dataclasses.asdict(request)) + "\n")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.refuse(404, "no such route")

    def do_POST(self):
        api = self.server.api
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = self.path.partition("?")[0]
        if not path.endswith(api.ROUTES):
            return self.refuse(404, "no such route")
        reply = api.read(body)
        if isinstance(reply, Request) and (resets := self.server.limited_until()):
            self.server.record(reply, "refused")
            return self.send_json(429, *api.limit(resets))
        if isinstance(reply, Request):
            if reply.text.endswith("RECITE"):
                (self.server.folder / "recited.json").write_text(json.dumps(body))
            self.server.record(reply)
            reply = answer(reply, api.shell, self.server.folder)
        if reply is None:
            return self.refuse(api.FAILURE, "scripted failure")
        if not (body.get("stream") or "stream" in path):
            return self.send_json(200, api.whole(reply))
        # An agent hangs up when its turn is interrupted.
        with contextlib.suppress(ConnectionError):
            self.begin(200, {"Content-Type": "text/event-stream"} | getattr(api, "HEADERS", {}))
            for event in api.events(reply):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def refuse(self, status, message):
        error = {"type": "invalid_request_error", "code": status, "message": message}
        self.send_json(status, {"type": "error", "error": error})

    def send_json(self, status, value, headers=()):
        data = json.dumps(value).encode()
        own = {"Content-Type": "application/json", "Content-Length": len(data)}
        self.begin(status, own | dict(headers))
        self.wfile.write(data)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


if __name__ == "__main__":
    with Server(sys.argv[1], Path(sys.argv[2])) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
