"""Starting queued attempts, and winding up those that are running with nobody behind them."""

import math
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

import trio

from petbridge.flow.health import log_failure
from petbridge.store.database import StorageError
from petbridge.tasks.journal import Journal
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.states import Place, Status, obstacles

if TYPE_CHECKING:
    from petbridge.tasks.run import Run

RETRY_SECONDS = 5.0


class Scheduler:
    def __init__(self, journal: Journal) -> None:
        self.workers = {worker.name: worker for worker in journal.context.settings.worker}
        self.runs: dict[str, Run] = {}
        self._journal = journal
        self._store = journal.store

    def obstacles(self) -> dict[str, str | None]:
        queue = [self._store.place(a.task) for a in self._store.with_status(Status.QUEUED)]
        claims = [
            Place(claim.task, claim.folder, None) if claim.held else self._store.place(claim.task)
            for claim in self._store.claims().values()
        ]
        return obstacles(queue, claims, {name: w.max_tasks for name, w in self.workers.items()})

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
        for attempt in self._store.with_status(Status.RUNNING):
            if attempt.task not in self.runs:
                run = self._enlist(self._store.task(attempt.task), attempt)
                nursery.start_soon(self._watch, run, run.recover)
        for id, obstacle in self.obstacles().items():
            if obstacle is None and id not in self.runs:
                task = self._store.task(id)
                attempt = self._journal.start(task, self._store.latest(id), secrets.token_hex(8))
                run = self._enlist(task, attempt)
                execute = partial(run.execute, self.workers.get(task.worker))
                nursery.start_soon(self._watch, run, execute)

    def _enlist(self, task: Task, attempt: Attempt) -> "Run":
        # Here, so that a hub that runs no task loads none of it.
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
