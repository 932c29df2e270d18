"""What a delegator can do: submit, continue, cancel, reply and abandon."""

import secrets

from msgspec.structs import replace

from ding.text import shorten
from petbridge.connectors.workers.types import ModelChoice
from petbridge.core.times import moment_of
from petbridge.tasks.admission import Admission
from petbridge.tasks.delegator import tokens_so_far
from petbridge.tasks.errors import Refused, invalid, wrong_state
from petbridge.tasks.inputs import Brief, Caller, Feedback, TaskReply
from petbridge.tasks.journal import Journal, after
from petbridge.tasks.records import MAX_ATTEMPTS, Attempt, Task
from petbridge.tasks.scheduler import Scheduler
from petbridge.tasks.states import Move, TaskStatus
from petbridge.tasks.views import AcceptedAttempt


class Actions:
    def __init__(self, journal: Journal, scheduler: Scheduler, admission: Admission) -> None:
        self._admission = admission
        self._workers = scheduler.workers
        self._journal = journal
        self._store = journal.store
        self._scheduler = scheduler

    async def submit(self, brief: Brief, caller: Caller) -> AcceptedAttempt:
        id = brief.task_id or f"t-{secrets.token_hex(4)}"
        if receipt := self._submitted(id, brief):
            return receipt
        if id != id.strip() or not brief.objective.strip():
            raise invalid("A task needs an objective, and an id with no line break.")
        admission, worker = self._admission, self._workers.choose(brief.worker)
        caller = admission.identify(caller)
        workspace = admission.workspace(brief.workspace, worker, caller)
        folder, worktree = await admission.folder(id, brief, workspace, worker, caller)
        tokens = await tokens_so_far(caller)
        # A retry of this call may have stored the task during the awaits above.
        if receipt := self._submitted(id, brief):
            return receipt
        admission.check_can_queue(caller, folder)
        stored = ModelChoice() if brief.model else self._store.default_choice(worker.name)
        task = Task(
            id=id,
            brief=brief,
            worker=worker.name,
            workspace=workspace,
            folder=folder,
            worktree=worktree,
            choice=ModelChoice(
                model=brief.model or stored.model,
                reasoning_level=brief.reasoning_level or stored.reasoning_level,
            ),
            created_at=self._journal.now(),
            after=self._scheduler.holds.resolve(brief.after, f"task:{id}") if brief.after else "",
            not_before=moment_of(brief.at, self._journal.context.intake.clock()),
        )
        now = task.created_at
        first = Attempt(task=id, number=1, caller=caller, created_at=now, delegator_start=tokens)
        self._journal.queue(task, first)
        return _accepted(first)

    async def continue_task(self, id: str, feedback: Feedback, caller: Caller) -> AcceptedAttempt:
        tokens = await tokens_so_far(caller)
        task, last = self._store.task(id), self._store.latest(id)
        if earlier := self._store.by_operation(id, feedback.operation_id):
            if earlier.feedback != feedback:
                message = "That operation_id was used with other content. Choose a new one."
                raise Refused("continue_operation_conflict", message)
            return _accepted(earlier)
        if not feedback.feedback.strip():
            raise invalid("Give feedback: what the worker is to do next.")
        status = after(last, Move.CONTINUE)
        if claim := self._store.claims().get(id):
            raise wrong_state(f"The folder of task {id} is held: {claim.held}")
        if last.merged_at:
            raise wrong_state(f"Task {id} is merged. Submit a new one.")
        if any(slot.task == id for slot in self._scheduler.reserved):
            raise wrong_state(f"Task {id} is being merged, undone or dismissed. Try again.")
        if last.number >= MAX_ATTEMPTS:
            raise wrong_state(f"Task {id} has had {MAX_ATTEMPTS} attempts. Submit a new one.")
        caller = self._admission.identify(caller)
        self._admission.workspace(task.workspace, self._workers.choose(task.worker), caller)
        self._admission.check_can_queue(caller, task.folder)
        if not caller.inbox:
            caller = replace(caller, inbox=last.caller.inbox, mail_root=last.caller.mail_root)
        attempt = last.following(feedback, self._journal.now())
        attempt = replace(attempt, status=status, caller=caller, delegator_start=tokens)
        self._journal.queue(task, attempt)
        return _accepted(attempt)

    def cancel(self, id: str) -> None:
        """Cancel a task. A running attempt ends a little later, even if the hub restarts first."""
        task, attempt = self._store.task(id), self._store.latest(id)
        if attempt.status is TaskStatus.RUNNING:
            run = self._scheduler.runs.get(id)
            attempt = run.attempt if run else attempt
            attempt.cancelling = True
            with self._journal.entry(task, attempt) as entry:
                entry.event("cancel_requested", "")
            if run:
                run.cancel()
        elif attempt.status is not TaskStatus.CANCELLED:
            self._journal.finish(task, attempt, Move.CANCEL)

    def reply(self, id: str, reply: TaskReply, caller: Caller) -> None:
        run = self._scheduler.runs.get(self._store.task(id).id)
        if not (
            run and run.progress and run.progress.reply(reply, self._admission.identify(caller))
        ):
            raise wrong_state(
                f"Task {id} has no open request {shorten(reply.request_id, 70)!r}: it was answered "
                "or withdrawn. Nothing was decided."
            )

    def abandon(self, id: str, reason: str, *, force: bool, caller: Caller) -> None:
        from petbridge.tasks.run import leftovers

        task, attempt = self._store.task(id), self._store.latest(id)
        claim = self._store.claims().get(id)
        if not (claim and claim.held):
            raise wrong_state(f"Task {id} holds no folder to give up. To stop a task, cancel it.")
        if not reason.strip():
            raise invalid("Give a reason. It is kept in the task's events.")
        running = leftovers(attempt)
        if running and (caller.agent or not force):
            raise wrong_state(
                f"Processes {', '.join(map(str, running))} still run and may be writing in "
                f"{task.folder}. End them first. A person can overrule this with --force."
            )
        self._journal.abandon(task, attempt, reason, running)

    def _submitted(self, id: str, brief: Brief) -> AcceptedAttempt | None:
        if (task := self._store.find(id)) and task.brief != brief:
            message = f"Task {id} exists with other content. Choose a new id, or continue that one."
            raise Refused("task_id_conflict", message)
        return AcceptedAttempt(id, 1, task.created_at) if task else None


def _accepted(attempt: Attempt) -> AcceptedAttempt:
    return AcceptedAttempt(attempt.task, attempt.number, attempt.created_at)
