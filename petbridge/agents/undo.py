"""`undo` and `undo --redo`: choosing the turns, and finishing an undo that a kill cut short."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder
from ding.text import shorten
from petbridge.agents.changes import TurnChanges
from petbridge.agents.checkpointing import Checkpointing
from petbridge.agents.directory import Named, require_at_rest
from petbridge.core.access import refused
from petbridge.core.turns import ENDED, Turn
from petbridge.flow.context import Context
from petbridge.turns.service import Deliveries
from petbridge.witness.roster import Roster
from petbridge.work import reflog, undoing
from petbridge.work.files import delete_folder
from petbridge.work.git import GitError, printable
from petbridge.work.replacing import Edited, Plan, carry_out
from petbridge.work.service import Worktrees, refusing
from petbridge.work.staging import Conflict
from petbridge.work.trees import ChangedFile, changed_files
from petbridge.work.wording import some_of

_INTENTS = "undoing"


class Undone(Struct, kw_only=True):
    ok: bool = True
    name: str
    turns: list[int]
    files: list[ChangedFile]
    # Changed paths that stay as they are, since no checkpoint has their earlier version.
    left: list[str]
    notes: list[str]


class _Intent(Struct):
    plan: Plan
    agent: str
    numbers: list[int]
    # The turns' new `undone` value, and the message that the agent gets with its next turn.
    undone: float
    news: str


class Undo:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        deliveries: Deliveries,
        worktrees: Worktrees,
        checkpoints: Checkpointing,
        changes: TurnChanges,
        listener: Callable[[Turn, list[str]], Awaitable[None]],
    ) -> None:
        """`listener` is given the agent's last turn, and the paths that were replaced."""
        self._table, self._db, self._folder = context.turns, context.db, context.home / _INTENTS
        self._roster, self._deliveries, self._worktrees = roster, deliveries, worktrees
        self._checkpoints, self._changes, self._listener = checkpoints, changes, listener
        self._lock = trio.StrictFIFOLock()

    async def recover(self) -> None:
        async with self._lock:
            for file in await trio.to_thread.run_sync(lambda: list(self._folder.glob("*.plan"))):
                intent = msgspec.msgpack.decode(await trio.Path(file).read_bytes(), type=_Intent)
                with suppress(Edited, OSError):
                    await self._carry_out(intent, file)

    async def undo(self, named: Named, *, to: int | None, redo: bool) -> Undone:
        what = f"Cannot {'redo' if redo else 'undo'} the work of {named.name}"
        key = named.record.key if named.record else ""
        async with self._lock, self._deliveries.pausing(key):
            await self._until_at_rest(named, what)
            turns = self._to_redo(named) if redo else self._to_undo(named, to)
            notes = self._changes.notes(named, turns, turns)
            with refusing(what), trio.CancelScope(shield=True):
                try:
                    staged = await self._move(turns, redo=redo)
                except (Conflict, Edited) as error:
                    paths = error.paths if isinstance(error, Conflict) else [printable(error.path)]
                    raise refused(
                        f"{what}: {some_of(paths)} has been edited since. Nothing was changed. "
                        f"`petbridge diff {named.name} --turn {turns[0].number}` shows that turn.",
                        "edited_since",
                    ) from None
        numbers, files = sorted(turn.number for turn in turns), changed_files(staged.changes)
        return Undone(name=named.name, turns=numbers, files=files, left=staged.unseen, notes=notes)

    async def _until_at_rest(self, named: Named, what: str) -> None:
        """Refuse during a turn. If one has just ended, wait for its final checkpoint."""
        async for _ in self._table.changed:
            require_at_rest(named, self._roster, self._table, what)
            if not any(turn.needs_checkpoint for turn in self._table.open(named.id, *ENDED)):
                return

    def _to_undo(self, named: Named, to: int | None) -> list[Turn]:
        """Returns the turns to undo, newest first.

        Without `to`, that is the last turn that changed a file and is not undone.
        """
        last = self._changes.numbered(named, "last").number
        if to is not None and to > last:
            raise UserError(f"{named.name} has no turn {to}. Its last is {last}.")
        turns = self._changes.turns_of(named) if to is None else self._table.begun(named.id, to)
        chosen = []
        for turn in reversed(turns):
            if turn.no_checkpoint:
                raise refused(
                    f"Cannot undo turn {turn.number} of {named.name}: {turn.no_checkpoint}."
                )
            if turn.before != turn.afterwards and not turn.undone:
                chosen.append(turn)
                if to is None:
                    break
        if not chosen:
            after = f" after turn {to}" if to else ""
            raise refused(
                f"There is nothing to undo: {named.name} has no changes{after} that stand."
            )
        return chosen

    def _to_redo(self, named: Named) -> list[Turn]:
        """Returns the turns of the last undo, oldest first."""
        turns = self._changes.turns_of(named)
        if not (last := max((turn.undone for turn in turns), default=0)):
            raise refused(f"There is nothing to redo: no turn of {named.name} is undone.")
        turns = [turn for turn in turns if turn.undone == last]
        if why := turns[0].no_checkpoint:
            raise refused(f"Cannot redo turn {turns[0].number} of {named.name}: {why}.")
        return turns

    async def _move(self, turns: list[Turn], *, redo: bool) -> undoing.Staged:
        top = turns[0].checkout
        if any(turn.checkout != top for turn in turns) or not await trio.Path(top).is_dir():
            raise UserError("the folder that it worked in then has gone, or is no longer its own")
        for turn in () if redo else turns:
            if await reflog.has_taken_commits(top, turn.began, turn.ended):
                raise UserError(
                    f"git merged, rebased or moved to another branch in turn {turn.number}. To put "
                    "the files back could revert others' commits. Take that turn back with git"
                )
        ends = [(t.before, t.afterwards) for t in turns if t.before and t.afterwards]
        spans = ends if redo else [(after, before) for before, after in ends]
        async with self._checkpoints.using(top) as store, self._worktrees.lock_of(store.project):
            staged = await undoing.stage(store, spans, [] if redo else [t.began for t in turns])
            numbers, now = [turn.number for turn in turns], self._roster.now()
            paths = shorten(some_of([printable(each.path) for each in staged.changes]), 300)
            did = "restored the changes that they had undone" if redo else "undid your changes"
            news = f"[petbridge] The user {did} in: {paths}. Read those files again."
            intent = _Intent(staged.plan, turns[0].agent, numbers, 0 if redo else now, news)
            file = private_folder(self._folder) / f"{intent.agent}.plan"
            await trio.to_thread.run_sync(_write, file, intent)
            await self._carry_out(intent, file)
            # The undo is done, so it must not fail now. This only saves the next checkpoint work.
            with suppress(GitError, OSError):
                await store.take()
        return staged

    async def _carry_out(self, intent: _Intent, file: Path) -> None:
        try:
            await trio.to_thread.run_sync(carry_out, intent.plan)
        except (Edited, OSError):
            await trio.to_thread.run_sync(_clear, file, intent)
            raise
        turns = filter(None, (self._table.numbered(intent.agent, n) for n in intent.numbers))
        self._table.save(*(replace(turn, undone=intent.undone) for turn in turns))
        if latest := self._table.latest(intent.agent):
            self._table.save(replace(latest, news=f"{latest.news} {intent.news}".strip()[-700:]))
            await self._listener(latest, [step.path for step in intent.plan.steps])
        await self._db.sync()
        await trio.to_thread.run_sync(_clear, file, intent)


def _write(file: Path, intent: _Intent) -> None:
    write_atomically(file, msgspec.msgpack.encode(intent), durable=True)


def _clear(file: Path, intent: _Intent) -> None:
    file.unlink()
    delete_folder(Path(intent.plan.staging))
