"""A task's statuses, the moves between them, and which task may start next. No I/O.

A task has the status of its latest attempt. An attempt only moves forward, so it runs at most once;
continuing a task adds a new one.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import PurePosixPath
from typing import NamedTuple


class TaskStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    WAITING_FOR_MASTER = "waiting_for_master"

    @property
    def ended(self) -> bool:
        return self not in (TaskStatus.QUEUED, TaskStatus.RUNNING)


class Move(StrEnum):
    START = "start"
    COMPLETE = "complete"
    HAND_BACK = "hand back"
    FAIL = "fail"
    CANCEL = "cancel"
    CONTINUE = "continue"


TRANSITIONS = {
    (TaskStatus.QUEUED, Move.START): TaskStatus.RUNNING,
    (TaskStatus.QUEUED, Move.CANCEL): TaskStatus.CANCELLED,
    (TaskStatus.RUNNING, Move.COMPLETE): TaskStatus.COMPLETED,
    (TaskStatus.RUNNING, Move.HAND_BACK): TaskStatus.WAITING_FOR_MASTER,
    (TaskStatus.RUNNING, Move.FAIL): TaskStatus.FAILED,
    (TaskStatus.RUNNING, Move.CANCEL): TaskStatus.CANCELLED,
    (TaskStatus.COMPLETED, Move.CONTINUE): TaskStatus.QUEUED,
    (TaskStatus.FAILED, Move.CONTINUE): TaskStatus.QUEUED,
    (TaskStatus.WAITING_FOR_MASTER, Move.CONTINUE): TaskStatus.QUEUED,
}


class Slot(NamedTuple):
    """The folder and the worker that a task uses. `worker` is None if it only holds the folder."""

    task: str
    folder: str
    worker: str | None


def overlap(one: str, other: str) -> bool:
    """Whether either real path contains the other. Letter case is ignored, as it is on macOS."""
    a, b = PurePosixPath(one.casefold()), PurePosixPath(other.casefold())
    return a.is_relative_to(b) or b.is_relative_to(a)


def obstacles(
    queue: Iterable[Slot], claims: Iterable[Slot], limits: Mapping[str, int]
) -> dict[str, str | None]:
    """What each queued task waits for, or None if it can start now.

    A waiting task keeps later ones out of its folder, so that they cannot starve it.
    """
    ahead = list(claims)
    busy = Counter(slot.worker for slot in ahead)
    found: dict[str, str | None] = {}
    for slot in queue:
        if rival := next((p for p in ahead if overlap(p.folder, slot.folder)), None):
            found[slot.task] = f"task {rival.task}, whose folder overlaps its own"
        elif busy[slot.worker] >= limits.get(slot.worker or "", 1):
            found[slot.task] = f"worker {slot.worker}, which is at its max_tasks"
        else:
            found[slot.task] = None
            busy[slot.worker] += 1
        ahead.append(slot)
    return found
