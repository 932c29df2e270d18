"""What a delegator gets back, and how a page of events is cut. No I/O."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from petbridge.connectors.workers.types import Model, ModelChoice, Tokens, WorkerQuestion
from petbridge.tasks.errors import invalid
from petbridge.tasks.inputs import PageQuery
from petbridge.tasks.records import Report, TaskEvent, TaskWorktree
from petbridge.tasks.states import TaskStatus
from petbridge.work.trees import ChangedFile

PAGE_BYTES = 32 * 1024


class AcceptedAttempt(Struct):
    """The reply to a submit or continue. A retry gets the same, so its status stays `queued`."""

    task_id: str
    attempt: int
    created_at: str
    status: TaskStatus = TaskStatus.QUEUED


class OpenRequest(Struct, omit_defaults=True):
    request_id: str
    kind: Literal["permission", "question"]
    # Who can allow or accept the request. A person always can.
    answered_by: Literal["person", "delegator"]
    tool: str = ""
    input: Any = None
    reason: str = ""
    questions: list[WorkerQuestion] = []
    # Where the command would run: the task's folder, unless the request names another.
    cwd: str = ""


class TaskView(Struct, kw_only=True):
    task_id: str
    status: TaskStatus
    attempt: int
    worker: str
    objective: str
    workspace: str
    folder: str
    created_at: str
    updated_at: str
    started_at: str | None
    finished_at: str | None
    merged_at: str | None
    worker_pid: int | None
    session_id: str | None
    model: ModelChoice | None
    exit_code: int | None
    error_code: str | None
    error: str | None
    # The inbox that gets mail when the task ends or asks a question.
    inbox: str | None
    waits_for: str | None
    # Why the task's folder is still closed to other tasks, although the task has ended.
    held: str | None
    requests: list[OpenRequest]
    last_tool: TaskEvent | None
    last_interaction: TaskEvent | None


class Changes(Struct):
    """`changed` is what git says. The rest compare it with the report and the brief."""

    changed: list[str]
    unreported: list[str]
    reported_only: list[str]
    outside_allowed_paths: list[str]


class TaskResult(TaskView, kw_only=True):
    queued_at: str
    requested: ModelChoice
    report: Report | None
    report_candidate: dict[str, Any] | None
    # The brief's test commands. Only the report says whether the worker ran them.
    tests_not_run_by_petbridge: list[str]
    git: Changes | None
    worktree: TaskWorktree | None
    usage: Tokens | None
    delegator_usage: Tokens | None
    signal: str | None
    stderr: str
    output: str


class Merged(Struct):
    task_id: str
    workspace: str
    # The task ran in the workspace itself, so there was nothing to merge.
    in_place: bool
    # Paths are relative to the top of the repository. The merge stages and commits none of them.
    files: list[ChangedFile] = []
    # Files that a merge leaves behind, such as those that git ignores.
    ignored: list[str] = []
    # The git object that holds the work. From a worktree, a commit on top of the worker's own.
    work: str | None = None
    # The branch that the workspace has checked out. Empty if it has none.
    branch: str = ""
    # The worktree's folder, if it was kept, and why.
    kept: str | None = None
    kept_because: str | None = None


class EventPage(Struct):
    task_id: str
    status: TaskStatus
    attempt: int
    events: list[TaskEvent]
    next_seq: int
    has_more: bool
    omitted_events: int
    pending_requests: list[str]


class Catalogue(Struct):
    worker: str
    workspace: str
    # The worker's own choice of model, and the stored default that overrides it.
    current: ModelChoice
    default: ModelChoice
    models: list[Model]


class WorkerHealth(Struct):
    name: str
    kind: str
    permissions: str
    running: int
    queued: int
    error_code: str | None = None
    error: str | None = None


def cut_page(events: Sequence[TaskEvent], query: PageQuery) -> list[TaskEvent]:
    """Returns the leading events that fit in a page.

    A single event may exceed the default page size, but not an explicit `max_bytes`.
    """
    room, page = query.max_bytes or PAGE_BYTES, list[TaskEvent]()
    for event in events[: query.limit]:
        size = len(encode(event)) + 1
        if size > room and page:
            break
        if size > room and query.max_bytes:
            raise invalid(f"Event {event.seq} alone takes {size} bytes. Raise max_bytes.")
        room -= size
        page.append(event)
    return page


def join_text(events: Sequence[TaskEvent]) -> list[TaskEvent]:
    joined: list[TaskEvent] = []
    for event in events:
        last = joined[-1] if joined else None
        if last and last.type == event.type == "model_output" and last.attempt == event.attempt:
            joined[-1] = replace(event, summary=last.summary + event.summary)
        else:
            joined.append(event)
    return joined
