"""The one owner of worktrees, for agents and tasks alike.

An operation takes its project's lock, records what it is about to do, and then does it. Whatever
is found half done is finished or rolled back first.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import trio
from msgspec import Struct
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.core.access import Refusal, refused
from petbridge.core.worktrees import Phase, Worktree
from petbridge.flow.context import Context
from petbridge.store.connection import StorageError
from petbridge.work import (
    inheriting,
    making,
    markers,
    merging,
    planning,
    removing,
    upgrade,
    wording,
)
from petbridge.work.commands import CommandFailed
from petbridge.work.files import delete_folder
from petbridge.work.git import Git, GitError
from petbridge.work.ledger import FindOccupants, Ledger
from petbridge.work.making import Requester
from petbridge.work.projects import project_at
from petbridge.work.reading import Work, read_work
from petbridge.work.removing import HoldsWork, Occupied, RemovalRefused
from petbridge.work.staging import Conflict
from petbridge.work.trees import ChangedFile, changed_files
from petbridge.work.wording import some_of

# How long the record of a removed worktree stays, so that its agent can resume in a new one.
_REMEMBERED_SECONDS = 90 * 86400


class Merged(Struct, kw_only=True, rename="camel"):
    ok: bool = True
    name: str
    workspace: str
    # The branch that the workspace has checked out. Empty if it has none.
    branch: str = ""
    files: list[ChangedFile] = []
    # The files that the merge left behind, such as those that git ignores.
    ignored: list[str] = []
    # The worktree's folder, if it was kept, and why.
    kept: str | None = None
    kept_because: str | None = None


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turn a failure into a refusal that begins with `what`."""
    try:
        yield
    except (GitError, OSError, CommandFailed, UserError) as error:
        said = str(error) if "\n" in str(error) else f"{str(error).rstrip('.')}."
        raise refused(f"{what}: {said}", "git_failed") from None


