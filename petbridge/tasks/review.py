"""Reviewing a task's work: showing its diff, and merging or dismissing it.

`work/` does the merging and removing. This module checks who may do so, and for which files.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

import trio
from msgspec.structs import replace

from petbridge.core.access import Refusal
from petbridge.core.turns import Origin, Turn
from petbridge.core.worktrees import Phase, Worktree
from petbridge.store.database import StorageError, transaction
from petbridge.tasks import changes
from petbridge.tasks.admission import Admission
from petbridge.tasks.errors import Refused, wrong_state
from petbridge.tasks.inputs import Caller
from petbridge.tasks.journal import Journal
from petbridge.tasks.records import Attempt, Baseline, Task
from petbridge.tasks.rules import outside_allowed
from petbridge.tasks.scheduler import Scheduler
from petbridge.tasks.states import TaskStatus, overlap
from petbridge.tasks.views import Merged
from petbridge.work import kept, planning, trees
from petbridge.work.git import Git, GitError
from petbridge.work.reading import Work
from petbridge.work.service import Worktrees, refusing
from petbridge.work.wording import some_of, unrecorded


class Review:
    def __init__(
        self, journal: Journal, scheduler: Scheduler, admission: Admission, worktrees: Worktrees
    ) -> None:
        self._journal = journal
        self._store = journal.store
        self._scheduler = scheduler
        self._admission = admission
        self._worktrees = worktrees

    async def work(self, id: str) -> Work | None:
        """Returns the task's work, for a diff or a merge. None if the task has changed nothing."""
        task, attempts = self._store.task(id), self._store.attempts(id)
        worktree, last = self._worktree(task), attempts[-1]
        started = [attempt for attempt in attempts if attempt.started_at]
        baseline = self._store.baseline(id)
        if not started or (last.status is TaskStatus.RUNNING and not (last.pid or baseline)):
            return None
        if worktree and worktree.phase is not Phase.ABSENT and not last.merged_at:
            try:
                return await self._worktrees.work(worktree, id)
            except Refusal:
                # The worktree may have been removed while this waited for its project's lock.
                if (now := self._worktree(task)) and now.phase is not Phase.ABSENT:
                    raise
                baseline = self._store.baseline(id)
        if task.worktree and not (baseline and baseline.after):
            return None
        with refusing(f"Cannot show the diff of task {id}"):
            if baseline and not baseline.after:
                found = await changes.changes_so_far(self._store, task, started[-1])
                baseline = found[1] if found else None
            if not (baseline and baseline.after):
                raise GitError(f"{task.folder} is in no git repository, or has too many changes")
            git = await Git.open(task.workspace if task.worktree else task.folder)
            await kept.restore(git, changes.pack_of(self._journal.context.home, id))
            # Either end is still the commit itself if no file differed from it.
            before = await git.tree_of(baseline.before or baseline.commit)
            return Work(git, before, await git.tree_of(baseline.after))

    async def merge(self, id: str, *, force: bool, shown: str | None, caller: Caller) -> Merged:
        caller = self._admission.identify(caller)
        task, attempt = self._ended(id, "merge", force, caller)
        merged = Merged(id, task.workspace, in_place=task.folder == task.workspace)
        if merged.in_place:
            return merged

        async def approve(work: Work) -> None:
            if not force:
                await _require_allowed_paths(task, work)
            if work.before != work.after:
                merged.work = await self._remember(task, work)

        folders = [task.workspace, task.worktree.path if task.worktree else task.folder]
        with self._reserving(task, folders, caller), refusing(f"Cannot merge task {id}"):
            if worktree := self._worktree(task):
                done = await self._worktrees.merge(
                    worktree, id, force=force, shown=shown, approve=approve
                )
            elif not attempt.merged_at and (work := await self.work(id)):
                if not await planning.is_worktree_of(task.folder, task.workspace):
                    raise GitError(f"{task.folder} is no worktree of {task.workspace}")
                await approve(work)
                done = await self._worktrees.merge_given(task.workspace, id, work, shown)
            else:
                return merged
            baseline = self._store.baseline(id)
            if baseline and not self._store.latest(id).merged_at:
                try:
                    self._journal.merged(task, attempt, merged.work)
                except StorageError as error:
                    raise unrecorded(task.workspace, error) from None
        merged.branch, merged.files, merged.ignored = done.branch, done.files, done.ignored
        merged.kept, merged.kept_because = done.kept, done.kept_because
        return merged

    async def dismiss(self, id: str, *, force: bool, caller: Caller) -> None:
        caller = self._admission.identify(caller)
        task, _ = self._ended(id, "dismiss", force, caller)
        if worktree := self._worktree(task):
            with self._reserving(task, [worktree.path], caller):
                await self._worktrees.discard(worktree, id, force=force)
                await self._worktrees.forget(worktree)
        self._journal.dismiss(task)
        await trio.Path(changes.pack_of(self._journal.context.home, id)).unlink(missing_ok=True)

    def pausing(self, id: str) -> AbstractContextManager[None]:
        """Keep every task out of this one's folder, for an undo. Refuses unless it has ended."""
        task, _ = self._ended(id, "undo", False, Caller())
        return self._reserving(task, [task.folder], Caller())

    async def follow_undo(self, turn: Turn, paths: Collection[str]) -> None:
        """Update a task's stored diff, once an undo or a redo of `turn` has replaced `paths`."""
        task = self._store.find(turn.name) if turn.origin is Origin.TASK else None
        old = task and self._store.baseline(task.id)
        # The diff of a task's own worktree is read from its files, and a merged diff is final.
        if (
            not (task and old and old.after)
            or task.worktree
            or self._store.latest(task.id).merged_at
        ):
            return
        with suppress(GitError, OSError):
            git = await Git.open(task.folder)
            await kept.restore(git, changes.pack_of(self._journal.context.home, task.id))
            before = await git.tree_of(old.before or old.commit)
            after = await trees.tree_with(git, old.after, paths)
            await self._remember(task, Work(git, before, after))

    def _worktree(self, task: Task) -> Worktree | None:
        return self._worktrees.table.containing(task.worktree.path) if task.worktree else None

    async def _remember(self, task: Task, work: Work) -> str:
        """Keep the work's git objects, so that its diff can be shown after the worktree is gone.

        Returns the id of the commit or tree that holds the work.
        """
        context, old = self._journal.context, self._store.baseline(task.id)
        await kept.keep(work.git, work.before, work.after, changes.pack_of(context.home, task.id))
        baseline = replace(old or Baseline(work.before, {}), before=work.before, after=work.after)
        with transaction(context.db):
            self._store.set_baseline(task.id, baseline)
        return await work.git.commit(work.after, work.settles.head) if work.settles else work.after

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
        # A worker may dismiss no task, since max_subtasks is counted from the tasks' records.
        if caller.task and (verb == "dismiss" or attempt.caller.task != caller.task):
            raise wrong_state("A worker can merge the tasks that it delegated, and dismiss none.")
        return task, attempt

    @contextmanager
    def _reserving(self, task: Task, folders: Sequence[str], caller: Caller) -> Iterator[None]:
        """Keep other tasks out of `folders`, and finish the body even if the caller hangs up."""
        for claim in self._store.claims().values():
            if claim.task != caller.task and any(overlap(claim.folder, f) for f in folders):
                raise wrong_state(f"Task {claim.task} is using {claim.folder}. Wait for it to end.")
        with self._scheduler.reserving(task.id, folders), trio.CancelScope(shield=True):
            yield


async def _require_allowed_paths(task: Task, work: Work) -> None:
    git = await Git.open(task.workspace)
    changed = await trees.differences(git, work.before, work.after)
    if outside := outside_allowed(task, [changes.from_folder(git, d.path) for d in changed]):
        lost = f", which also deletes {some_of(work.strays)}" if work.strays else ""
        raise Refused(
            "outside_allowed_paths",
            f"Task {task.id} changed files outside its allowed paths: {some_of(outside)}. "
            f"Read `petbridge task diff {task.id}`. A person can merge it with --force{lost}.",
        )
