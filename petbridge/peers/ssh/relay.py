"""The far end of a link: `petbridge link`, which `ssh` runs. It passes calls to this host's hub.

The near side writes lines of JSON: a call, `{id, method, path, body, by}`; `{cancel: id}`; or `{}`
to show that it is still there. This side writes GREETING, then lines of `ID STATUS CLOCK JSON`.
Status PART is one line of a streamed reply, and any other ends the call. No line is a call, so the
far side has no way to ask anything of the near one.
"""

import http.client
import json
import os
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from petbridge.client.calls import exchange, hub_socket

# Increase this for any change that an older release could not follow, including a new field of a
# forwarded route that it would silently ignore. A new route needs no increase.
PROTOCOL = 2
GREETING = b"petbridge link "
PART = 0
LINES = "application/x-ndjson"
# Marks the calls that came over a link, which are never passed on to a third host.
LINK_HEADER = "x-petbridge-link"
MAX_LINE = 16 << 20
# Exit after this many seconds of silence from the near side. A sleeping laptop does not close its
# connection, and must not go on counting as an approver.
NEAR_SILENCE = 15.0

LATE, HUB_DOWN, TOO_LARGE = 408, 502, 413
_FAILURES = {
    LATE: "The call arrived too late, so nothing was done.",
    HUB_DOWN: "The far hub stopped answering.",
    TOO_LARGE: f"The reply is over {MAX_LINE >> 20} MiB. Ask for it on that host.",
}


class Relay:
    def __init__(self, home: Path) -> None:
        self._hub = str(hub_socket(home))
        self._calls: dict[int, socket.socket] = {}
        self._writing = threading.Lock()

    def run(self) -> None:
        """Relay calls until the near side closes the link or falls silent."""
        # The first newline separates the greeting from any output of the shell's start-up files.
        self._write(b"\n%s%d\n" % (GREETING, PROTOCOL))
        for line in _lines():
            message = json.loads(line)
            if "id" in message:
                self._calls[message["id"]] = socket.socket(socket.AF_UNIX)
                self._start(message)
            elif hub := self._calls.get(message.get("cancel")):
                with suppress(OSError):
                    hub.shutdown(socket.SHUT_RDWR)

    def _start(self, call: dict[str, Any]) -> None:
        """Start a call, unless a stalled network delayed it past `by`, a time on this clock."""
        id = call["id"]
        if call["by"] is not None and time.monotonic() > call["by"]:
            return self._fail(id, LATE)
        try:
            self._calls[id].connect(self._hub)
        except OSError:
            return self._fail(id, HUB_DOWN)
        return threading.Thread(target=self._pass_on, args=(call,), daemon=True).start()

    def _pass_on(self, call: dict[str, Any]) -> None:
        id = call["id"]
        with closing(http.client.HTTPConnection("localhost")) as hub:
            hub.sock = self._calls[id]
            try:
                data = call["body"].encode()
                response = exchange(hub, call["method"], call["path"], data, {LINK_HEADER: "1"})
                if response.getheader("content-type") == LINES:
                    for line in response:
                        self._reply(id, PART, line)
                body = response.read(MAX_LINE)
            except (OSError, http.client.HTTPException):
                return self._fail(id, HUB_DOWN)
            if len(body) > MAX_LINE - 100:
                return self._fail(id, TOO_LARGE)
            del self._calls[id]
            return self._reply(id, response.status, body)

    def _fail(self, id: int, status: int) -> None:
        self._calls.pop(id).close()
        failure = {"ok": False, "error": "link", "message": _FAILURES[status]}
        self._reply(id, status, json.dumps(failure).encode())

    def _reply(self, id: int, status: int, body: bytes) -> None:
        self._write(b"%d %d %.3f %s\n" % (id, status, time.monotonic(), body.replace(b"\n", b" ")))

    def _write(self, data: bytes) -> None:
        with self._writing, suppress(OSError):
            while data:
                data = data[os.write(1, data) :]


def _lines() -> Iterator[bytes]:
    rest = b""
    while select.select([0], [], [], NEAR_SILENCE)[0] and (data := os.read(0, 1 << 16)):
        *whole, rest = (rest + data).split(b"\n")
        yield from whole
