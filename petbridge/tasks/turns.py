"""Presents each attempt of a task as a Turn. Prompts and replies stay in the task's tables."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from petbridge.connectors import history, registry
from petbridge.core import causes
from petbridge.core.times import epoch
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.states import TaskStatus
from petbridge.tasks.store import Store
from petbridge.tasks.wording import agent_key
from petbridge.turns.endings import history_of

_STAGES: dict[TaskStatus, tuple[Stage, history.Outcome]] = {
    TaskStatus.QUEUED: (Stage.QUEUED, "unfinished"),
    TaskStatus.RUNNING: (Stage.RUNNING, "unfinished"),
    TaskStatus.COMPLETED: (Stage.DONE, "done"),
    TaskStatus.WAITING_FOR_MASTER: (Stage.DONE, "done"),
    TaskStatus.FAILED: (Stage.ERROR, "error"),
    TaskStatus.CANCELLED: (Stage.INTERRUPTED, "interrupted"),
}


def new_turn(task: Task, attempt: Attempt, vendor: str) -> Turn:
    return Turn(
        id=attempt.turn_id,
        agent=agent_key(task.id),
        name=task.id,
        origin=Origin.TASK,
        at=epoch(attempt.created_at),
        after=task.after if attempt.number == 1 else "",
        not_before=task.not_before,
        source=vendor,
        # The worker reports the outcome. `is_settled` keeps a transcript from overriding it.
        is_settled=True,
        folder=task.folder if attempt.started_at else "",
        no_checkpoint="it ran before tasks had checkpoints" if attempt.started_at else "",
    )


def following(turn: Turn, attempt: Attempt) -> Turn:
    """Returns the turn, brought up to date with its attempt."""
    if not attempt.started_at:
        return replace(turn, stage=Stage.WITHDRAWN if attempt.status.ended else Stage.QUEUED)
    return replace(
        turn,
        stage=_STAGES[attempt.status][0],
        number=attempt.number,
        began=turn.began or epoch(attempt.started_at),
        ended=turn.ended or (epoch(attempt.finished_at) if attempt.finished_at else 0),
        conversation=attempt.session_id or "",
    )


def in_transcript(turn: Turn) -> history.Turn | None:
    """Finds the turn in its transcript, for its tokens by model and a limit's reset. Blocking."""
    source = history_of(turn)
    with suppress(OSError):
        return next(reversed(source.since(turn.began)), None) if source else None
    return None


def learnt(turn: Turn, attempt: Attempt, found: history.Turn | None) -> dict[str, Any]:
    """The fields of the turn that are known once its worker has ended."""
    cause = causes.CRASHED if attempt.error_code == "worker_lost" else ""
    if attempt.error_code == "worker_error" and registry.find(turn.source):
        cause = causes.LIMIT if found and found.limit else causes.cause_of(attempt.error)
    counted = {"tokens": found.tokens, "first_response": found.first_response} if found else {}
    return {"cause": cause, **counted}


def content_of(store: Store, turn: Turn, most: int | None = None) -> history.Turn:
    """What was asked and answered in a turn that has begun, as a transcript would give it."""
    attempt = store.numbered(turn.name, turn.number)
    report = attempt.report
    said = [report.summary, *report.issues] if report else [store.output(attempt, most)]
    return history.Turn(
        id=str(turn.number),
        at=turn.began,
        updated=turn.ended or epoch(attempt.updated_at),
        prompt=attempt.feedback.feedback or store.task(turn.name).brief.objective,
        actions=(),
        reply="\n- ".join(said),
        outcome=_STAGES[attempt.status][1],
        error=attempt.error or "",
        tokens=turn.tokens,
    )
