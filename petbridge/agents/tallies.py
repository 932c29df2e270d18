"""What the listings show of each agent's work: how much it changed, and what it conflicts with."""

from contextlib import suppress

import trio

from ding.errors import UserError
from petbridge.agents.changes import Part, TurnChanges
from petbridge.agents.checkpointing import Checkpointing
from petbridge.agents.directory import Named
from petbridge.core.access import Refusal
from petbridge.core.agents import Conflict
from petbridge.core.worktrees import Phase, Worktree
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster
from petbridge.work import patches
from petbridge.work.conflicts import Forecast
from petbridge.work.git import GitError
from petbridge.work.service import Worktrees

_FAILURES = (GitError, OSError, Refusal, UserError)


class Tallies:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        worktrees: Worktrees,
        checkpoints: Checkpointing,
        changes: TurnChanges,
    ) -> None:
        self._context, self._roster, self._table = context, roster, worktrees.table
        self._checkpoints, self._changes = checkpoints, changes
        self._forecast = Forecast(worktrees.ledger, checkpoints.left_out)
        # The ids of the agents and worktrees whose tallies must be counted again.
        self._stale: set[str] = set()
        self._became_stale = Signal()

    def renew(self, agent_or_worktree: str) -> None:
        self._stale.add(agent_or_worktree)
        self._became_stale.fire()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._follow_arrivals)
            nursery.start_soon(self._follow_turns)
            async for _ in self._became_stale:
                stale, self._stale = self._stale, set()
                moved = list(filter(None, map(self._table.get, stale)))
                for record in [
                    record for record in self._roster.running_here() if record.id in stale
                ]:
                    if worktree := self._worktree_of(record):
                        moved.append(worktree)
                    else:
                        await self._count_turns(record)
                for worktree in moved:
                    self._forecast.forget(worktree)
                for project in {worktree.project for worktree in moved}:
                    await self._show_project(project)

    async def _follow_arrivals(self) -> None:
        """Count the work of each agent that appears, since a resumed agent already has some."""
        known: set[str] = set()
        async for _ in self._roster.changed:
            present = {record.id for record in self._roster.running_here()}
            for id in present - known:
                if self._context.turns.latest(id):
                    self.renew(id)
            known = present

    async def _follow_turns(self) -> None:
        async for _ in self._checkpoints.turn_ended:
            for id in self._checkpoints.take_ended_agents():
                self.renew(id)

    def _worktree_of(self, record: AgentRecord) -> Worktree | None:
        worktree = self._table.containing(record.workspace)
        return worktree if worktree and worktree.phase is not Phase.ABSENT else None

    async def _count_turns(self, record: AgentRecord) -> None:
        with suppress(*_FAILURES):
            named = Named(record.name, record.as_agent(), record, None)
            changes = await patches.count(await self._changes.work(named, Part(), is_current=False))
            self._roster.amend(record.key, changes=changes)

    async def _show_project(self, project: str) -> None:
        worktrees = [w for w in self._table.present() if w.project == project and not w.is_task]
        outlooks = await self._forecast.of(worktrees)
        inside = [
            (record, found)
            for record in self._roster.running_here()
            if (found := self._worktree_of(record))
        ]
        names = {w.id: w.owner for w in worktrees} | {w.id: r.name for r, w in reversed(inside)}
        for record, worktree in inside:
            if outlook := outlooks.get(worktree.id):
                conflicts = tuple(
                    Conflict(names.get(other, other), files) for other, files in outlook.conflicts
                )
                shown = {"changes": outlook.changes, "pull_request": worktree.pull_request}
                self._roster.amend(record.key, conflicts=conflicts, **shown)
