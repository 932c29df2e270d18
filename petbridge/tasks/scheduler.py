"""Starting queued attempts, and ending those that an earlier hub left running."""

import math
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Protocol

import trio

from petbridge.connectors import history
from petbridge.core.holds import CLOCK_SECONDS, Hold
from petbridge.core.turns import Turn
from petbridge.flow.health import log_failure
from petbridge.store.database import StorageError
from petbridge.tasks import changes
from petbridge.tasks.journal import Journal
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.states import Slot, TaskStatus, obstacles
from petbridge.tasks.workers import Workers
from petbridge.work.service import Worktrees

if TYPE_CHECKING:
    from petbridge.tasks.run import Run

RETRY_SECONDS = 5.0
# How an obstacle begins if it is a hold. The cause follows.
HELD = "its turn: "


class Holds(Protocol):
    """See agents/holds.py."""

    def of_task(self, turn: Turn, follows_a_limit: bool) -> Hold | None: ...

    def note_try(self, turn: Turn) -> None: ...

    def note_ending(self, turn: Turn, found: history.Turn | None) -> None: ...

    def folder_of(self, id: str) -> str: ...

    def resolve(self, name: str, waiter: str = "") -> str: ...


class Scheduler:
    def __init__(
        self, journal: Journal, workers: Workers, worktrees: Worktrees, holds: Holds
    ) -> None:
        self.workers, self.holds = workers, holds
        self.has_held_tasks = False
        self.runs: dict[str, Run] = {}
        # The folders of the tasks that are being merged, undone or dismissed.
        self.reserved: list[Slot] = []
        self._journal = journal
        self._store = journal.store
        self._worktrees = worktrees

    def obstacles(self) -> dict[str, str | None]:
        queued = [attempt.task for attempt in self._store.with_status(TaskStatus.QUEUED)]
        held = {id: HELD + hold.cause for id in queued if (hold := self._hold_of(id))}
        self.has_held_tasks = bool(held)
        queue = [self._store.slot(id) for id in queued if id not in held]
        claims = [
            Slot(claim.task, claim.folder, None) if claim.held else self._store.slot(claim.task)
            for claim in self._store.claims().values()
        ]
        claims += self.reserved
        wanted = {name: self.workers.find(name) for name in {slot.worker or "" for slot in queue}}
        limits = {name: worker.max_tasks for name, worker in wanted.items() if worker}
        return obstacles(queue, claims, limits) | held

    def queued(self) -> list[tuple[Task, Attempt]]:
        return [(self._store.task(a.task), a) for a in self._store.with_status(TaskStatus.QUEUED)]

    def _hold_of(self, id: str) -> Hold | None:
        task, attempt = self._store.task(id), self._store.latest(id)
        return self.holds.of_task(self._journal.turn(task, attempt), attempt.follows_a_limit)

    @contextmanager
    def reserving(self, id: str, folders: Sequence[str]) -> Iterator[None]:
        slots = [Slot(id, folder, None) for folder in folders]
        self.reserved += slots
        try:
            yield
        finally:
            for slot in slots:
                self.reserved.remove(slot)
            self._journal.moved.fire()

    async def run(self) -> None:
        await changes.drop_unused_packs(self._journal.context.home, self._store)
        async with trio.open_nursery() as nursery:
            while True:
                moved, patience = self._journal.moved.next(), math.inf
                try:
                    self._start_what_can(nursery)
                    patience = CLOCK_SECONDS if self.has_held_tasks else patience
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
            # Only one attempt may try a limit, so starting one can hold the next.
            if obstacle is None and id not in self.runs and not self._hold_of(id):
                task = self._store.task(id)
                attempt = self._journal.start(task, self._store.latest(id), secrets.token_hex(8))
                self.holds.note_try(self._journal.turn(task, attempt))
                run = self._add_run(task, attempt)
                execute = partial(run.execute, self.workers.find(task.worker))
                nursery.start_soon(self._watch, run, execute)

    def _add_run(self, task: Task, attempt: Attempt) -> "Run":
        # Imported on use, so that a hub that runs no task never loads the module.
        from petbridge.tasks.run import Run

        source = self.holds.folder_of(task.after) if task.after and attempt.number == 1 else ""
        self.runs[task.id] = Run(
            self._journal, self._worktrees, task, attempt, self.holds.note_ending, source
        )
        return self.runs[task.id]

    async def _watch(self, run: "Run", work: Callable[[], Awaitable[None]]) -> None:
        """Run `work`. If it raises, as on a full disk, the attempt is later recovered as lost."""
        try:
            await work()
        except Exception as error:
            log_failure(f"Task {run.task.id}", error)
            await trio.sleep(RETRY_SECONDS)
        finally:
            del self.runs[run.task.id]
            self._journal.moved.fire()
