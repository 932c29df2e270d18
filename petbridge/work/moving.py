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
from petbridge.work.git import REFLOG_ACTION, Git, GitError
from petbridge.work.ledger import Ledger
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


class SavedLanding:
    """A landing's record, which is on the disk before its step is taken."""

    def __init__(
        self, ledger: Ledger, record: Landing, save: Callable[[Landing], Awaitable[None]]
    ) -> None:
        self.record = record
        self._ledger, self._save = ledger, save

    @property
    def worktree(self) -> Worktree:
        return self._ledger.current(self.record.worktree)

    async def save_step(self, step: Step, **fields: object) -> None:
        self.record = replace(landings.moved(self.record, step), **fields)
        await self._save(self.record)

    async def tip(self, git: Git) -> str:
        """Returns the last commit of the branch that it lands on. Raises UserError."""
        if not (tip := await git.tip_of(self.record.into)):
            raise UserError(f"there is no branch {self.record.into}. Name one with --into")
        return tip


class BranchMover:
    """Carries out a landing's step MOVING. Each part is safe to repeat."""

    def __init__(self, worktrees: Worktrees, saved: SavedLanding, env: Mapping[str, str]) -> None:
        self._worktrees, self._ledger = worktrees, worktrees.ledger
        self._saved, self._env = saved, env

    async def move_branch(self) -> None:
        """Update the files, then the index, then the branch.

        In this order, a commit that the user makes in between keeps both sides' changes.
        """
        record, worktree = self._saved.record, self._saved.worktree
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
                    why = f"{REFLOG_ACTION} land {record.name}"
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
        return await git.is_ancestor(self._saved.record.new, await self._saved.tip(git))

    async def _take_back(self, git: Git, checkouts: list[str], old: str, new: str) -> None:
        """Revert the landing's changes to the files, except those the user has since committed."""
        tip = await git.tree_of(await self._saved.tip(git))
        with_it = await trees.three_way(git, old, tip, new)
        if self._saved.record.has_moved_files and not with_it.conflicts:
            with suppress(EditsInTheWay):
                await self._follow(checkouts, with_it.tree, tip)

    async def _follow(self, checkouts: list[str], old: str, new: str) -> None:
        for path in checkouts:
            await self._saved.save_step(Step.MOVING, has_moved_files=True)
            git = await Git.open(path, self._saved.worktree)
            try:
                if not self._saved.record.goes_by_merge:
                    await self._worktrees.apply(self._saved.worktree, path, Work(git, old, new))
            except Conflict as conflict:
                raise EditsInTheWay(path, conflict.paths) from None
            await landing.update_index(git, old, new)

    async def note_landed(self) -> None:
        """Record the landing, so that only later changes count as new work.

        If the commits were copied, history does not show that they landed, so `settled` must.
        """
        record = self._saved.record
        git, settles = await Git.open(self._saved.worktree.project), record.settles
        assert settles
        is_in_history = await git.is_ancestor(settles.head, record.new)
        settled = None if is_in_history else settles
        if record.goes_by_merge and (settled := self._saved.worktree.settled) and is_in_history:
            # The worktree keeps the user's edits, which must not count as the agent's work.
            settled = replace(settled, upstream=await git.tree_of(settles.head))
        if settled:
            pack = self._ledger.places(self._saved.worktree).pack(settled.tree)
            await kept.keep(git, settled.upstream, settled.tree, pack)
        async with self._worktrees.lock_of(self._saved.worktree.project):
            changed = {"settled": settled, "inherited": None, "target": record.into}
            await self._ledger.save(replace(self._saved.worktree, **changed))
