"""The parts of this package, wired together for the routes."""

from petbridge.agents import stopping
from petbridge.agents.directory import Directory, refused
from petbridge.agents.outcomes import Outcomes
from petbridge.agents.runs import Runs
from petbridge.agents.starting import Starter
from petbridge.agents.work import Merged, Worktrees
from petbridge.delivery.service import Deliveries
from petbridge.flow.context import Context
from petbridge.witness.service import Witnesses


class Agents:
    def __init__(self, context: Context, witnesses: Witnesses, deliveries: Deliveries) -> None:
        self._home, self._roster = context.home, witnesses.roster
        self.deliveries = deliveries
        self.runs = Runs(context.db, context.home, self._roster)
        self.directory = Directory(context.board, self._roster, self.runs)
        self.worktrees = Worktrees(context.db, context.home)
        self.outcomes = Outcomes(context.board, self._roster, deliveries, self.runs)
        self.starter = Starter(
            context, witnesses, deliveries, self.runs, self.directory, self.worktrees
        )

    async def stop(self, name: str) -> str:
        """Gives its name as it is listed."""
        named = self.directory.find(name)
        await stopping.stop(named, self._home, self._roster, self.runs)
        return named.name

    async def merge(self, name: str, *, force: bool) -> Merged:
        name = self._ended(name)
        merged = await self.worktrees.merge(name, force=force)
        self._leave_stopped(name)
        return merged

    async def discard(self, name: str, *, force: bool) -> str:
        """Gives its name as it is listed."""
        name = self._ended(name)
        await self.worktrees.discard(name, force=force)
        self._leave_stopped(name)
        return name

    def _ended(self, name: str) -> str:
        """Its listed name. Refuses while it runs in the worktree that is about to be removed."""
        name = name if name in self.worktrees.names() else self.directory.find(name).name
        record = self._roster.records.get(f"session:{name}")
        if record and not record.case.exit and name in self.worktrees.names():
            raise refused(f"{name} still runs in its worktree. First: `petbridge stop {name}`.")
        return name

    def _leave_stopped(self, name: str) -> None:
        """So that `resume --all` does not look for its folder."""
        if run := self.runs.latest(name):
            self.runs.mark_stopped(run)
