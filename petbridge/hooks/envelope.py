"""The wire format of a hook's request and the hub's reply. `hooks/hook.sh` uses the same format.

A request is the version and then each field, all NUL-terminated, since no shell variable can hold a
NUL.
"""

import json
import os
import re
from typing import Any, NamedTuple

VERSION = b"1"
# The hub's reply when a person may answer. A ticket follows, which the hook sends to `/hooks/held`.
HOLD = b"petbridge hold "
# Neither a reply nor a hold, so the hook answers its agent itself, and spools what it did.
NO_REPLY = b"petbridge: not taken"
# Seconds that a hook waits for the hub's reply. `hook.sh` has the same number.
PATIENCE = 1.0
_OPEN, _CLOSE = b"petbridge<", b">petbridge"


class Sender(NamedTuple):
    """A hook's process, its parent, and what its environment says."""

    pid: int
    parent: int
    home: str = ""
    session: str = ""
    inbox: str = ""
    root: str = ""

    @classmethod
    def here(cls, pid: int, parent: int) -> "Sender":
        names = ("HOME", "PETBRIDGE_SESSION", "ST_AGENT", "ST_ROOT")
        return cls(pid, parent, *(os.environ.get(name, "") for name in names))


# The version, source, event and sender.
_HEAD = re.compile(rb"(?:[^\0]*\0){%d}" % (3 + len(Sender._fields)))


class Envelope(NamedTuple):
    source: str
    event: str
    sender: Sender
    # A memoryview when decoded from a request's body, which may be too large to copy.
    payload: bytes | memoryview

    def encode(self) -> bytes:
        fields = (os.fsencode(str(field)) for field in (self.source, self.event, *self.sender))
        return b"\0".join([VERSION, *fields, self.payload, b""])

    @classmethod
    def decode(cls, body: bytes) -> "Envelope":
        """Raises ValueError."""
        if (head := _HEAD.match(body)) is None:
            raise ValueError
        version, *fields, _ = head[0].split(b"\0")
        source, event, pid, parent, home, session, inbox, root = (
            field[:4096].decode(errors="replace") for field in fields
        )
        if version != VERSION or not all(0 <= int(number) < 2**31 for number in (pid, parent)):
            raise ValueError
        sender = Sender(int(pid), int(parent), home, session, inbox, root)
        return cls(
            source, event, sender, memoryview(body)[head.end() : len(body) - body.endswith(b"\0")]
        )


def seal(reply: dict[str, Any] | None) -> bytes:
    """Encodes a reply as one line, marked at both ends to tell it from a partial line or noise."""
    return _OPEN + (json.dumps(reply).encode() if reply else b"") + _CLOSE


def unseal(line: bytes) -> dict[str, Any] | None:
    """Decodes a reply. Raises ValueError unless `seal` made the line."""
    if not (line.startswith(_OPEN) and line.endswith(_CLOSE)):
        raise ValueError
    reply: dict[str, Any] | None = json.loads(line[len(_OPEN) : -len(_CLOSE)] or b"null")
    return reply
