"""What to say on an open port, and when. No I/O: bytes and the time come in, bytes go out.

The device is greeted until it replies. Then it is sent the whole view on each change and as a
heartbeat, one update at a time, so its small input buffer never holds two. If it stops replying or
says that it has restarted, the connection ends, and the next has a new number. The port stays open
through all this, since opening one can reset a board.
"""

import random

from msgspec.structs import replace

from petbridge.device.definition import protocol
from petbridge.device.dialect import Control, Dialect, Press
from petbridge.device.view import View
from petbridge.flow.backoff import Backoff

HEARTBEAT: float = protocol.HEARTBEAT_MS / 1000
# With no ack, an update is sent at this interval, this many times. Then the device counts as gone.
RESEND_AFTER, SENDS = 2.0, 3
FIRST_GREETING_DELAY, MAX_GREETING_DELAY = 1.0, 16.0

NO_REPLY = "no reply; check `protocol`, and that the firmware is running"
OTHER_VERSION = "its firmware is for another version of petbridge; run `petbridge device flash`"


def _after(number: int) -> int:
    last: int = protocol.MAX_NUMBER
    return number % last + 1


class Conversation:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._lines = protocol.Lines(dialect.max_line)
        # Random, so that an answer left over from an earlier hub or port is not taken for ours.
        self._conn = random.randrange(protocol.MAX_NUMBER)
        self._start_over("")

    def _start_over(self, problem: str) -> None:
        self.connected = False
        self.problem = problem
        self._conn, self._seq = _after(self._conn), 0
        self._sent: View | None = None
        self._unacknowledged = 0
        self._greetings = Backoff(FIRST_GREETING_DELAY, MAX_GREETING_DELAY)
        self._next_send = float("-inf")
        self._pause_ends: float | None = None

    @property
    def ready(self) -> bool:
        """Whether a change would be sent at once."""
        return self.connected and not self._unacknowledged

    @property
    def due(self) -> float:
        """When `speak` must be called even if nothing has happened."""
        return min(self._next_send, self._pause_ends or self._next_send)

    def hear(self, data: bytes, now: float) -> list[Press]:
        """Process bytes from the device. Returns its answers to the request it was last shown."""
        answers = []
        for line in self._lines.feed(data):
            match self._dialect.read(line, self._conn, self._seq):
                case Control.ACK if self._unacknowledged:
                    self.connected, self.problem, self._unacknowledged = True, "", 0
                    self._next_send = now + HEARTBEAT
                case Control.RESET:
                    self._start_over(self.problem)
                case Control.OTHER_VERSION:
                    self.problem = OTHER_VERSION
                case Press(approval) as answer if self._sent and self._sent.ask == approval != "":
                    answers.append(answer)
        return answers

    def speak(self, view: View, now: float) -> bytes:
        overdue = now >= self._next_send
        if self.connected and overdue and self._unacknowledged == SENDS:
            self._start_over(NO_REPLY)
        if not self.connected:
            return self._greet(now) if overdue else b""
        view = self._paused(view, now)
        if not overdue and (self._unacknowledged or view == self._sent):
            return b""
        if view != self._sent or not self._unacknowledged:
            self._seq = _after(self._seq)
        if self._sent and self._sent.ask and not view.ask and self._dialect.pause:
            self._pause_ends = now + self._dialect.pause
        self._sent, self._next_send = view, now + RESEND_AFTER
        self._unacknowledged += 1
        return self._dialect.update(self._conn, self._seq, view)

    def farewell(self) -> bytes:
        return self._dialect.farewell(self._conn) if self.connected else b""

    def _greet(self, now: float) -> bytes:
        self._unacknowledged += 1
        if self._unacknowledged > SENDS:
            self.problem = self.problem or NO_REPLY
        self._next_send = now + self._greetings.next()
        return self._dialect.greeting(self._conn)

    def _paused(self, view: View, now: float) -> View:
        """Returns `view`, with its request hidden during the dialect's pause between requests."""
        if self._pause_ends and now >= self._pause_ends:
            self._pause_ends = None
        displaces = self._dialect.pause and self._sent and self._sent.ask not in ("", view.ask)
        return replace(view, ask="", tool="") if displaces or self._pause_ends else view
