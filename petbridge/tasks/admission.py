"""Checking who asks and where the work would be done, before anything is stored."""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from ding.mail.inbox import is_name
from ding.processes import UNREADABLE
from ding.text import shorten
from petbridge.settings.workers import Worker
from petbridge.tasks.errors import Refused, invalid
from petbridge.tasks.inputs import Brief, Caller
from petbridge.tasks.journal import Journal
from petbridge.tasks.records import TaskWorktree
from petbridge.tasks.rules import within
from petbridge.tasks.states import TaskStatus, overlap
from petbridge.tasks.workers import Workers
from petbridge.work import planning
from petbridge.work.git import GitError

MAX_QUEUED = 200


class Admission:
    def __init__(self, journal: Journal, workers: Workers) -> None:
        self._context = journal.context
        self._store = journal.store
        self._workers = workers

    def identify(self, caller: Caller) -> Caller:
        """Returns `caller`, with `task` filled in if its process descends from a worker.

        Ancestry is needed because a worker's MCP servers may not inherit PETBRIDGE_TASK.
        """
        if caller.inbox and not (is_name(caller.inbox) and os.path.isabs(caller.mail_root)):
            raise invalid(f"{shorten(caller.inbox, 70)!r} cannot name an inbox.")
        running = {a.pid: a.task for a in self._store.with_status(TaskStatus.RUNNING)}
        if caller.task or not (running and caller.pid):
            return caller
        import psutil

        with contextlib.suppress(*UNREADABLE):
            for ancestor in psutil.Process(caller.pid).parents():
                if ancestor.pid in running:
                    return replace(caller, task=running[ancestor.pid])
        return caller

    def workspace(self, path: str, worker: Worker, caller: Caller) -> str:
        real = _real_folder(path, "workspace")
        if not _reachable(real, worker, caller):
            raise invalid(
                f"{real} is outside your own folder and the roots of worker {worker.name}. "
                "The user can add it to that worker's roots."
            )
        return real

    async def folder(
        self, id: str, brief: Brief, workspace: str, worker: Worker, caller: Caller
    ) -> tuple[str, TaskWorktree | None]:
        """Returns the folder that the worker will run in, and the worktree to create, if any."""
        if brief.worktree and brief.worktree_path:
            raise invalid("Ask for a new worktree or give an existing one, not both.")
        if brief.worktree_path:
            given = _real_folder(brief.worktree_path, "worktree_path")
            if _reachable(given, worker, caller) or await planning.is_worktree_of(given, workspace):
                return given, None
            raise invalid(f"{given} is outside your own folder, and no worktree of {workspace}.")
        if not brief.worktree:
            return workspace, None
        try:
            planned = await planning.plan(self._context.home, workspace, id)
        except GitError as error:
            raise invalid(f"A worktree needs a git repository with a commit: {error}.") from None
        return planned.cwd, TaskWorktree(planned.path, planned.branch)

    def check_can_queue(self, caller: Caller, folder: str) -> None:
        """Raises Refused if the queue is full, or if the caller is a worker that may not delegate.

        Do not await between this check and storing the attempt, or the counts may be stale.
        """
        if self._store.count(TaskStatus.QUEUED) >= MAX_QUEUED:
            raise Refused("bridge_busy", f"{MAX_QUEUED} tasks are queued. Wait, or cancel some.")
        if not caller.task:
            return
        parent = self._store.task(caller.task)
        allowed = self._workers.choose(parent.worker).max_subtasks
        if any(attempt.caller.task for attempt in self._store.attempts(parent.id)):
            raise invalid("A task that a worker delegated cannot delegate. Do the work yourself.")
        if self._store.count_subtasks(parent.id) >= allowed:
            raise invalid(
                f"Worker {parent.worker} may delegate {allowed} times in a task (max_subtasks). "
                "Do the work yourself."
            )
        if overlap(folder, parent.folder):
            raise invalid(
                "Your own task holds that folder, so this one would wait. Use a worktree."
            )


def _real_folder(path: str, what: str) -> str:
    if not os.path.isabs(path):
        raise invalid(f"The {what} must be an absolute path, not {shorten(path, 200)!r}.")
    real = os.path.realpath(path)
    if not (os.path.isdir(real) and real.isprintable()):
        raise invalid(f"The {what} {shorten(path, 200)!r} is not an existing folder.")
    return real


def _reachable(real: str, worker: Worker, caller: Caller) -> bool:
    if caller.folder is None:
        return True
    places = (Path(caller.folder or "/"), *worker.roots)
    own, *roots = (Path(os.path.realpath(place)) for place in places)
    return within(Path(real), own, roots)
