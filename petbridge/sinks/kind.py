"""What a kind of sink must say, and how a delivery can fail."""

from collections.abc import Sequence
from typing import ClassVar

from petbridge.core.updates import Item
from petbridge.sinks.entries import Entry


class Failed(Exception):
    """Worth another try, no sooner than `wait` seconds. Its text never holds a URL or a token."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.wait = wait


class Refused(Failed):
    """The same entry would fail again, so it is set aside."""


class Kind:
    # A person reads it, so a notification that is cleared first is never sent.
    for_people: ClassVar[bool] = False
    # It shows each task's state, so of a backlog it wants only each task's latest entry.
    latest_only: ClassVar[bool] = False
    # How many due entries `choose` is shown.
    look_ahead: ClassVar[int] = 1
    # Seconds for one delivery. None is `[bridge] sink_timeout`.
    timeout: ClassVar[float | None] = None

    # A person can answer approvals from it.
    approver = False
    # What to try if a trial message was sent and nothing showed.
    if_unseen = ""

    def entry(self, item: Item) -> Entry | None:
        """What to send for an item that passed the filters. Runs inside its transaction: no I/O."""
        raise NotImplementedError

    def choose(self, due: list[Entry]) -> list[Entry]:
        """The entries to send next. An empty list means: wait for the rate limit."""
        return due[:1]

    async def send(self, entries: Sequence[Entry]) -> str | None:
        """Deliver, or raise Failed. Returns what `withdraw` needs, if it can be taken back."""
        raise NotImplementedError

    async def withdraw(self, handle: str) -> None:
        raise NotImplementedError

    def warnings(self) -> list[str]:
        """Problems with its settings. Each is shown after the words "Sink NAME"."""
        return []
