"""What becomes of a task's work: its diff is read, and it is merged or dismissed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import trio
from msgspec.structs import replace

from petbridge.tasks.admission import Admission
from petbridge.tasks.changes import changes_so_far, from_folder
from petbridge.tasks.errors import Refused, wrong_state
from petbridge.tasks.inputs import Caller
from petbridge.tasks.journal import Journal
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.rules import outside_allowed, reported_among
from petbridge.tasks.scheduler import Scheduler
from petbridge.tasks.states import TaskStatus, overlap
from petbridge.tasks.views import Merged
from petbridge.tasks.wording import some_of
from petbridge.worktrees import trees, worktree
from petbridge.worktrees.git import Git, GitError
from petbridge.worktrees.merge import Conflict, merge
from petbridge.worktrees.trees import Diff
from petbridge.worktrees.worktree import Work


class Review:
    def __init__(self, journal: Journal, scheduler: Scheduler, admission: Admission) -> None:
        self._journal = journal
        self._store = journal.store
        self._scheduler = scheduler
        self._admission = admission
        self._one_at_a_time = trio.Lock()

    async def diff(self, id: str) -> Diff:
        task = self._store.task(id)
        with _refusing(f"Cannot show the diff of task {id}"):
            if not (work := await self._work(task)):
                return Diff("", "", [], "", truncated=False)
            git = await Git.open(task.workspace if task.worktree else task.folder)
            return replace(await trees.diff(git, work.before, work.after), ignored=work.ignored)

    async def merge(self, id: str, *, force: bool, caller: Caller) -> Merged:
        async with self._one_at_a_time:
            caller = self._admission.identify(caller)
            task, attempt = self._ended(id, "merge", force, caller)
            merged = Merged(id, task.workspace, in_place=task.folder == task.workspace)
            if merged.in_place:
                return merged
            folders = [task.workspace, task.worktree.path if task.worktree else task.folder]
            with self._reserving(task, folders, caller), _refusing(f"Cannot merge task {id}"):
                if not attempt.merged_at and (work := await self._work(task)):
                    await self._check_work(task, attempt, work, force=force)
                    merged.files = await merge(task.workspace, work)
                    merged.ignored, merged.work = work.ignored, work.after
                    self._journal.merged(task, attempt, work)
                if task.worktree:
                    with _refusing(f"Task {id} is merged, but its worktree is left"):
                        await worktree.remove(task.workspace, task.worktree)
            return merged

    async def dismiss(self, id: str, *, force: bool, caller: Caller) -> None:
        async with self._one_at_a_time:
            caller = self._admission.identify(caller)
            task, attempt = self._ended(id, "dismiss", force, caller)
            if task.worktree:
                with self._reserving(task, [task.worktree.path], caller):
                    if not (force or attempt.merged_at):
                        await self._check_nothing_unmerged(task)
                    with _refusing(f"Cannot dismiss task {id}"):
                        await worktree.remove(task.workspace, task.worktree)
            self._journal.dismiss(task)

    async def _work(self, task: Task) -> Work | None:
        """None if the task has changed nothing. Raises GitError."""
        attempts, baseline = self._store.attempts(task.id), self._store.baseline(task.id)
        started = [attempt for attempt in attempts if attempt.started_at]
        preparing = attempts[-1].status is TaskStatus.RUNNING and not (attempts[-1].pid or baseline)
        if not started or preparing:
            return None
        if task.worktree and not attempts[-1].merged_at:
            start = baseline.commit if baseline else None
            return await worktree.read_work(task.workspace, task.worktree, start)
        if baseline and not baseline.after:
            found = await changes_so_far(self._store, task, started[-1])
            baseline = found[1] if found else None
        if not (baseline and baseline.after):
            raise GitError(f"{task.folder} is in no git repository, or has too many changes")
        return Work(baseline.before or baseline.commit, baseline.after)

    def _ended(self, id: str, verb: str, force: bool, caller: Caller) -> tuple[Task, Attempt]:
        task, attempt = self._store.task(id), self._store.latest(id)
        if not attempt.status.ended:
            raise wrong_state(
                f"Cannot {verb} task {id}: it is {attempt.status}. Wait, or cancel it."
            )
        if claim := self._store.claims().get(id):
            raise wrong_state(f"The folder of task {id} is held: {claim.held}")
        if force and (caller.agent or caller.task):
            raise wrong_state(f"Only a person can {verb} with --force.")
        # A worker's subtasks are counted from their records, so it may dismiss none.
        if caller.task and (verb == "dismiss" or attempt.caller.task != caller.task):
            raise wrong_state("A worker can merge the tasks that it delegated, and dismiss none.")
        return task, attempt

    @contextmanager
    def _reserving(self, task: Task, folders: Sequence[str], caller: Caller) -> Iterator[None]:
        """Keep tasks out of `folders`, and go on even if the caller hangs up."""
        for claim in self._store.claims().values():
            if claim.task != caller.task and any(overlap(claim.folder, f) for f in folders):
                raise wrong_state(f"Task {claim.task} is using {claim.folder}. Wait for it to end.")
        with self._scheduler.reserving(task.id, folders), trio.CancelScope(shield=True):
            yield

    async def _check_work(self, task: Task, attempt: Attempt, work: Work, *, force: bool) -> None:
        if not (task.worktree or await worktree.is_worktree_of(task.folder, task.workspace)):
            raise GitError(f"{task.folder} is no worktree of {task.workspace}")
        if force:
            return
        git = await Git.open(task.workspace)
        changed = await trees.differences(git, work.before, work.after)
        if outside := outside_allowed(task, [from_folder(git, each.path) for each in changed]):
            raise Refused(
                "outside_allowed_paths",
                f"Task {task.id} changed files outside its allowed paths: {some_of(outside)}. "
                f"Read `petbridge task diff {task.id}`. A person can merge it with --force.",
            )
        if lost := reported_among(task, attempt, [from_folder(git, p) for p in work.ignored]):
            raise Refused(
                "unmerged_work",
                f"The worker reports work in files that git ignores, which a merge deletes: "
                f"{some_of(lost)}. Copy them from {task.folder}, then merge with --force.",
            )

    async def _check_nothing_unmerged(self, task: Task) -> None:
        try:
            if not (work := await self._work(task)):
                return
            left = await worktree.paths_of(task.workspace, work)
        except GitError as error:
            left = [f"git cannot tell what ({error})"]
        if left:
            raise Refused(
                "unmerged_work",
                f"Task {task.id} has work that is not merged: {some_of(left)}. Keep it with "
                f"`petbridge task merge {task.id}`, or delete it with --force.",
            )


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except Conflict as conflict:
        raise Refused(
            "merge_conflict",
            f"{what}: it conflicts with the workspace in {some_of(conflict.paths)}. Nothing was "
            "changed. Make the two agree there, in either folder, and merge again.",
        ) from None
    except (GitError, OSError) as error:
        raise Refused("git_failed", f"{what}: {str(error).rstrip('.')}.") from None
