"""Events on their way to PET_BRIDGE_URL. Clients empty this spool themselves, one at a time."""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ding.paths import private_folder, state_home
from petbridge.client.spool import MAX_ITEMS, Item, Spool
from petbridge.settings import variables

_LOCK_RETRY = 0.01


class Queued(NamedTuple):
    item: Item
    # The host and port that the event was meant for.
    to: str
    event: dict[str, Any]


class Queue:
    def __init__(self, old_file: Path | None = None) -> None:
        """If codex-pet-bridge's queue file is named, the queue is a folder beside that file."""
        named = old_file or variables.text("PET_NOTIFY_QUEUE")
        folder = Path(os.path.expanduser(f"{named}.d")) if named else state_home() / "queue"
        self._limit = variables.number("PET_NOTIFY_MAX_QUEUE", MAX_ITEMS)
        # `add` drops old events to make room, so the spool's own limit must never be reached.
        self._spool = Spool(folder.absolute(), 2**31)

    def __len__(self) -> int:
        return len(self._spool)

    def __iter__(self) -> Iterator[Queued]:
        """Yields the events, oldest first. A damaged file is removed, so that it blocks nothing."""
        for item in self._spool:
            match item.body:
                case {"to": str(to), "event": dict(event)}:
                    yield Queued(item, to, event)
                case _:
                    item.remove()

    def add(self, event: Mapping[str, Any], to: str) -> None:
        """Queue an event. At PET_NOTIFY_MAX_QUEUE, the oldest is dropped to make room."""
        for oldest in islice(self._spool, max(0, len(self) + 1 - self._limit)):
            oldest.remove()
        self._spool.add("event", {"to": to, "event": event})

    @contextmanager
    def turn(self, patience: float) -> Iterator[bool]:
        """Try for `patience` seconds to take the sender's lock. Yields whether it was taken."""
        deadline = time.monotonic() + patience
        descriptor = os.open(private_folder(self._spool.folder), os.O_RDONLY)
        try:
            # flock has no time limit of its own.
            while not (locked := _lock(descriptor)) and time.monotonic() < deadline:
                time.sleep(_LOCK_RETRY)
            yield locked
        finally:
            os.close(descriptor)


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
