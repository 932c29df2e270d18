"""What is stored of a task. These are stored formats: add fields with defaults, rename none."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field

from petbridge.tasks.asks import Brief, Caller, Choice, Sequel
from petbridge.tasks.states import Status


class Tokens(Struct, frozen=True):
    """As the worker gave them: never added up or estimated. `scope` is what they cover."""

    scope: Literal["turn", "session", "attempt"]
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cached_input_tokens: int | None = None
    reasoning_tokens: int | None = None


class Check(Struct, frozen=True):
    command: str
    status: Literal["passed", "failed", "not_run"]
    details: str | UnsetType = UNSET


class Report(Struct, frozen=True):
    """The worker's own account, which nothing has verified."""

    summary: str
    files_changed: list[str]
    tests: list[Check]
    issues: list[str]
    needs_master_decision: bool


class Worktree(Struct, frozen=True):
    """One that petbridge makes for a task."""

    path: str
    branch: str


class Task(Struct, frozen=True, kw_only=True):
    id: str
    brief: Brief
    worker: str
    # Real paths. The worker runs in `folder`, which differs only in a worktree.
    workspace: str
    folder: str
    worktree: Worktree | None = None
    choice: Choice
    created_at: str


class Baseline(Struct, frozen=True):
    """A commit, and a fingerprint of each file that differs from it."""

    commit: str
    files: dict[str, str]


class Exit(Struct, frozen=True):
    code: int | None = None
    signal: str | None = None
    stderr: str = ""


class Attempt(Struct, kw_only=True):
    task: str
    number: int
    status: Status = Status.QUEUED
    caller: Caller
    sequel: Sequel = field(default_factory=Sequel)
    created_at: str
    updated_at: str = ""
    started_at: str | None = None
    finished_at: str | None = None
    cancelling: bool = False
    # In the worker's environment. It is committed before the worker starts, its pid only after.
    mark: str = ""
    pid: int | None = None
    pid_started: float = 0
    session_id: str | None = None
    # The session has been told the task, so the next attempt can go on in it.
    resumable: bool = False
    model: Choice | None = None
    usage: Tokens | None = None
    delegator_start: dict[str, int] | None = None
    delegator_usage: Tokens | None = None
    exit: Exit = Exit()
    error_code: str | None = None
    error: str | None = None
    report: Report | None = None
    # The parts that could be read of a report that is not valid.
    report_candidate: dict[str, Any] | None = None
    # By git, relative to the folder. None where git cannot tell.
    changed: list[str] | None = None


class TaskEvent(Struct, frozen=True):
    seq: int
    attempt: int
    at: str
    type: str
    summary: str
    details: dict[str, Any] | UnsetType = UNSET


class Claim(Struct, frozen=True):
    task: str
    folder: str
    held: str | None


class Letter(Struct, frozen=True):
    filename: str
    task: str
    root: str
    inbox: str
    subject: str
    body: str
