"""What every operation on a worktree needs: its record, its project's lock, and who is in it."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import trio

from ding.errors import UserError
from petbridge.core.worktrees import Phase, Worktree, moved
from petbridge.flow.context import Context
from petbridge.work.commands import end_marked
from petbridge.work.places import Places


class Occupant(NamedTuple):
    """A live agent whose folder is in a worktree."""

    name: str
    is_busy: bool


FindOccupants = Callable[[Worktree], Awaitable[list[Occupant]]]


class Ledger:
    def __init__(self, context: Context, find_occupants: FindOccupants) -> None:
        self.home, self.table = context.home, context.worktrees
        self.locks: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)
        # How many agents are being launched in each worktree. They are not listed yet.
        self.launches: Counter[str] = Counter()
        self.now, self._db = context.intake.clock, context.db
        self._find_occupants = find_occupants

    def current(self, id: str) -> Worktree:
        """The record as it is now, for work that has waited on something. Raises UserError."""
        if (found := self.table.get(id)) is None:
            raise UserError("its worktree has gone")
        return found

    def places(self, worktree: Worktree) -> Places:
        return Places.of(self.home, worktree)

    async def move(self, worktree: Worktree, phase: Phase) -> Worktree:
        """Save the new phase.

        It survives a power cut once this returns, so it is safe to act on.
        """
        mark = "" if phase in (Phase.READY, Phase.ABSENT) else secrets.token_hex(8)
        return await self.save(moved(worktree, phase, self.now(), mark))

    async def save(self, worktree: Worktree) -> Worktree:
        self.table.save(worktree)
        await self._db.sync()
        return worktree

    async def occupants(self, worktree: Worktree) -> list[Occupant]:
        starting = [Occupant("an agent that is starting", False)] * self.launches[worktree.id]
        return await self._find_occupants(worktree) or starting

    async def end_programs(self, worktree: Worktree) -> None:
        """End the programs that an operation left running when its hub was killed."""
        await end_marked(worktree.mark, worktree.changed_at)
