"""The parts of this package, wired together for the routes."""

import os
from contextlib import nullcontext, suppress
from functools import partial

import trio
from msgspec.structs import asdict

from petbridge.agents import occupants, stopping
from petbridge.agents.chains import Chains
from petbridge.agents.changes import Part, TurnChanges
from petbridge.agents.checkpointing import Checkpointing
from petbridge.agents.checks import Checks
from petbridge.agents.directory import Directory
from petbridge.agents.handoff import Handoffs
from petbridge.agents.holds import Holds
from petbridge.agents.landings import Landings
from petbridge.agents.launches import environment_of
from petbridge.agents.launching import Launching
from petbridge.agents.limits import Limits
from petbridge.agents.outcomes import Outcomes
from petbridge.agents.prompt_options import OptionResolver
from petbridge.agents.pull_requests import PullRequests
from petbridge.agents.review import Reviews
from petbridge.agents.runs import Runs
from petbridge.agents.starting import Starter
from petbridge.agents.tallies import Tallies
from petbridge.agents.undo import Undo, Undone
from petbridge.core.access import Refusal, refused
from petbridge.core.turns import Turn
from petbridge.core.worktrees import Phase, Worktree
from petbridge.flow.context import Context
from petbridge.flow.health import Service
from petbridge.store.database import StorageError
from petbridge.tasks.inputs import Caller
from petbridge.tasks.service import Tasks
from petbridge.tasks.store import Store
from petbridge.turns.deliverer import Advisers
from petbridge.turns.endings import Endings
from petbridge.turns.service import Deliveries
from petbridge.witness.record import AgentRecord
from petbridge.witness.service import Witnesses
from petbridge.work.reading import Work
from petbridge.work.service import Merged, Worktrees


