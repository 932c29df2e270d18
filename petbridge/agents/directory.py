"""The one place where a NAME becomes an agent or a task, running or ended."""

from typing import NamedTuple

import trio

from ding.text import shorten
from petbridge.agents import strangers
from petbridge.agents.run import Run
from petbridge.agents.runs import Runs
from petbridge.core.access import Refusal, refused
from petbridge.core.agents import Agent, State
from petbridge.core.keys import LINKED, REMOTE
from petbridge.core.turns import Turn
from petbridge.flow.board import Board
from petbridge.tasks.store import Store
from petbridge.tasks.wording import agent_key
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

_SHORTEST_ID = 4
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


class Directory:
    def __init__(self, board: Board, roster: Roster, runs: Runs, tasks: Store) -> None:
        self._board, self._roster, self._runs, self._tasks = board, roster, runs, tasks

    def find(self, name: str) -> Named:
        """Find by name, `name@host`, id, key, or a prefix of a conversation's id.

        Raises Refusal.
        """
        # Linked hosts' agents are found by forwarding, once no agent of this host has the name.
        listed = [a for a in self._board.ranked_agents() if not a.key.startswith(LINKED)]
        found = [a for a in listed if name in (a.name, f"{a.name}@{a.host}", a.key, a.id or None)]
        if not found and (run := self._ended(name)):
            # An id never leads to another agent that has taken the name.
            found = [a for a in listed if a.name == run.name and run.agent != name]
            if not found:
                return Named(run.name, None, None, run)
        found = found or [a for a in listed if _is_loosely_called(a, name)]
        found = [a for a in found if not a.key.startswith(REMOTE)] or found
        found = [a for a in found if self._running(a.key)] or found
        if len(found) > 1:
            keys = ", ".join(agent.key for agent in found)
            message = f"Several agents are called {name!r}. Use a key instead: {keys}."
            raise Refusal(409, "ambiguous", message)
        if not found and len(name) >= _SHORTEST_ID and (run := self._runs.in_conversation(name)):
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
            message = f"{named.name} has ended. `petbridge resume {named.name}` brings it back."
            raise refused(message, "ended")
        if named.is_task:
            raise refused(f"{named.name} is a task. `petbridge task cancel {named.name}` ends it.")
        raise refused(f"{named.name} is not an agent that runs here, so it cannot be reached.")

    def listed_or_plain(self, name: str) -> Agent:
        """For a notification: returns the listed agent, or a placeholder if it has ended."""
        listed = (agent for agent in self._board.agents.values() if agent.name == name)
        return next(listed, Agent(key="", name=name, source="petbridge", state=State.IDLE))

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


def _is_loosely_called(agent: Agent, name: str) -> bool:
    by_id = len(name) >= _SHORTEST_ID and agent.session_id.startswith(name)
    return by_id or agent.name.lower() == name.lower()


def _unknown(name: str, listed: list[Agent]) -> str:
    known = ", ".join(dict.fromkeys(agent.name for agent in listed[:_MOST_NAMES]))
    hint = f"There are: {known}." if known else "Start one with `petbridge start claude`."
    return f"No agent is called {shorten(name, 60)!r}. {hint}"
