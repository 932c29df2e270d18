"""What a conversation needs from a wire protocol."""

from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

from petbridge.core.requests import Verdict
from petbridge.device.view import View


class Control(Enum):
    ACK = auto()
    RESET = auto()
    OTHER_VERSION = auto()


class Press(Struct, frozen=True):
    approval: str
    verdict: Verdict


class Dialect(Protocol):
    """A wire protocol. `conn` numbers the connection, and `seq` its updates (0 is the greeting)."""

    # The longest line that the device may send.
    max_line: int
    # Seconds to show no request between two requests. This protects a device that would apply a
    # late press, meant for the first request, to the second.
    pause: float

    def greeting(self, conn: int) -> bytes: ...

    def update(self, conn: int, seq: int, view: View) -> bytes: ...

    def farewell(self, conn: int) -> bytes: ...

    def read(self, line: bytes, conn: int, seq: int) -> Control | Press | None:
        """Parse a line. Returns None for noise, or for a reply to another connection or update."""
