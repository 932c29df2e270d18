"""The last step of a landing: moving the branch, and the checkouts that have it."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress

import trio
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.core import landings
from petbridge.core.landings import Landing, Step
from petbridge.core.worktrees import Worktree
from petbridge.work import kept, landing, trees
from petbridge.work.git import MARK_VARIABLE, Git, GitError
from petbridge.work.progress import Progress
from petbridge.work.reading import Work
from petbridge.work.service import Worktrees
from petbridge.work.staging import Conflict
from petbridge.work.wording import some_of


class TargetMoved(Exception):
    """Someone has committed to the branch since the check began."""


class EditsInTheWay(Exception):
    """A checkout of the branch cannot follow it. Nothing in that checkout was changed."""

    def __init__(self, checkout: str, paths: Collection[str]) -> None:
        super().__init__(f"it conflicts with uncommitted edits to {some_of(paths)} in {checkout}")
        self.checkout = checkout


class BranchMover:
    """Holds a landing's record, and carries out its step MOVING. Each part is safe to repeat."""

    def __init__(
        self,
        worktrees: Worktrees,
        record: Landing,
        save: Callable[[Landing], Awaitable[None]],
        env: Mapping[str, str],
        progress: Progress,
    ) -> None:
        """`env` is the operator's environment. `save` writes the record to the disk."""
        self.record = record
        self._worktrees, self._save, self._progress = worktrees, save, progress
        self._ledger, self._env = worktrees.ledger, {**env, MARK_VARIABLE: record.mark}

    @property
    def worktree(self) -> Worktree:
        return self._ledger.current(self.record.worktree)

    async def move(self, step: Step, **fields: object) -> None:
        self.record = replace(landings.moved(self.record, step), **fields)
        await self._save(self.record)

    async def _tip(self, git: Git) -> str:
        if not (tip := await git.tip_of(self.record.into)):
            raise UserError(f"there is no branch {self.record.into}. Name one with --into")
        return tip

    async def _move_branch(self) -> None:
        """Update the files, then the index, then the branch.

        In this order, a commit that the user makes in between keeps both sides' changes.
        """
        record, worktree = self.record, self.worktree
        git = await Git.open(worktree.project, worktree)
        old, new = await git.tree_of(record.old), await git.tree_of(record.new)
        if await self._has_landed(git):
            return
        checkouts = [each.path for each in await git.checkouts() if each.branch == record.into]
        checkouts = [path for path in checkouts if await trio.Path(path).is_dir()]
        with trio.CancelScope(shield=True):
            try:
                if await git.tip_of(record.into) == record.old:
                    await landing.flush_objects(git, record.old, record.new)
                    await self._follow(checkouts, old, new)
                    user = landing.as_user(worktree.project, self._env)
                    ends = f"refs/heads/{record.into}", record.new, record.old
                    why = f"petbridge land {record.name}"
                    await user.run("-c", "core.fsync=reference", "update-ref", "-m", why, *ends)
                    return
            except GitError:
                if await git.tip_of(record.into) == record.old:
                    with suppress(EditsInTheWay, GitError):
                        await self._follow(checkouts, new, old)
                    raise
            await self._take_back(git, checkouts, old, new)
        raise TargetMoved

    async def _has_landed(self, git: Git) -> bool:
        ends = self.record.new, await self._tip(git)
        return await git.ask("merge-base", "--is-ancestor", *ends) is not None

    async def _take_back(self, git: Git, checkouts: list[str], old: str, new: str) -> None:
        """Revert the landing's changes to the files, except those the user has since committed."""
        tip = await git.tree_of(await self._tip(git))
        with_it = await trees.three_way(git, old, tip, new)
        if self.record.has_moved_files and not with_it.conflicts:
            with suppress(EditsInTheWay):
                await self._follow(checkouts, with_it.tree, tip)

    async def _follow(self, checkouts: list[str], old: str, new: str) -> None:
        for path in checkouts:
            await self.move(Step.MOVING, has_moved_files=True)
            git = await Git.open(path, self.worktree)
            try:
                if not self.record.goes_by_merge:
                    await self._worktrees.apply(self.worktree, path, Work(git, old, new))
            except Conflict as conflict:
                raise EditsInTheWay(path, conflict.paths) from None
            await landing.update_index(git, old, new)

    async def _note_landed(self) -> None:
        """Record the landing, so that only later changes count as new work.

        If the commits were copied, history does not show that they landed, so `settled` must.
        """
        git, settles = await Git.open(self.worktree.project), self.record.settles
        assert settles
        ends = settles.head, self.record.new
        is_in_history = await git.ask("merge-base", "--is-ancestor", *ends) is not None
        settled = None if is_in_history else settles
        if self.record.goes_by_merge and (settled := self.worktree.settled) and is_in_history:
            # The worktree keeps the user's edits, which must not count as the agent's work.
            settled = replace(settled, upstream=await git.tree_of(settles.head))
        if settled:
            pack = self._ledger.places(self.worktree).pack(settled.tree)
            await kept.keep(git, settled.upstream, settled.tree, pack)
        async with self._worktrees.lock_of(self.worktree.project):
            changed = {"settled": settled, "inherited": None, "target": self.record.into}
            await self._ledger.save(replace(self.worktree, **changed))
