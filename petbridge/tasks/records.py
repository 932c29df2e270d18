"""What is stored of a task. These are stored formats: add fields with defaults, rename none."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field

from petbridge.connectors.workers.types import ModelChoice, Tokens
from petbridge.tasks.inputs import Brief, Caller, Feedback
from petbridge.tasks.states import TaskStatus
from petbridge.worktrees.worktree import Worktree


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


class Task(Struct, frozen=True, kw_only=True):
    id: str
    brief: Brief
    worker: str
    # Real paths. The worker runs in `folder`, which differs only in a worktree.
    workspace: str
    folder: str
    worktree: Worktree | None = None
    choice: ModelChoice
    created_at: str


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
    # A random value in the worker's environment. It finds one whose pid was never stored.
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
