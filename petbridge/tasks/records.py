"""The stored records of a task. Old data must load: add fields with defaults, rename none."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field

from petbridge.connectors.workers.types import ModelChoice, Tokens
from petbridge.tasks.inputs import Brief, Caller, Feedback
from petbridge.tasks.states import TaskStatus

MAX_ATTEMPTS = 100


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


class TaskWorktree(Struct, frozen=True):
    """Where the task's own worktree is, whenever it has one. `work/` has the record of it."""

    path: str
    branch: str


class Task(Struct, frozen=True, kw_only=True):
    id: str
    brief: Brief
    worker: str
    # Real paths. The worker runs in `folder`, which is `workspace` unless it uses a worktree.
    workspace: str
    folder: str
    worktree: TaskWorktree | None = None
    choice: ModelChoice
    created_at: str
    # The agent or task, and the time, that the first attempt waits for, as in a Turn.
    after: str = ""
    not_before: float = 0


class Baseline(Struct, frozen=True):
    """A commit, and a fingerprint of each file that differs from it."""

    commit: str
    files: dict[str, str]
    # Git trees, whose difference is the task's diff. `after` is set when an attempt ends.
    before: str | None = None
    after: str | None = None


class Exit(Struct, frozen=True):
    code: int | None = None
    signal: str | None = None
    stderr: str = ""


class Attempt(Struct, kw_only=True):
    task: str
    number: int
    status: TaskStatus = TaskStatus.QUEUED
    caller: Caller
    feedback: Feedback = field(default_factory=Feedback, name="sequel")
    created_at: str
    updated_at: str = ""
    started_at: str | None = None
    finished_at: str | None = None
    merged_at: str | None = None
    cancelling: bool = False
    # petbridge queued it, to go on with an attempt that a usage limit cut short.
    follows_a_limit: bool = False
    # A random value in the worker's environment, to find its process if no pid was stored.
    mark: str = ""
    pid: int | None = None
    pid_started: float = 0
    session_id: str | None = None
    # The conversation has been given the brief, so the next attempt can continue it.
    resumable: bool = False
    model: ModelChoice | None = None
    usage: Tokens | None = None
    delegator_start: dict[str, int] | None = None
    delegator_usage: Tokens | None = None
    exit: Exit = Exit()
    error_code: str | None = None
    error: str | None = None
    report: Report | None = None
    # The valid fields of a report that failed validation.
    report_candidate: dict[str, Any] | None = None
    # The changed paths according to git, relative to the folder. None if git cannot tell.
    changed: list[str] | None = None

    @property
    def turn_id(self) -> str:
        """The id of its Turn. No prompt's id has a colon."""
        return f"{self.task}:{self.number}"

    def following(self, feedback: Feedback, now: str) -> "Attempt":
        """Returns the next attempt, in the same conversation."""
        return Attempt(
            task=self.task,
            number=self.number + 1,
            caller=self.caller,
            feedback=feedback,
            created_at=now,
            session_id=self.session_id,
            resumable=self.resumable,
        )


class TaskEvent(Struct, frozen=True):
    seq: int
    attempt: int
    at: str
    type: str
    summary: str
    details: dict[str, Any] | UnsetType = UNSET


class FolderClaim(Struct, frozen=True):
    task: str
    folder: str
    held: str | None


class PendingMail(Struct, frozen=True):
    filename: str
    task: str
    root: str
    inbox: str
    subject: str
    body: str
