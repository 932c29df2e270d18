"""What crosses a session's socket.

A frame is a kind (`J` for a JSON message, `D` for terminal bytes), a 32-bit big-endian length and
that many bytes. Each side opens with `Hello`. Session hosts outlive upgrades, so fields and
messages may be added within a version: a reader passes over those it does not know.
"""

import struct
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ding.errors import UserError
from ding.session.info import SessionInfo
from ding.terminal.facts import Display, View
from ding.terminal.runs import Row

VERSION = 1
MAX_FRAME = 8 << 20
_HEADER = struct.Struct("!cI")

# Seconds. A key counts as ignored if the program has not responded to it for this long.
IGNORED_AFTER = 2.0


class WireError(Exception):
    """The other side does not speak this protocol."""


class Message(Struct, frozen=True, tag=str.lower):
    pass


class Hello(Message, frozen=True):
    version: int = VERSION


class Describe(Message, frozen=True):
    """Answered with `Info`."""


class Watch(Message, frozen=True):
    """Answered with `Info`, now and at each change."""


class Peek(Message, frozen=True):
    """Answered with `Text`."""

    scrollback: bool = False


class Send(Message, frozen=True):
    """Type, then answer `Done`. A part is ("text", TEXT) or ("key", NAME)."""

    parts: tuple[tuple[str, str], ...]
    delay: Annotated[float, Meta(ge=0, le=60)] = 0
    by_agent: bool = False


class Look(Message, frozen=True):
    """Answered with `Snapshot`."""


class Press(Message, frozen=True):
    """Type `parts`, as in `Send`, all at once and only if `digest` is still the screen's.

    Answered with the `Snapshot` that follows the keys, or with `Stale` if nothing was typed.
    """

    digest: str
    parts: tuple[tuple[str, str], ...]


class Attach(Message, frozen=True):
    """Answered with `Repaint` and terminal bytes, and with `Info` when the program has ended."""

    display: Display
    watch_only: bool = False
    by_agent: bool = False
    ssh_agent: str = ""  # the client's SSH_AUTH_SOCK


class Adjust(Message, frozen=True):
    """An attached terminal has changed its size or its colours."""

    display: Display


class MailOffer(Message, frozen=True, tag="offer"):
    """Says whether mail waits. Replaces this connection's last offer, and allows one notice."""

    mail: bool = True  # whether any mail is waiting
    max_per_hour: int = 60
    tools: bool = False  # whether the agent has the mail tools
    veto: str | None = None  # "working" or "waiting", from hooks; an OSC 7501 report overrides it
    turn: str = ""  # a token that changes with each turn that hooks report; empty if not known


class Prompt(Message, frozen=True):
    """Paste and submit `text` if the gate is open. Answered with `Done`, or `Refused` and why."""

    id: str
    text: str


class Banner(Message, frozen=True):
    """Shown until a key is typed, a `Banner` with no text follows, or the connection closes."""

    text: str | None = None


class Kill(Message, frozen=True):
    """Answered with `Info` once the processes are gone."""


class Restart(Message, frozen=True):
    """Answered with `Info` once the new program runs."""


class Info(Message, frozen=True):
    info: SessionInfo


class Text(Message, frozen=True):
    text: str


class Snapshot(Message, frozen=True):
    rows: tuple[Row, ...]
    cols: int
    # The cursor's column and row, from 0. None while the cursor is hidden.
    cursor: tuple[int, int] | None = None
    view: View = "unknown"
    digest: str = ""
    # A token that changes whenever one dialog could have replaced another: when the view changes,
    # the program reports a new block, or any key but Up and Down is typed.
    occasion: str = ""
    # False while the program has yet to respond to the last key.
    drawn: bool = True

    def lines(self) -> list[str]:
        return ["".join(run.text for run in row).rstrip() for row in self.rows]


class Stale(Message, frozen=True):
    reason: str


class Repaint(Message, frozen=True):
    """The bytes that follow draw everything, on a terminal whose modes are at their defaults."""


class Done(Message, frozen=True):
    note: str = ""


class Refused(Message, frozen=True):
    reason: str


class Unknown(Message, frozen=True):
    """Stands for a message that this version cannot read."""


_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(
    Hello | Describe | Watch | Peek | Send | Attach | Adjust | MailOffer | Banner | Kill | Restart
    | Prompt | Info | Text | Repaint | Done | Refused | Look | Press | Snapshot | Stale
)  # fmt: skip


def encode(item: Message | bytes) -> bytes:
    kind, body = (b"D", item) if isinstance(item, bytes) else (b"J", msgspec.json.encode(item))
    return _HEADER.pack(kind, len(body)) + body


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Message | bytes]:
        buffer = self._buffer
        buffer += data
        items: list[Message | bytes] = []
        while len(buffer) >= _HEADER.size:
            kind, length = _HEADER.unpack_from(buffer)
            if kind not in (b"D", b"J") or length > MAX_FRAME:
                raise WireError("not a session frame")
            end = _HEADER.size + length
            if len(buffer) < end:
                break
            body = bytes(buffer[_HEADER.size : end])
            del buffer[:end]
            items.append(body if kind == b"D" else _message(body))
        return items


def _message(body: bytes) -> Message:
    try:
        return _DECODER.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return Unknown()


class OtherVersion(UserError):
    """The session host is of a release that this one cannot talk to. It can still be killed."""


def check_hello(name: str, greeting: Message | bytes | None) -> None:
    """Raises UserError unless a session host's first message is a `Hello` of this version."""
    if isinstance(greeting, Refused):
        raise UserError(greeting.reason)
    if not isinstance(greeting, Hello):
        raise UserError(f"Session {name} has just ended.")
    if greeting.version != VERSION:
        raise OtherVersion(
            f"Session {name} speaks protocol {greeting.version}, and this petbridge {VERSION}. "
            f"End it with `petbridge stop {name}`, and then `petbridge resume {name}`."
        )
