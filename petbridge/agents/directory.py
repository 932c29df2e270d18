"""The one place where a NAME becomes an agent or a task, running or ended."""

from contextlib import suppress
from typing import NamedTuple

import trio

from ding.text import shorten
from petbridge.agents import strangers
from petbridge.agents.run import Run
from petbridge.agents.runs import Runs
from petbridge.core.access import Refusal, refused
from petbridge.core.agents import Agent
from petbridge.core.keys import LINKED, REMOTE, several_called
from petbridge.core.names import SHORTEST_ID, called, exactly_called
from petbridge.core.turns import Stage, Turn
from petbridge.core.witnesses import BUSY
from petbridge.flow.board import Board
from petbridge.flow.telling import unlisted
from petbridge.flow.turns import TurnTable
from petbridge.tasks.store import Store
from petbridge.tasks.wording import agent_key
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

_MOST_NAMES = 20


class Named(NamedTuple):
    name: str
    # The agent as it is listed. None once it has left the listings.
    agent: Agent | None
    # Set only for an agent that is running, and has witnesses on this hub.
    record: AgentRecord | None
    # Set only for an agent that has a connector.
    run: Run | None
    is_task: bool = False

    @property
    def id(self) -> str:
        if self.is_task:
            return agent_key(self.name)
        return self.record.id if self.record else self.run.agent if self.run else ""

    @property
    def folder(self) -> str:
        return (self.run and self.run.cwd) or (self.agent and self.agent.workspace) or ""


class _Ambiguous(Refusal):
    def __init__(self, name: str, agents: list[Agent]) -> None:
        super().__init__(409, "ambiguous", several_called(name, [each.key for each in agents]))
        self.agents = agents


class Directory:
    def __init__(self, board: Board, roster: Roster, runs: Runs, tasks: Store) -> None:
        self._board, self._roster, self._runs, self._tasks = board, roster, runs, tasks

    def find(self, name: str) -> Named:
        """Find by name, `name@host`, id, key, or a prefix of a conversation's id.

        Raises Refusal.
        """
        # Linked hosts' agents are found by forwarding, once no agent of this host has the name.
        listed = [a for a in self._board.ranked_agents() if not a.key.startswith(LINKED)]
        found = exactly_called(name, listed)
        if not found and (run := self._ended(name)):
            # An id never leads to another agent that has taken the name.
            found = [a for a in listed if a.name == run.name and run.agent != name]
            if not found:
                return Named(run.name, None, None, run)
        found = found or called(name, listed)
        found = [a for a in found if not a.key.startswith(REMOTE)] or found
        found = [a for a in found if self._running(a.key)] or found
        if len(found) > 1:
            raise _Ambiguous(name, found)
        if not found and len(name) >= SHORTEST_ID and (run := self._runs.in_conversation(name)):
            return Named(run.name, None, None, run)
        if not found and self._tasks.has(name):
            return Named(name, None, None, None, is_task=True)
        if not found:
            raise Refusal(404, "not_found", _unknown(name, listed))
        agent, record = found[0], self._roster.records.get(found[0].key)
        run = self._runs.of(record) if record else None
        is_task = agent.key == agent_key(agent.name)
        return Named(agent.name, agent, self._running(agent.key), run, is_task)

    async def find_anywhere(self, name: str) -> Named:
        """As `find`, but also finds a conversation that petbridge never saw, by its whole id."""
        try:
            return self.find(name)
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            runs = self._runs.since(0)
            if (run := await trio.to_thread.run_sync(strangers.find, name, runs)) is None:
                raise
        return Named(run.name, None, None, run)

    def running(self, name: str) -> AgentRecord:
        """Returns the record of an agent that runs on this machine. Raises Refusal."""
        named = self.find(name)
        if named.record and not named.record.origin.machine:
            return named.record
        if named.run:
            raise _has_ended(named.name)
        if named.is_task:
            raise refused(f"{named.name} is a task. `petbridge task cancel {named.name}` ends it.")
        raise refused(f"{named.name} is not an agent that runs here, so it cannot be reached.")

    def listed(self, name: str) -> list[Agent]:
        """Returns the one or more listed agents that the name means. Raises Refusal."""
        try:
            named = self.find(name)
        except _Ambiguous as several:
            return several.agents
        if named.agent:
            return [named.agent]
        raise refused(f"{name} is a task that has ended.") if named.is_task else _has_ended(name)

    def listed_or_plain(self, name: str) -> Agent:
        """For a notification: returns the listed agent, or a placeholder if it has ended."""
        with suppress(Refusal):
            return self.listed(name)[0]
        return unlisted(name)

    def name_of(self, turn: Turn) -> str:
        """Returns the current name of the turn's agent."""
        return self._name(turn.agent) or turn.name

    def name_of_agent(self, id: str) -> str:
        return self._name(id) or "an agent that has gone"

    def _name(self, id: str) -> str:
        known = self._roster.running(id) or self._runs.of_agent(id)
        return known.name if known else ""

    def _ended(self, name: str) -> Run | None:
        runs = self._runs
        return runs.latest(name) or runs.latest(name.lower()) or runs.of_agent(name)

    def _running(self, key: str) -> AgentRecord | None:
        record = self._roster.records.get(key)
        return record if record and not record.case.exit else None


def require_at_rest(named: Named, roster: Roster, table: TurnTable, what: str) -> None:
    """Raises a Refusal that begins with `what` if the agent is in a turn."""
    record = roster.running(named.id)
    if (record and record.case.state in BUSY) or table.open(named.id, Stage.TAKEN, Stage.RUNNING):
        raise refused(
            f"{what}: it is in the middle of a turn. "
            f"Wait with `petbridge wait {named.name}`, or interrupt it."
        )


def _has_ended(name: str) -> Refusal:
    return refused(f"{name} has ended. `petbridge resume {name}` brings it back.", "ended")


def _unknown(name: str, listed: list[Agent]) -> str:
    known = ", ".join(dict.fromkeys(agent.name for agent in listed[:_MOST_NAMES]))
    hint = f"There are: {known}." if known else "Start one with `petbridge start claude`."
    return f"No agent is called {shorten(name, 60)!r}. {hint}"
