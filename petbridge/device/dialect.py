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
    """`conn` numbers the connection and `seq` its updates; the greeting's is 0."""

    # The longest line that the device may send.
    max_line: int
    # Seconds with no request between one and the next, for a device that does not guard against
    # a press that was meant for the one before.
    pause: float

    def greeting(self, conn: int) -> bytes: ...

    def update(self, conn: int, seq: int, view: View) -> bytes: ...

    def farewell(self, conn: int) -> bytes: ...

    def read(self, line: bytes, conn: int, seq: int) -> Control | Press | None:
        """None for noise, and for what belongs to another connection or update."""
