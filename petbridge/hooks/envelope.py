"""What a hook sends the hub, and what it gets back. `hooks/hook.sh` writes and reads the same.

The request is its version and each field in turn, each ended by a NUL, which no variable can hold.
"""

import json
import os
import re
from typing import Any, NamedTuple

VERSION = b"1"
# The hub's reply when a person may answer: a ticket follows, to wait with on `/hooks/held`.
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
    # A view where it comes from a request's body, which may be too large to copy.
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
    """One line, marked at both ends so that a hook can tell it from half of one, or from noise."""
    return _OPEN + (json.dumps(reply).encode() if reply else b"") + _CLOSE


def unseal(line: bytes) -> dict[str, Any] | None:
    """Raises ValueError unless `seal` made it."""
    if not (line.startswith(_OPEN) and line.endswith(_CLOSE)):
        raise ValueError
    reply: dict[str, Any] | None = json.loads(line[len(_OPEN) : -len(_CLOSE)] or b"null")
    return reply
