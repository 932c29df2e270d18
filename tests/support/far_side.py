"""A far side that says whatever a test tells it to, in place of `petbridge link`."""

import contextlib
import json
import shlex
import socket
import sys
import threading

from petbridge.peers.ssh.relay import PROTOCOL
from tests.support.waiting import wait_until

_PIPE = """
import os, select, socket, sys
far = socket.socket(socket.AF_UNIX)
far.connect(sys.argv[1])
while source := select.select([0, far.fileno()], [], [])[0][0] + 1:
    data = os.read(source - 1, 65536) or sys.exit()
    far.sendall(data) if source == 1 else (sys.stdout.buffer.write(data), sys.stdout.flush())
"""


class FarSide:
    """`replies` has a status and body by path. Any other call is left open."""

    def __init__(self, network, destination="box", **hello):
        path = str(network.folder / f"{destination}.sock")
        network.serve(destination, "exec " + shlex.join([sys.executable, "-Sc", _PIPE, path]))
        self.hello = {"id": destination, "version": "9.0"} | hello
        self.calls, self.replies, self.links = [], {}, 0
        self._reports, self._writing = None, threading.Lock()
        self._listener = socket.create_server(path, family=socket.AF_UNIX)
        self._closed = threading.Event()
        for work in (self._serve, self._beat):
            threading.Thread(target=work, daemon=True).start()

    def close(self):
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def write(self, data):
        with self._writing, contextlib.suppress(OSError):
            self._near.sendall(data)

    def reply(self, id, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.write(b"%d %d 1.000 %s\n" % (id, status, data))

    def report(self, body=None, **parts):
        self.reply(wait_until(lambda: self._reports), 0, parts if body is None else body)

    def called(self, path):
        return [call for call in self.calls if call["path"].endswith(path)]

    def _beat(self):
        while not self._closed.wait(1):
            if reports := self._reports:
                self.reply(reports, 0, {})

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                self._near, _ = self._listener.accept()
                with self._near, self._near.makefile("rb") as lines, contextlib.suppress(OSError):
                    self.write(b"Welcome!\npetbridge link %d\n" % PROTOCOL)
                    for call in filter(lambda line: "id" in line, map(json.loads, lines)):
                        self._take(call)
                self._reports = None

    def _take(self, call):
        self.calls.append(call)
        path = call["path"].partition("?")[0]
        if path.endswith("/hello"):
            self.reply(call["id"], 200, self.hello)
        elif path.endswith("/reports"):
            self.reply(call["id"], 0, {"whole": True})
            self._reports, self.links = call["id"], self.links + 1
        elif path in self.replies:
            self.reply(call["id"], *self.replies[path])
