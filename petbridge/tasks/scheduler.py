"""Starting queued attempts, and ending those that an earlier hub left running."""

import math
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import trio

from petbridge.flow.health import log_failure
from petbridge.store.database import StorageError
from petbridge.tasks.journal import Journal
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.states import Slot, TaskStatus, obstacles
from petbridge.tasks.workers import Workers

if TYPE_CHECKING:
    from petbridge.tasks.run import Run

RETRY_SECONDS = 5.0


class Scheduler:
    def __init__(self, journal: Journal, workers: Workers) -> None:
        self.workers = workers
        self.runs: dict[str, Run] = {}
        # The folders of the task that is being merged or dismissed.
        self.reserved: list[Slot] = []
        self._journal = journal
        self._store = journal.store

    def obstacles(self) -> dict[str, str | None]:
        queue = [self._store.slot(a.task) for a in self._store.with_status(TaskStatus.QUEUED)]
        claims = [
            Slot(claim.task, claim.folder, None) if claim.held else self._store.slot(claim.task)
            for claim in self._store.claims().values()
        ]
        claims += self.reserved
        wanted = {name: self.workers.find(name) for name in {slot.worker or "" for slot in queue}}
        return obstacles(queue, claims, {name: w.max_tasks for name, w in wanted.items() if w})

    @contextmanager
    def reserving(self, id: str, folders: Sequence[str]) -> Iterator[None]:
        self.reserved = [Slot(id, folder, None) for folder in folders]
        try:
            yield
        finally:
            self.reserved = []
            self._journal.moved.fire()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                moved, patience = self._journal.moved.next(), math.inf
                try:
                    self._start_what_can(nursery)
                except StorageError:
                    patience = RETRY_SECONDS
                with trio.move_on_after(patience):
                    await moved.wait()

    def _start_what_can(self, nursery: trio.Nursery) -> None:
        for attempt in self._store.with_status(TaskStatus.RUNNING):
            if attempt.task not in self.runs:
                run = self._add_run(self._store.task(attempt.task), attempt)
                nursery.start_soon(self._watch, run, run.recover)
        for id, obstacle in self.obstacles().items():
            if obstacle is None and id not in self.runs:
                task = self._store.task(id)
                attempt = self._journal.start(task, self._store.latest(id), secrets.token_hex(8))
                run = self._add_run(task, attempt)
                execute = partial(run.execute, self.workers.find(task.worker))
                nursery.start_soon(self._watch, run, execute)

    def _add_run(self, task: Task, attempt: Attempt) -> "Run":
        # Imported on use, so that a hub that runs no task does not load it.
        from petbridge.tasks.run import Run

        self.runs[task.id] = Run(self._journal, task, attempt)
        return self.runs[task.id]

    async def _watch(self, run: "Run", work: Callable[[], Awaitable[None]]) -> None:
        """After a fault, such as a full disk, the attempt is recovered like a lost one."""
        try:
            await work()
        except Exception as error:
            log_failure(f"Task {run.task.id}", error)
            await trio.sleep(RETRY_SECONDS)
        finally:
            del self.runs[run.task.id]
            self._journal.moved.fire()