class Agents:
    def __init__(self, context: Context, witnesses: Witnesses) -> None:
        self._home, self._table = context.home, context.turns
        roster = self._roster = witnesses.roster
        self.runs = Runs(context.db, context.home, roster)
        self.directory = Directory(context.board, roster, self.runs, Store(context.db))
        self.holds = Holds(context, roster, self.runs, self.directory)
        self.option_resolver = OptionResolver(context, self.holds)
        self._worktrees = Worktrees(context, partial(occupants.find, context, roster))
        checkpoints = Checkpointing(context, roster)
        advisers = Advisers(self.holds.of, checkpoints.prepare)
        deliveries = self.deliveries = Deliveries(
            context, witnesses.channels, advisers, self.holds.changed
        )
        # Built after Deliveries, which deletes old turns, so that stored tasks get theirs back.
        self.tasks = Tasks(context, self._worktrees, self.holds)
        self.outcomes = Outcomes(context, roster, deliveries, self.directory, self.holds)
        self.starter = Starter(
            context,
            witnesses,
            deliveries,
            self.runs,
            self.directory,
            self._worktrees,
            self.option_resolver,
        )
        self.changes = TurnChanges(context, self.directory, checkpoints)
        self._undo = Undo(
            context,
            roster,
            deliveries,
            self._worktrees,
            checkpoints,
            self.changes,
            self.tasks.review.follow_undo,
        )
        self.reviews = Reviews(context, deliveries)
        self.tallies = Tallies(context, roster, self._worktrees, checkpoints, self.changes)
        self.landings = Landings(
            context, roster, deliveries, self._worktrees, self.holds, self.tallies.renew
        )
        self.handoffs = Handoffs(
            context,
            roster,
            self.runs,
            self.directory,
            self.holds,
            self.starter,
            self._worktrees,
            self.stop,
            partial(self.work, part=Part()),
        )
        self.services: dict[str, Service] = {
            "delivery": deliveries.run,
            "endings": Endings(deliveries.queue, roster, self.holds.note_ending).run,
            "limits": Limits(
                context, roster, self.holds, deliveries, self.tasks, self._hand_off
            ).run,
            "hand-offs": self.handoffs.recover,
            "chains": Chains(context, roster, self.holds, self.tasks, self._bring_work).run,
            "checkpoints": checkpoints.run,
            "checks": Checks(context, roster, deliveries).run,
            "landings": self.landings.run,
            "tallies": self.tallies.run,
            "pull requests": PullRequests(context, roster, self.landings, self.directory).run,
            "undo": self._undo.recover,
            "worktrees": self._worktrees.recover,
            **self.tasks.services,
        }

    async def _hand_off(self, record: AgentRecord, vendor: str) -> None:
        env = await trio.to_thread.run_sync(environment_of, record)
        await self.handoffs.hand_off(
            record.name, vendor, Launching(env=dict(env)), is_unattended=True
        )

    async def _bring_work(self, turn: Turn) -> None:
        """Give a worktree made with `--after` the earlier agent's work. Raises Refusal."""
        record, table = self._roster.running(turn.agent), self._worktrees.table
        worktree = table.containing(record.workspace) if record else None
        if (
            worktree
            and worktree.follows == turn.after
            and (folder := self.holds.folder_of(turn.after))
        ):
            await self._worktrees.inherit(worktree, folder, table.containing(folder))

    async def stop(self, name: str) -> str:
        """Returns the name under which the agent is listed."""
        named = self.directory.find(name)
        async with self.deliveries.pausing(named.record.key if named.record else ""):
            await stopping.stop(named, self._home, self._roster, self.runs)
        return named.name

    def task_called(self, name: str) -> str | None:
        """The id of the task that the name stands for. An agent of that name comes first."""
        with suppress(Refusal):
            return named.name if (named := self.directory.find(name)).is_task else None
        return None

    async def undo(self, name: str, *, to: int | None, redo: bool) -> Undone:
        named = self.directory.find(name)
        with self.tasks.review.pausing(named.name) if named.is_task else nullcontext():
            undone = await self._undo.undo(named, to=to, redo=redo)
        self.tallies.renew(named.id)
        return undone

    async def work(self, name: str, part: Part) -> Work | None:
        """Git gives the whole diff of a worktree or a task. Any other comes from checkpoints."""
        is_whole = not (part.turn or part.new)
        if is_whole and (task := self.task_called(name)):
            return await self.tasks.review.work(task)
        called, worktree = self._find_worktree(name)
        if not (worktree and is_whole):
            return await self.changes.work(self.directory.find(name), part)
        work = await self._worktrees.work(worktree, called)
        with suppress(Refusal):
            ended = (t for t in self.changes.turns_of(self.directory.find(name)) if t.ended)
            work = work._replace(through=max((turn.number for turn in ended), default=0))
        return work

    async def merge(self, name: str, *, force: bool, shown: str | None, caller: Caller) -> Merged:
        if task := self.task_called(name):
            done = await self.tasks.review.merge(task, force=force, shown=shown, caller=caller)
            shared = {key: value for key, value in asdict(done).items() if hasattr(Merged, key)}
            return Merged(name=task, **shared)
        name, worktree = self.worktree_of(name)
        self.landings.require_none(worktree)
        merged = await self._worktrees.merge(worktree, name, force=force, shown=shown)
        self._leave_stopped(name)
        self.tallies.renew(worktree.id)
        return merged

    async def discard(self, name: str, *, force: bool, caller: Caller) -> str:
        """Returns the name under which the agent is listed."""
        if task := self.task_called(name):
            await self.tasks.review.dismiss(task, force=force, caller=caller)
            return task
        name, worktree = self.worktree_of(name)
        self.landings.require_none(worktree)
        await self._worktrees.discard(worktree, name, force=force)
        self._leave_stopped(name)
        self.tallies.renew(worktree.id)
        return name

    def with_worktrees(self) -> list[str]:
        """Returns a name for each worktree, and the names of the other agents that are in one."""
        table, names = self._worktrees.table, []
        for worktree in table.present():
            if not worktree.is_task:
                is_its_owners = self._find_worktree(worktree.owner)[1] == worktree
                names.append(worktree.owner if is_its_owners else worktree.id)
        names += [r.name for r in self._roster.records.values() if table.containing(r.workspace)]
        return list(dict.fromkeys(names))

    def id_of(self, name: str) -> str:
        """Returns the agent's id, or "" for a worktree whose agent is forgotten."""
        with suppress(Refusal):
            return self.directory.find(name).id
        return ""

    def worktree_of(self, name: str) -> tuple[str, Worktree]:
        if (task := self.task_called(name)) and (
            place := self.tasks.journal.store.task(task).worktree
        ):
            name, worktree = task, self._worktrees.table.containing(place.path)
        else:
            name, worktree = self._find_worktree(name)
        if worktree:
            return name, worktree
        name = self.directory.find(name).name
        hint = "`petbridge start --worktree` gives an agent one."
        if earlier := self._worktrees.table.made_for(name):
            hint = f"An earlier {name} left one: `petbridge diff {earlier[-1].id}`."
        raise refused(f"{name} has no worktree. {hint}")

    def _find_worktree(self, name: str) -> tuple[str, Worktree | None]:
        """Find the worktree that the agent's folder is in.

        If no agent has that name, look for a worktree with that id or that first owner.
        """
        table = self._worktrees.table
        try:
            named = self.directory.find(name)
        except Refusal:
            if (by_id := table.get(name)) and not by_id.is_task:
                return name, by_id
            return name, next(reversed(table.made_for(name)), None)
        folders = (named.run and named.run.cwd, named.agent and named.agent.workspace)
        found = (table.containing(os.path.realpath(folder)) for folder in folders if folder)
        return named.name, next(filter(None, found), None)

    def _leave_stopped(self, name: str) -> None:
        """Mark the agent as stopped if its worktree is gone, so `resume --all` makes no new one."""
        worktree, run = self._find_worktree(name)[1], self.runs.latest(name)
        if run and worktree and worktree.phase is Phase.ABSENT:
            with suppress(StorageError):
                self.runs.mark_stopped(run)
