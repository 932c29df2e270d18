"""Lets the commands that take an agent's name work on a task. Each attempt counts as a turn."""

from petbridge.agents.outcomes import Result
from petbridge.agents.reading import ShownTurn
from petbridge.connectors.history import Outcome
from petbridge.core.access import Refusal
from petbridge.tasks.inputs import Caller, Feedback
from petbridge.tasks.records import MAX_ATTEMPTS, Report
from petbridge.tasks.service import Tasks
from petbridge.tasks.states import TaskStatus
from petbridge.work.service import Merged

_OUTCOMES: dict[TaskStatus, Outcome] = {
    TaskStatus.COMPLETED: "done",
    TaskStatus.WAITING_FOR_MASTER: "done",
    TaskStatus.FAILED: "error",
    TaskStatus.CANCELLED: "interrupted",
}


def turns(tasks: Tasks, id: str, count: int) -> list[ShownTurn]:
    """Returns the task's last `count` attempts as turns, oldest first."""
    store = tasks.journal.store
    task = store.task(id)
    return [
        ShownTurn(
            name=id,
            source=task.worker,
            id=str(attempt.number),
            at=attempt.started_at or attempt.created_at,
            updated=attempt.updated_at,
            prompt=attempt.feedback.feedback or task.brief.objective,
            actions=[],
            reply=_reply(attempt.report) if attempt.report else store.output(attempt),
            outcome=_OUTCOMES.get(attempt.status, "unfinished"),
            error=attempt.error or "",
            partial=False,
        )
        for attempt in store.attempts(id)[-count:]
    ]


def _reply(report: Report) -> str:
    return "\n".join([report.summary, *(f"- {issue}" for issue in report.issues)])


async def prompt(tasks: Tasks, id: str, text: str, prompt_id: str) -> None:
    """Start another attempt. `prompt_id` identifies it, so a retry starts no second one."""
    await tasks.actions.continue_task(id, Feedback(feedback=text, operation_id=prompt_id), Caller())


async def outcome(tasks: Tasks, id: str, prompt_id: str, seconds: float) -> Result:
    """The outcome of the attempt that `prompt_id` started, or if that is empty, of the last one."""
    store = tasks.journal.store
    attempt = store.by_operation(id, prompt_id) if prompt_id else store.attempts(id)[-1]
    if attempt is None:
        raise Refusal(404, "not_found", f"Task {id} has no such prompt.")
    if not attempt.status.ended:
        await tasks.queries.wait_for_attention(id, int(seconds * 1000))
    turn = turns(tasks, id, MAX_ATTEMPTS)[attempt.number - 1]
    if turn.outcome != "unfinished":
        return Result(name=id, outcome=turn.outcome, message=turn.error, reply=turn.reply)
    if tasks.queries.status(id).requests:
        return Result(
            name=id, outcome="waiting", message=f"{id} waits for you. See `petbridge requests`."
        )
    return Result(name=id, outcome="pending")


async def merge(tasks: Tasks, id: str, *, force: bool, shown: str | None, caller: Caller) -> Merged:
    done = await tasks.review.merge(id, force=force, shown=shown, caller=caller)
    return Merged(
        name=id,
        workspace=done.workspace,
        branch=done.branch,
        files=done.files,
        ignored=done.ignored,
        kept=done.kept,
        kept_because=done.kept_because,
    )
