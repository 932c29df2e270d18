"""Every change to a task. Its row, turn, events, agent and mail commit together."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from ding.mail.message import new_filename
from petbridge.core.times import iso
from petbridge.core.turns import Turn
from petbridge.flow.change import Change
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.tasks import turns, wording
from petbridge.tasks.errors import wrong_state
from petbridge.tasks.records import Attempt, FolderClaim, PendingMail, Task
from petbridge.tasks.states import TRANSITIONS, Move, TaskStatus
from petbridge.tasks.store import Store
from petbridge.tasks.views import OpenRequest
from petbridge.tasks.workers import Workers


def after(attempt: Attempt, move: Move) -> TaskStatus:
    if status := TRANSITIONS.get((attempt.status, move)):
        return status
    raise wrong_state(f"Cannot {move} task {attempt.task}: it is {attempt.status}.")


class AttemptTransaction:
    """One transaction about one attempt."""

    def __init__(self, store: Store, change: Change, task: Task, attempt: Attempt) -> None:
        self._store = store
        self.change = change
        self._task = task
        self._attempt = attempt

    def event(self, type: str, summary: str, details: dict[str, Any] | None = None) -> None:
        self._store.add_event(self._attempt, iso(self.change.now), type, summary, details)

    def show(self, cause: str, request: OpenRequest | None = None) -> None:
        if self._attempt.status in (TaskStatus.QUEUED, TaskStatus.CANCELLED):
            self.change.remove(wording.agent_key(self._task.id), cause)
        else:
            agent = wording.as_agent(self._task, self._attempt, request, self.change.now)
            self.change.observe(agent, cause)

    def queued(self) -> None:
        self.event("task_queued", f"Attempt {self._attempt.number}, for {self._task.worker}")
        self.show("TaskQueued")

    def mail(self, subject: str, body: str) -> None:
        to, filename = self._attempt.caller, new_filename(self.change.now)
        if to.inbox:
            mail = PendingMail(filename, self._task.id, to.mail_root, to.inbox, subject, body)
            self._store.add_mail(mail)


class Journal:
    def __init__(self, context: Context, workers: Workers) -> None:
        self.context, self._workers, self._turns = context, workers, context.turns
        self.store = Store(context.db)
        self.changed = Signal()
        # Fires only when a queued task may have become free to start.
        self.moved = Signal()
        # Attempts from before they had turns, and those whose turns have aged out.
        self._turns.save(
            *(self.turn(self.store.task(a.task), a) for a in self.store.without_turn())
        )

    def now(self) -> str:
        return iso(self.context.intake.clock())

    def turn(self, task: Task, attempt: Attempt) -> Turn:
        stored = self._turns.get(attempt.turn_id)
        turn = stored or turns.new_turn(task, attempt, self._workers.vendor_of(task.worker))
        return turns.following(turn, attempt)

    @contextmanager
    def entry(self, task: Task, attempt: Attempt) -> Iterator[AttemptTransaction]:
        """Open a transaction that saves `attempt` and its turn, and `task` too if it is new."""
        with self.context.intake.change() as change:
            if not self.store.has(task.id):
                self.store.add(task)
                # An earlier task of this id may have been dropped to make room.
                self._turns.forget(wording.agent_key(task.id))
            attempt.updated_at = iso(change.now)
            self._save(task, attempt)
            yield AttemptTransaction(self.store, change, task, attempt)
        self.changed.fire()

    def queue(self, task: Task, attempt: Attempt) -> None:
        with self.entry(task, attempt) as entry:
            entry.queued()
        self.moved.fire()

    def start(self, task: Task, queued: Attempt, mark: str) -> Attempt:
        """Mark the attempt as running. After this commit it is never started again."""
        attempt = replace(
            queued, status=after(queued, Move.START), started_at=self.now(), mark=mark
        )
        with self.entry(task, attempt) as entry:
            self._save(task, attempt, source=self._workers.vendor_of(task.worker))
            self.store.claim(FolderClaim(task.id, task.folder, None))
            entry.event("task_started", f"In {task.folder}")
            entry.show("TaskStarted")
        return attempt

    def folder_is_ready(self, task: Task, attempt: Attempt) -> None:
        """The turn's checkpoints count from now, so they leave out the making of its worktree."""
        self._turns.amend(
            self.turn(task, attempt), folder=task.folder, began=self.context.intake.clock()
        )

    def finish(
        self,
        task: Task,
        attempt: Attempt,
        move: Move,
        held: str | None = None,
        sequel: Attempt | None = None,
        **of_turn: Any,
    ) -> Turn:
        """With a `sequel` the task is queued again, so nobody is told that it has ended."""
        attempt = replace(attempt, status=after(attempt, move), finished_at=self.now())
        with self.entry(task, attempt) as entry:
            turn = self._save(task, attempt, sequel=sequel.turn_id if sequel else "", **of_turn)
            if attempt.report:
                entry.event("report_ready", attempt.report.summary[:500])
            if attempt.error:
                entry.event("error", attempt.error, {"error_code": attempt.error_code})
            if held:
                self.store.claim(FolderClaim(task.id, task.folder, held))
                entry.event("folder_held", held)
            else:
                self.store.release(task.id)
            entry.event("task_finished", attempt.status)
            if sequel:
                self._save(task, replace(sequel, updated_at=attempt.updated_at))
                AttemptTransaction(self.store, entry.change, task, sequel).queued()
            else:
                entry.show("TaskFinished")
                entry.mail(*wording.ending_mail(task, attempt, held))
        self.moved.fire()
        return turn

    def abandon(self, task: Task, attempt: Attempt, reason: str, running: list[int]) -> None:
        with self.entry(task, attempt) as entry:
            self.store.release(task.id)
            entry.event("hold_abandoned", reason, {"still_running": running})
        self.moved.fire()

    def merged(self, task: Task, attempt: Attempt, work: str | None) -> None:
        with self.entry(task, replace(attempt, merged_at=self.now())) as entry:
            if latest := self._turns.latest(wording.agent_key(task.id)):
                self._turns.amend(latest, is_reviewed=True)
            entry.event("task_merged", f"Into {task.workspace}", {"work": work})
            self._unlist(entry.change, task, "TaskMerged")

    def dismiss(self, task: Task) -> None:
        with self.context.intake.change() as change:
            self.store.delete(task.id)
            self._turns.forget(wording.agent_key(task.id))
            self._unlist(change, task, "TaskDismissed")
        self.changed.fire()

    def _save(self, task: Task, attempt: Attempt, **of_turn: Any) -> Turn:
        self.store.save(attempt)
        # Most events leave the turn as it is, and must not wake every service that follows turns.
        if (turn := replace(self.turn(task, attempt), **of_turn)) != self._turns.get(turn.id):
            self._turns.save(turn)
        return turn

    def _unlist(self, change: Change, task: Task, cause: str) -> None:
        """Remove the task's agent, and mark its notifications read since it was dealt with."""
        key = wording.agent_key(task.id)
        change.remove(key, cause)
        for notification in list(self.context.board.unread_of(key)):
            change.clear(notification.id, "acknowledged")