class Worktrees:
    def __init__(self, context: Context, find_occupants: FindOccupants) -> None:
        self.table = context.worktrees
        self.ledger = Ledger(context, find_occupants)
        # The ids of the worktrees that this hub is making. Setup can be slow, so it holds no lock.
        self._being_made: set[str] = set()
        # Set once what the last hub left half done is finished.
        self.recovered = trio.Event()

    def lock_of(self, project: str) -> trio.Lock:
        return self.ledger.locks[project]

    async def recover(self) -> None:
        """Finish what the last hub left half done. A worktree that fails is retried when used."""
        for worktree in self.table:
            is_old = worktree.changed_at < self.ledger.now() - _REMEMBERED_SECONDS
            with suppress(Refusal, StorageError), refusing("Cannot recover"):
                if worktree.phase is Phase.ABSENT and is_old:
                    await self.forget(worktree)
                elif worktree.phase is not Phase.ABSENT:
                    async with self._locked(worktree) as now:
                        await trio.to_thread.run_sync(merging.clear, self.ledger.places(now), now)
                    if not await trio.Path(worktree.path).exists():
                        await self.remove_if_unused(worktree)
        self.recovered.set()

    @asynccontextmanager
    async def entering(self, worktree: Worktree, maker: Requester) -> AsyncIterator[Worktree]:
        """Make the worktree if it has no folder, and keep it while the body launches an agent."""
        id, launches = worktree.id, self.ledger.launches
        with refusing(f"Cannot make a worktree of {worktree.workspace}"):
            worktree = await self._make_if_missing(worktree, maker)
        try:
            yield worktree
        finally:
            launches[id] -= 1
            if worktree.phase is Phase.STARTING:
                self._being_made.discard(id)
                with trio.CancelScope(shield=True), suppress(StorageError):
                    await self.ledger.move(worktree, Phase.READY)

    async def work(self, worktree: Worktree, name: str) -> Work:
        with refusing(f"Cannot show the diff of {name}"):
            async with self._locked(worktree) as worktree:
                if worktree.phase is Phase.ABSENT:
                    raise refused(f"{name} has no worktree any more: it was merged or discarded.")
                return await read_work(worktree, self.ledger.places(worktree))

    async def merge(
        self,
        worktree: Worktree,
        name: str,
        *,
        force: bool,
        shown: str | None = None,
        approve: Callable[[Work], Awaitable[None]] | None = None,
    ) -> Merged:
        """`shown` is the tree whose diff the person read. `approve` may refuse the work.

        `force` removes the worktree even if it holds files that the merge leaves behind.
        """
        with refusing(f"Cannot merge {name}"):
            async with self._locked(worktree) as worktree:
                if worktree.phase is Phase.ABSENT:
                    return Merged(name=name, workspace=worktree.workspace)
                work = await self._mergeable_work(worktree, name, find_strays=True)
                if marked := await markers.with_markers(work):
                    raise GitError(f"it has conflict markers in {some_of(marked)}. Add --fix")
                if approve:
                    await approve(work)
                merged = await self._bring(worktree, name, work, shown)
                merged.ignored = list(work.strays)
                if why := await self._remove_merged(worktree.id, force=force):
                    merged.kept, merged.kept_because = worktree.path, why
                return merged

    @asynccontextmanager
    async def at_rest(self, worktree: Worktree, name: str) -> AsyncIterator[tuple[Worktree, Work]]:
        """Yields the worktree and its work, under the project's lock. Refuses during a turn."""
        async with self._locked(worktree) as worktree:
            if worktree.phase is Phase.ABSENT:
                raise refused(f"{name} has no worktree any more: it was merged or discarded.")
            yield worktree, await self._mergeable_work(worktree, name, find_strays=False)

    async def inherit(self, worktree: Worktree, folder: str, source: Worktree | None) -> None:
        """Give a worktree that no turn has touched the commits and files at `folder`."""
        with refusing(f"Cannot give {worktree.owner} the work in {folder}"):
            async with self._locked(worktree) as worktree:
                await inheriting.inherit(self.ledger, worktree, folder, source)

    async def merge_given(self, workspace: str, task: str, work: Work, shown: str | None) -> Merged:
        """Merge a task's work from a worktree that the user owns.

        That worktree is left as it is.
        """
        async with self._standing_in(workspace, task) as stand_in:
            return await self._bring(stand_in, task, work, shown)

    async def apply(self, source: Worktree, checkout: str, work: Work) -> None:
        """Change a checkout's files as a merge from `source` would. Raises Conflict."""
        trust = {"trusted": source.trusted, "search_path": source.search_path}
        async with self._standing_in(checkout, "landing", **trust) as stand_in:
            await merging.merge(self.ledger, stand_in, work)

    @asynccontextmanager
    async def _standing_in(
        self, workspace: str, owner: str, **fields: object
    ) -> AsyncIterator[Worktree]:
        """Yields a locked placeholder worktree with no folder.

        Its record lets the next hub finish a merge that is cut short.
        """
        planned = await planning.plan(self.ledger.home, workspace, owner)
        stand_in = replace(planned, is_task=True, owns_branch=False, phase=Phase.READY, **fields)
        try:
            async with self._locked(await self.ledger.save(stand_in)) as stand_in:
                yield stand_in
        finally:
            await self.remove_if_unused(stand_in)
            await self.forget(stand_in)

    async def discard(self, worktree: Worktree, name: str, *, force: bool) -> None:
        """Remove the worktree. Without `force`, refuses to delete any work."""
        with refusing(f"Cannot discard the worktree of {name}"):
            try:
                await self._remove(worktree, force=force)
            except HoldsWork as error:
                raise refused(
                    f"{name} has work that is not merged: {some_of(error.paths)}. Take it with "
                    f"`{wording.command(worktree, 'merge', name)}`, copy any ignored files from "
                    f"{worktree.path}, or delete it with --force.",
                    "unmerged_work",
                ) from None
            except Occupied as error:
                raise wording.occupied(error.names) from None
            except RemovalRefused as error:
                raise UserError(str(error)) from None

    async def remove_if_unused(self, worktree: Worktree, *, leaving: str = "") -> bool:
        """Returns whether the worktree is gone. `leaving` names a task that is ending in it."""
        with suppress(RemovalRefused, Refusal), refusing("Cannot remove"):
            await self._remove(worktree, force=False, leaving=leaving)
            return True
        return False

    async def forget(self, worktree: Worktree) -> None:
        """Drop the record of a worktree that was removed."""
        async with self._locked(worktree) as worktree:
            if worktree.phase is Phase.ABSENT:
                self.table.delete(worktree.id)
                await trio.to_thread.run_sync(delete_folder, self.ledger.places(worktree).notes)

    @asynccontextmanager
    async def _locked(self, worktree: Worktree) -> AsyncIterator[Worktree]:
        """Take the project's lock, and yield the worktree's current record: READY or ABSENT.

        The body is shielded, so a caller that disconnects does not cancel it.
        """
        ledger = self.ledger
        if not worktree.project:
            async with ledger.locks[""]:
                worktree = self.table.get(worktree.id) or worktree
                if not worktree.project:
                    worktree = await upgrade.complete(ledger, worktree)
        async with ledger.locks[worktree.project]:
            if worktree.id in self._being_made:
                raise refused(f"The worktree of {worktree.owner} is being set up. Wait for that.")
            with trio.CancelScope(shield=True):
                await self._finish_pending(self.table.get(worktree.id) or worktree)
                yield self.table.get(worktree.id) or worktree

    async def _finish_pending(self, worktree: Worktree) -> None:
        ledger = self.ledger
        if worktree.phase is Phase.MAKING:
            await making.roll_back(ledger, worktree)
        elif worktree.phase is Phase.STARTING:
            worktree = await ledger.move(worktree, Phase.READY)
            with suppress(RemovalRefused):
                await removing.remove(ledger, worktree, force=False)
        elif worktree.phase is Phase.MERGING:
            await merging.finish(ledger, worktree)
        elif worktree.phase is Phase.REMOVING:
            await removing.finish(ledger, worktree)

    async def _make_if_missing(self, worktree: Worktree, maker: Requester) -> Worktree:
        """On success, this adds one to `ledger.launches`, which the caller must take off again."""
        ledger, id, is_begun = self.ledger, worktree.id, False
        try:
            async with self._locked(worktree) as worktree:
                if worktree.phase is Phase.READY and await trio.Path(worktree.path).exists():
                    ledger.launches[id] += 1
                    return worktree
                project = await project_at(ledger.home, worktree.project)
                worktree, is_begun = await making.begin(ledger, worktree, maker), True
                self._being_made.add(id)
                await making.check_out(worktree, maker, project)
            worktree = await making.furnish(ledger, worktree, maker, project)
        except BaseException:
            if is_begun:
                self._being_made.discard(id)
                with trio.CancelScope(shield=True), suppress(Refusal, StorageError, OSError):
                    async with self._locked(worktree):
                        pass  # Taking the lock has rolled it back.
            raise
        ledger.launches[id] += 1
        return worktree

    async def _mergeable_work(self, worktree: Worktree, name: str, *, find_strays: bool) -> Work:
        if busy := [each.name for each in await self.ledger.occupants(worktree) if each.is_busy]:
            raise refused(
                f"The work of {name} is changing: {some_of(busy)} is in the middle of a turn. "
                f"Wait with `petbridge wait {busy[0]}`, or interrupt it."
            )
        work = await read_work(worktree, self.ledger.places(worktree), find_strays=find_strays)
        if work.unfinished:
            raise GitError(
                f"{worktree.path} is in the middle of {work.unfinished}. Finish or abort that there"
            )
        if not await trio.Path(worktree.checkout).is_dir():
            diff = wording.command(worktree, "diff", name)
            raise GitError(f"{worktree.workspace} has gone. Use `{diff} | git apply` elsewhere")
        return work

    async def _bring(self, worktree: Worktree, name: str, work: Work, shown: str | None) -> Merged:
        if shown and not work.after.startswith(shown):
            raise refused(
                f"Cannot merge {name}: its work has changed since that diff. Nothing was merged. "
                f"Read `{wording.command(worktree, 'diff', name)}` again.",
                "work_changed",
            )
        branch = await (await Git.open(worktree.checkout)).branch()
        try:
            files = changed_files(await merging.merge(self.ledger, worktree, work))
        except Conflict as error:
            folder = work.git.top if work.settles is None else worktree.path
            raise wording.conflict(name, error.paths, folder, worktree.checkout, branch) from None
        return Merged(name=name, workspace=worktree.workspace, branch=branch, files=files)

    async def _remove_merged(self, id: str, *, force: bool) -> str | None:
        """Remove a merged worktree.

        Returns None, or the reason that it is kept. The merge has happened, so no failure here may
        hide that.
        """
        worktree = self.table.get(id)
        assert worktree
        try:
            await removing.remove(self.ledger, worktree, force=force, is_merged=True)
        except (RemovalRefused, GitError, OSError, UserError, StorageError) as error:
            return str(error)
        return None

    async def _remove(self, worktree: Worktree, *, force: bool, leaving: str = "") -> None:
        async with self._locked(worktree) as worktree:
            if worktree.phase is Phase.READY:
                await removing.remove(self.ledger, worktree, force=force, leaving=leaving)
