"""The service that takes a checkpoint at each end of every turn, and prunes old ones.

It follows the Turn records, so no agent ever waits for it, and it catches up after a restart.
"""

import os
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import trio

from ding.errors import UserError
from petbridge.core.access import refused
from petbridge.core.checkpoints import KEEP_SECONDS, MAX_TOTAL_BYTES
from petbridge.core.turns import ENDED, Stage, Turn
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.store.database import StorageError
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster
from petbridge.witness.waiting import Jobs, keep_running
from petbridge.work import patches, pruning, turn_work
from petbridge.work.checkpoints import FOLDER, Store, Taken
from petbridge.work.git import GitError, printable
from petbridge.work.projects import project_at
from petbridge.work.wording import some_of

NO_REPOSITORY = "its folder is in no git repository"
PRUNED = "its checkpoints have been pruned"
_REMOVED = "its folder was removed"
_TAKING_SECONDS = 120
# How long a checkout is skipped after one of its checkpoints has timed out.
_REST_SECONDS = 3600
# Pruning runs daily, and whenever _PRUNE_AFTER_BYTES have been added. A checkpoint that read any
# data counts as at least _STEP_BYTES.
_PRUNE_AFTER_BYTES, _STEP_BYTES = 256 << 20, 1 << 20


class Checkpointing:
    def __init__(self, context: Context, roster: Roster) -> None:
        self._home, self._table, self._worktrees = context.home, context.turns, context.worktrees
        self._roster = roster
        # By the top of each checkout.
        self._locks: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)
        self._stores: dict[str, Store] = {}
        self._too_slow_at: dict[str, float] = {}
        # By folder: when a refresh was asked for, and an event that is set once it is done.
        self._wanted: dict[str, tuple[float, trio.Event]] = {}
        self._asked = Signal()
        self._lacks: dict[str, list[str]] = {}
        self._ended_agents: set[str] = set()
        self.turn_ended = Signal()
        # Allows two checkpoints at once. Pruning takes both slots.
        self._room = trio.Semaphore(2)
        self._added, self._must_prune = 0, trio.Event()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_running, self._turn_jobs, self._table.changed)
            nursery.start_soon(keep_running, self._refreshing_jobs, self._asked)
            nursery.start_soon(self._keep_pruning)
            # A checkout's first checkpoint reads every file, so it is taken before any turn.
            known: set[str] = set()
            async for _ in self._roster.changed:
                folders = {r.workspace for r in self._roster.records.values() if _is_here(r)}
                for folder in folders - known:
                    self._want(folder)
                known = folders

    async def prepare(self, record: AgentRecord) -> None:
        """Checkpoint what has changed since the agent's last turn.

        The checkpoint continues if the caller stops waiting.
        """
        if _is_here(record):
            await self._want(record.workspace).wait()

    @asynccontextmanager
    async def using(self, top: str) -> AsyncIterator[Store]:
        """Yields the checkout's store, locked against other checkpoints and pruning.

        Raises GitError or OSError.
        """
        async with self._locks[top], self._room:
            for folder in {turn.folder for turn in self._due()}:
                if await trio.to_thread.run_sync(_top_of, folder) == top:
                    await self._catch_up(folder, top)
            yield await self._store(top)

    async def require_repository(self, name: str, folder: str) -> None:
        if not (folder and await trio.to_thread.run_sync(_top_of, folder)):
            raise refused(f"There is no diff of {name}: {NO_REPOSITORY}.")

    def take_ended_agents(self) -> set[str]:
        """Returns the agents whose turn has got its final checkpoint since the last call."""
        ended, self._ended_agents = self._ended_agents, set()
        return ended

    def left_out(self, top: str) -> list[str]:
        """Returns the paths that the checkout's last checkpoint left out."""
        return self._lacks.get(top, [])

    def _want(self, folder: str) -> trio.Event:
        _, event = self._wanted.setdefault(folder, (self._roster.now(), trio.Event()))
        self._asked.fire()
        return event

    def _refreshing_jobs(self) -> Jobs:
        return {wish: partial(self._refresh, folder) for folder, wish in self._wanted.items()}

    async def _refresh(self, folder: str) -> None:
        if top := await trio.to_thread.run_sync(_top_of, folder):
            async with self._locks[top], self._room:
                with suppress(StorageError, GitError):
                    await self._catch_up(folder, top)
                    await self._take(top, self._wanted[folder][0])
        self._wanted.pop(folder)[1].set()

    def _turn_jobs(self) -> Jobs:
        return {turn.folder: partial(self._follow, turn.folder) for turn in self._due()}

    def _due(self) -> list[Turn]:
        turns = self._table.open("", Stage.RUNNING, *ENDED)
        due = [t for t in turns if t.needs_checkpoint and (t.ended or not t.before)]
        return sorted(due, key=lambda turn: turn.ended if turn.before else turn.began)

    async def _follow(self, folder: str) -> None:
        backoff = Backoff(1, 30)
        while True:
            changed = self._table.changed.next()
            top = await trio.to_thread.run_sync(_top_of, folder)
            try:
                async with self._locks[top], self._room:
                    await self._catch_up(folder, top)
            except StorageError:
                await trio.sleep(backoff.next())
            else:
                await changed.wait()

    async def _catch_up(self, folder: str, top: str) -> None:
        while turn := next((turn for turn in self._due() if turn.folder == folder), None):
            try:
                if not top:
                    raise GitError(NO_REPOSITORY if await trio.Path(folder).is_dir() else _REMOVED)
                await (self._take_after if turn.before else self._take_before)(turn, top)
            except (GitError, OSError) as error:
                self._table.amend(turn, no_checkpoint=str(error).strip().rstrip("."))

    async def _take_before(self, turn: Turn, top: str) -> None:
        taken = await self._take(top, turn.began)
        self._table.amend(turn, checkout=top, before=taken.checkpoint, remark=_late(taken, "began"))

    async def _take_after(self, turn: Turn, top: str) -> None:
        assert turn.before
        if top != turn.checkout:
            raise GitError("its repository was moved or deleted during the turn")
        taken, store = await self._take(top, turn.ended), await self._store(top)
        span = turn.before, taken.checkpoint
        changes = patches.NO_CHANGES
        if span[0] != span[1]:
            await store.adopt(*span)
            changes = await patches.count(await turn_work.work_of(store, [span], span[1]))
        lacks = f"Its checkpoints leave out {_some(taken.lacks)}." if taken.lacks else ""
        remark = " ".join(filter(None, (turn.remark, _late(taken, "ended"), lacks)))
        now = self._table.numbered(turn.agent, turn.number)
        if now and now.resumed != turn.resumed:
            return  # The turn has gone on meanwhile.
        self._table.amend(turn, afterwards=taken.checkpoint, changes=changes, remark=remark)
        self._ended_agents.add(turn.agent)
        self.turn_ended.fire()

    async def _take(self, top: str, as_of: float) -> Taken:
        """Take a checkpoint, or raise GitError with the reason that none can be taken."""
        if top == os.path.realpath(os.path.expanduser("~")):  # noqa: ASYNC240
            raise GitError("its repository is your whole home folder")
        is_resting = (
            trio.current_time() < self._too_slow_at.get(top, -_REST_SECONDS) + _REST_SECONDS
        )
        try:
            store = await self._store(top)
            if not (await project_at(self._home, store.project)).checkpoints:
                raise GitError("its project has `checkpoints = false`")
            with trio.fail_after(0 if is_resting else _TAKING_SECONDS):
                taken = await store.take(as_of)
        except trio.TooSlowError:
            if not is_resting:
                self._too_slow_at[top] = trio.current_time()
            raise GitError(f"its folder takes over {_TAKING_SECONDS} s to read") from None
        except (GitError, OSError, UserError) as error:
            self._stores.pop(top, None)
            raise GitError(str(error)) from None
        self._lacks[top] = taken.lacks
        self._added += max(taken.read_bytes, _STEP_BYTES) if taken.read_bytes else 0
        if self._added >= _PRUNE_AFTER_BYTES:
            self._must_prune.set()
        return taken

    async def _store(self, top: str) -> Store:
        known = self._stores.get(top)
        if not (
            known and known.git.top == top and await trio.to_thread.run_sync(known.is_in_place)
        ):
            worktree = self._worktrees.containing(top)
            self._stores[top] = await Store.open(
                self._home, top, worktree.project if worktree else top
            )
        return self._stores[top]

    async def _keep_pruning(self) -> None:
        while True:
            with trio.move_on_after(86400 if self._added else 600):
                await self._must_prune.wait()
            await self.prune()
            self._added, self._must_prune = 1, trio.Event()

    async def prune(self) -> None:
        """Drop old checkpoints. While the rest take too much space, halve the age that is kept."""
        seconds = float(KEEP_SECONDS)
        async with self._room, self._room:
            while True:
                await self._prune_before(self._roster.now() - seconds)
                size = await trio.to_thread.run_sync(pruning.size_of_all, self._home)
                if size <= MAX_TOTAL_BYTES or not seconds:
                    break
                seconds = seconds / 2 if seconds > 600 else 0

    async def _prune_before(self, time: float) -> None:
        turns = self._table.with_checkpoints()
        for turn in turns:
            if turn.began < time:
                self._table.amend(turn, before=None, afterwards=None, no_checkpoint=PRUNED)
                await trio.lowlevel.checkpoint()
        kept = [c for t in turns if t.began >= time for c in (t.before, t.afterwards) if c]
        self._stores.clear()
        for store in await trio.to_thread.run_sync(lambda: list((self._home / FOLDER).glob("*/"))):
            with suppress(GitError, OSError):
                await pruning.prune(store, kept, time)


def _is_here(record: AgentRecord) -> bool:
    return bool(record.workspace) and not (record.origin.machine or record.case.exit)


def _top_of(folder: str) -> str:
    """Returns the top of the checkout that `folder` is in, or "" outside a repository.

    This looks for `.git` itself, since starting git would slow every turn.
    """
    with suppress(OSError, ValueError):
        real = Path(os.path.realpath(folder, strict=True))
        return next((str(up) for up in (real, *real.parents) if (up / ".git").exists()), "")
    return ""


def _late(taken: Taken, end: str) -> str:
    if not taken.late:
        return ""
    return f"{_some(taken.late)} changed just after it {end}, so the diff may be off there."


def _some(paths: list[str]) -> str:
    return some_of([printable(path) for path in paths])
