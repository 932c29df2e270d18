"""Running an attempt, or cleaning up after one that a dead hub left behind."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import trio
from msgspec import to_builtins
from msgspec.structs import replace

from ding.family import Family
from petbridge.connectors import history
from petbridge.connectors.environment import agent_marks
from petbridge.connectors.workers.types import Failed, ModelChoice
from petbridge.core import causes
from petbridge.core.access import Refusal
from petbridge.core.holds import CONTINUE
from petbridge.core.times import epoch, format_span
from petbridge.core.turns import Turn
from petbridge.core.worktrees import Phase, Worktree
from petbridge.settings.workers import Worker
from petbridge.store.database import transaction
from petbridge.tasks import turns
from petbridge.tasks.changes import baseline_for, changes_so_far, pack_of
from petbridge.tasks.delegator import tokens_since
from petbridge.tasks.inputs import Feedback
from petbridge.tasks.journal import Journal
from petbridge.tasks.process import GRACE_SECONDS, MARK_VARIABLE, WorkerProcess
from petbridge.tasks.progress import Progress
from petbridge.tasks.prompt import first_prompt, next_prompt, read_report
from petbridge.tasks.records import MAX_ATTEMPTS, Attempt, Task, TaskWorktree
from petbridge.tasks.states import Move
from petbridge.tasks.wording import agent_key
from petbridge.tasks.workers import kind_of
from petbridge.work import kept, planning
from petbridge.work.git import Git, GitError
from petbridge.work.making import HOOKS_OFF, Requester
from petbridge.work.progress import Progress as SetupProgress
from petbridge.work.service import Worktrees, refusing

READY_SECONDS = 120
_SETUP_LINES = 10
_CANCELLED = "cancelled"


class Run:
    def __init__(
        self,
        journal: Journal,
        worktrees: Worktrees,
        task: Task,
        attempt: Attempt,
        note_ending: Callable[[Turn, history.Turn | None], None],
        source: str = "",
    ) -> None:
        """`source` is a checkout whose work a new worktree starts from."""
        self.task, self._source = task, source
        self._note_ending = note_ending
        self.attempt = attempt
        self.progress: Progress | None = None
        self._journal = journal
        self._store = journal.store
        self._worktrees = worktrees
        self._setup = SetupProgress()
        self._process: WorkerProcess | None = None

    def cancel(self) -> None:
        self._stop(Failed(_CANCELLED, "Cancelled."))

    async def execute(self, worker: Worker | None) -> None:
        if worker is None:
            gone = f"The config no longer has a worker named {self.task.worker}."
            await self._finish(Failed("runtime_not_found", gone), [])
            return
        progress = self.progress = Progress(self._journal, self.task, self.attempt, worker)
        resume = self.attempt.session_id if self.attempt.resumable else None
        process = self._process = WorkerProcess(kind_of(worker).driver(worker, progress, resume))
        if self.attempt.cancelling:
            self.cancel()
        env = {
            "PETBRIDGE_HOME": str(self._journal.context.home),
            "PETBRIDGE_TASK": self.task.id,
            MARK_VARIABLE: self.attempt.mark,
        }
        limit = self.task.brief.timeout_ms
        async with trio.open_nursery() as nursery:
            nursery.start_soon(progress.keep_text)
            nursery.start_soon(self._time_out, limit / 1000 if limit else worker.timeout)
            try:
                env |= await self._prepare()
            except Failed as failure:
                process.stop(failure)
            await process.run(self.task.folder, env, self._talk)
            nursery.cancel_scope.cancel()
        self.attempt.exit = process.exit
        with progress.entry() as entry:
            if self.attempt.pid and not self.attempt.cancelling:
                entry.event("turn_failed" if process.failure else "turn_completed", "")
        await self._finish(process.failure, process.survivors)

    async def recover(self) -> None:
        """End an interrupted attempt. It is not rerun: the worker may have done part of it."""
        if family := family_of(self.attempt):
            await family.kill(family.members() if family.leader_runs() else (), by_session=False)
        if leftovers(self.attempt):
            # An exiting process has no environment left to identify it by, so give it time to go.
            await trio.sleep(1)
        why = "The hub stopped or failed while this attempt ran. Continue the task to go on."
        failure = Failed(_CANCELLED if self.attempt.cancelling else "worker_lost", why)
        # Its turn ends when it was last heard from, so that the user's later edits are not in it.
        await self._finish(failure, leftovers(self.attempt), ended=epoch(self.attempt.updated_at))

    def _stop(self, failure: Failed) -> None:
        if self._process and self.progress:
            self._process.stop(failure, GRACE_SECONDS)
            self._setup.cancelled.set()
            self.progress.withdraw_requests()

    async def _time_out(self, seconds: float) -> None:
        assert self.progress
        await trio.sleep(seconds)
        why = f"The worker had not finished within the limit of {format_span(seconds)}."
        self._stop(Failed("timeout", why))
        self.progress.note("timeout_warning", why)

    async def _prepare(self) -> dict[str, str]:
        """Set up the folder and the baseline. Returns the worktree's environment variables."""
        task = self.task
        worktree = self._worktrees.table.containing(task.folder)
        if task.worktree:
            try:
                worktree = await self._enter(task.worktree)
            except Refusal as error:
                raise Failed("spawn_failed", str(error)) from None
        # The folder was checked and claimed by its real path, but may have become a symlink since.
        if await trio.to_thread.run_sync(os.path.realpath, task.folder) != task.folder:
            raise Failed("spawn_failed", f"{task.folder} has become a link to another folder.")
        self._journal.folder_is_ready(task, self.attempt)
        baseline = await baseline_for(self._store, task)
        with transaction(self._journal.context.db):
            self._store.set_baseline(task.id, baseline)
        return worktree.variables() if worktree else {}

    async def _enter(self, place: TaskWorktree) -> Worktree:
        """Create the task's worktree, unless an earlier attempt left it in place.

        The task's folder claim keeps the worktree from being removed afterwards.
        """
        assert self.progress
        task, caller, marks = self.task, self.attempt.caller, agent_marks()
        is_person = not (caller.agent or caller.task or caller.inbox)
        env = {name: value for name, value in os.environ.items() if name not in marks}
        if not (worktree := self._worktrees.table.containing(place.path)):
            with refusing("Cannot make the worktree"):
                planned = await planning.plan(self._journal.context.home, task.workspace, task.id)
            where = {"id": Path(place.path).name, "cwd": task.folder, **to_builtins(place)}
            worktree = replace(planned, is_task=True, **where)
        async with self._worktrees.entering(
            worktree, Requester(is_person, env, self._setup)
        ) as made:
            is_new = made.phase is Phase.STARTING
            if is_new:
                said = [*self._setup.since(0)[-_SETUP_LINES:], *([] if is_person else [HOOKS_OFF])]
                self.progress.note("worktree_ready", "\n".join(said))
        if is_new and (source := self._source):
            await self._worktrees.inherit(made, source, self._worktrees.table.containing(source))
        return made

    async def _talk(self, family: Family) -> None:
        assert self._process and self.progress  # noqa: PT018
        attempt, driver, progress = self.attempt, self._process.driver, self.progress
        attempt.pid, attempt.pid_started = family.pid, family.started
        progress.note("worker_started", f"Process {family.pid}")
        resume = driver.resume
        with trio.move_on_after(READY_SECONDS) as getting_ready:
            await driver.open(self.task.folder)
            attempt.session_id = driver.conversation
            with progress.entry() as entry:
                entry.event("session_ready", driver.conversation, {"resumed": bool(resume)})
                entry.show("TaskStarted")
            if self.task.choice != ModelChoice():
                await driver.choose(self.task.choice)
        if getting_ready.cancelled_caught:
            raise Failed("timeout", f"The worker was not ready within {READY_SECONDS} s.")
        if driver.current.model:
            attempt.model = driver.current
            progress.note("model_selected", driver.current.model, to_builtins(driver.current))
        attempt.resumable = True
        progress.note("turn_started", f"Attempt {attempt.number}")
        feedback = [earlier.feedback for earlier in self._store.attempts(self.task.id)]
        prompt = next_prompt(attempt.feedback) if resume else first_prompt(self.task, feedback)
        table = self._journal.context.turns
        untold = [turn for turn in table.begun(agent_key(attempt.task)) if turn.news]
        # Clear the news before sending it. An attempt that fails may still change those files.
        for turn in untold:
            table.amend(turn, news="")
        await self._process.turn("\n".join([*(turn.news for turn in untold), prompt]))

    async def _finish(self, failure: Failed | None, survivors: list[int], **of_turn: Any) -> None:
        task, attempt = self.task, self.attempt
        if not failure:
            attempt.report, attempt.report_candidate = read_report(self._store.output(attempt))
            if task.brief.require_report and not attempt.report:
                why = "The worker's answer holds no valid JSON report."
                failure = Failed("invalid_agent_report", why)
        if failure and failure.code != _CANCELLED:
            attempt.error_code, attempt.error = failure.code, failure.message
        if attempt.error_code == "session_not_resumable":
            attempt.resumable = False
        await self._record_changes(tidy=not survivors)
        attempt.delegator_usage = await tokens_since(attempt.caller, attempt.delegator_start)
        held = None
        if survivors:
            held = (
                f"processes {', '.join(map(str, survivors[:20]))} may be its worker's and still "
                f"run. End them, then use `petbridge task abandon {task.id} --reason WHY`."
            )
        turn, sequel = self._journal.turn(task, attempt), None
        found = await trio.to_thread.run_sync(turns.in_transcript, turn)
        of_turn |= turns.learnt(turn, attempt, found)
        is_cut = of_turn["cause"] == causes.LIMIT
        may_go_on = not (held or attempt.cancelling) and attempt.number < MAX_ATTEMPTS
        if is_cut and may_go_on and self._journal.context.settings.limits.then != "stop":
            sequel = attempt.following(Feedback(feedback=CONTINUE), self._journal.now())
            sequel.follows_a_limit = True
        turn = self._journal.finish(task, attempt, _move(failure, attempt), held, sequel, **of_turn)
        self._note_ending(turn, found)

    async def _record_changes(self, *, tidy: bool) -> None:
        """Store what the attempt changed. With `tidy`, remove the task's worktree if unchanged."""
        task = self.task
        if not (found := await changes_so_far(self._store, task, self.attempt)):
            return
        self.attempt.changed, baseline = found
        worktree = task.worktree and self._worktrees.table.containing(task.worktree.path)
        unused = False
        if worktree and tidy:
            unused = await self._worktrees.remove_if_unused(worktree, leaving=task.id)
        if baseline.after and baseline.after != (before := baseline.before or baseline.commit):
            with contextlib.suppress(GitError, OSError):
                pack = pack_of(self._journal.context.home, task.id)
                await kept.keep(await Git.open(task.folder), before, baseline.after, pack)
        with transaction(self._journal.context.db):
            self._store.set_baseline(task.id, None if unused else baseline)


def family_of(attempt: Attempt) -> Family | None:
    """Returns the attempt's process family, or None if the machine has rebooted since it started.

    If no pid was stored, the processes are found by the mark in their environment.
    """
    started = attempt.pid_started or epoch(attempt.started_at or attempt.created_at)
    if started < psutil.boot_time():
        return None
    return Family(attempt.pid or -1, started, MARK_VARIABLE, attempt.mark)


def leftovers(attempt: Attempt) -> list[int]:
    """Returns the pids of running processes that may belong to the attempt.

    If the worker's pid was reused, its process session has ended, so only the mark is matched.
    """
    family = family_of(attempt)
    if family is None:
        return []
    members = family.members(by_session=not family.is_replaced())
    return sorted(process.pid for process in members)


def _move(failure: Failed | None, attempt: Attempt) -> Move:
    if failure:
        return Move.CANCEL if failure.code == _CANCELLED else Move.FAIL
    wants_decision = attempt.report and attempt.report.needs_master_decision
    return Move.HAND_BACK if wants_decision else Move.COMPLETE
