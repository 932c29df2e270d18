"""A task's statuses, the moves between them, and who may start next. No I/O.

A task has the status of its latest attempt. An attempt only moves forward, so it runs at most
once; continuing a task adds a new one.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import PurePosixPath
from typing import NamedTuple


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    WAITING_FOR_MASTER = "waiting_for_master"

    @property
    def ended(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING)


class Move(StrEnum):
    START = "start"
    COMPLETE = "complete"
    HAND_BACK = "hand back"
    FAIL = "fail"
    CANCEL = "cancel"
    CONTINUE = "continue"


TRANSITIONS = {
    (Status.QUEUED, Move.START): Status.RUNNING,
    (Status.QUEUED, Move.CANCEL): Status.CANCELLED,
    (Status.RUNNING, Move.COMPLETE): Status.COMPLETED,
    (Status.RUNNING, Move.HAND_BACK): Status.WAITING_FOR_MASTER,
    (Status.RUNNING, Move.FAIL): Status.FAILED,
    (Status.RUNNING, Move.CANCEL): Status.CANCELLED,
    (Status.COMPLETED, Move.CONTINUE): Status.QUEUED,
    (Status.FAILED, Move.CONTINUE): Status.QUEUED,
    (Status.WAITING_FOR_MASTER, Move.CONTINUE): Status.QUEUED,
}


class Place(NamedTuple):
    """A task, with what it takes up. A held folder takes up no worker."""

    task: str
    folder: str
    worker: str | None


def overlap(one: str, other: str) -> bool:
    """Of real paths. Letter case is ignored, as macOS ignores it; elsewhere that costs a wait."""
    a, b = PurePosixPath(one.casefold()), PurePosixPath(other.casefold())
    return a.is_relative_to(b) or b.is_relative_to(a)


def obstacles(
    queue: Iterable[Place], claims: Iterable[Place], limits: Mapping[str, int]
) -> dict[str, str | None]:
    """What each queued task waits for, or None if it can start now.

    A waiting task keeps later ones out of its folder, so that they cannot starve it.
    """
    ahead = list(claims)
    busy = Counter(place.worker for place in ahead)
    found: dict[str, str | None] = {}
    for place in queue:
        if rival := next((p for p in ahead if overlap(p.folder, place.folder)), None):
            found[place.task] = f"task {rival.task}, whose folder overlaps its own"
        elif busy[place.worker] >= limits.get(place.worker or "", 1):
            found[place.task] = f"worker {place.worker}, which is at its max_tasks"
        else:
            found[place.task] = None
            busy[place.worker] += 1
        ahead.append(place)
    return found
