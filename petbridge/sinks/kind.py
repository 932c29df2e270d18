"""The interface that each kind of sink implements, and how a delivery can fail."""

from collections.abc import Sequence
from typing import ClassVar

from petbridge.core.updates import Item
from petbridge.sinks.entries import OutboxItem


class Failed(Exception):
    """A failure to retry after at least `wait` seconds. The message never holds a URL or token."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.wait = wait


class Refused(Failed):
    """The same entry would fail again, so it is set aside."""

    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(cause)
        self.status = status


class Kind:
    # A person reads this sink, so a notification that is cleared while queued is never sent.
    for_people: ClassVar[bool] = False
    # The sink shows each task's state, so only each task's latest entry in a backlog is sent.
    latest_only: ClassVar[bool] = False
    # How many due entries `choose` is shown.
    look_ahead: ClassVar[int] = 1
    # Seconds allowed for one delivery. None means `[bridge] sink_timeout`.
    timeout: ClassVar[float | None] = None

    # A person can answer approvals from this sink.
    approver = False
    # What to try if a trial message was sent and nothing showed.
    if_unseen = ""

    def entry(self, item: Item) -> OutboxItem | None:
        """What to send for an item that passed the filters. Runs inside its transaction: no I/O."""
        raise NotImplementedError

    def choose(self, due: list[OutboxItem]) -> list[OutboxItem]:
        """The entries to send next. An empty list means: wait for the rate limit."""
        return due[:1]

    async def send(self, entries: Sequence[OutboxItem]) -> str | None:
        """Deliver, or raise Failed. Returns a handle for `withdraw`, or None if there is none."""
        raise NotImplementedError

    async def withdraw(self, handle: str) -> None:
        raise NotImplementedError

    def warnings(self) -> list[str]:
        """Problems with the sink's settings. Each is shown after the words "Sink NAME"."""
        return []
