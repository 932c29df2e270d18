"""How a task is shown: as an agent in the listings, and in its delegator's mail. No I/O."""

from ding.text import shorten
from petbridge.connectors.payload import spell_out
from petbridge.core.agents import Agent, State
from petbridge.core.times import iso
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.rules import compare
from petbridge.tasks.states import TaskStatus
from petbridge.tasks.views import OpenRequest
from petbridge.work.wording import some_of

# For each status: the agent's state, a phrase, and the seconds that an ended task stays listed.
_SHOWN = {
    TaskStatus.RUNNING: (State.WORKING, "is working", None),
    TaskStatus.COMPLETED: (State.DONE, "is ready for review", 600),
    TaskStatus.FAILED: (State.ERROR, "failed", 3600),
    TaskStatus.WAITING_FOR_MASTER: (State.WAITING, "needs a decision", 86400),
}


def agent_key(task_id: str) -> str:
    return f"task:{task_id}"


def as_agent(task: Task, attempt: Attempt, request: OpenRequest | None, now: float) -> Agent:
    """The task as an agent. This reaches sinks and devices, so it quotes no brief or output."""
    state, phrase, listed = _SHOWN[attempt.status]
    if request:
        state = State.WAITING
        phrase = f"asks to use {request.tool}" if request.tool else "has a question"
    return Agent(
        key=agent_key(task.id),
        name=task.id,
        source=task.worker,
        session_id=attempt.session_id or "",
        workspace=task.workspace,
        state=state,
        moment=request.request_id if request else str(attempt.number),
        message=f"Task {task.id} {phrase}" + (f": {attempt.error_code}" if attempt.error else ""),
        tool=request.tool if request else "",
        seen=iso(now),
        expires=iso(now + listed) if listed else None,
    )


def as_queued(task: Task) -> Agent:
    """For a notification about a queued task, which is not listed."""
    return Agent(key=agent_key(task.id), name=task.id, source=task.worker, state=State.IDLE)


def ending_mail(task: Task, attempt: Attempt, held: str | None) -> tuple[str, str]:
    """Returns the subject and body of the mail that tells the delegator that an attempt ended."""
    subject = f"Task {task.id}: {attempt.status}"
    lines = [f"Attempt {attempt.number} of task {task.id}, by {task.worker}: {attempt.status}."]
    if attempt.error:
        lines.append(f"{attempt.error_code}: {attempt.error}")
    if attempt.report:
        lines.append(f"The worker says: {shorten(attempt.report.summary, 2000)}")
    if changes := compare(task, attempt):
        lines.append(f"Changed in {task.folder}, by git: {some_of(changes.changed)}")
        if changes.outside_allowed_paths:
            lines.append(f"Outside the allowed paths: {some_of(changes.outside_allowed_paths)}")
    if task.worktree and attempt.changed:
        lines.append(f"The work is in a worktree until `petbridge task merge {task.id}`.")
    if held:
        lines.append(f"Its folder is held: {held}")
    lines.append(
        f"Read all of it with task_result, zcode_result or `petbridge task result {task.id}`. "
        "Nothing is accepted until you have checked the work yourself."
    )
    return subject, "\n\n".join(lines)


def request_mail(task: Task, request: OpenRequest) -> tuple[str, str]:
    if request.kind == "permission":
        subject, decisions = f"Task {task.id} asks to use {request.tool}", "allow or deny"
        lines = [request_detail(request)[:4000]]
    else:
        subject, decisions = f"Task {task.id} has a question", "accept, with answers, or decline"
        lines = [
            f"{one.question}\nOptions: {', '.join(o.value for o in one.options) or 'any text'}"
            for one in request.questions
        ]
    how = (
        f"Answer with task_reply, zcode_interaction_reply or `petbridge task reply`: "
        f"task_id {task.id}, request_id {request.request_id}, decision {decisions}."
    )
    return subject, "\n\n".join([f"{subject}. In the worker's words:", *lines, how])


def request_detail(request: OpenRequest) -> str:
    return spell_out(request.input or {}) + (
        f"\nreason: {request.reason}" if request.reason else ""
    )
