"""The one place where a NAME becomes an agent, running or ended."""

from typing import NamedTuple

from ding.text import shorten
from petbridge.agents.runs import Run, Runs
from petbridge.core.access import Refusal
from petbridge.core.agents import Agent
from petbridge.core.keys import LINKED, REMOTE
from petbridge.flow.board import Board
from petbridge.witness.roster import Record, Roster

_SHORTEST_ID = 4
_MOST_NAMES = 20


def refused(message: str) -> Refusal:
    """The agent is known, and this cannot be done to it now."""
    return Refusal(409, "refused", message)


class Named(NamedTuple):
    name: str
    # As it is listed. None once it has left the listings.
    agent: Agent | None
    # Only of one that runs, and has witnesses on this hub.
    record: Record | None
    # Only of one that has a connector.
    run: Run | None


class Directory:
    def __init__(self, board: Board, roster: Roster, runs: Runs) -> None:
        self._board, self._roster, self._runs = board, roster, runs

    def find(self, name: str) -> Named:
        """By name, `name@host`, key, or the start of its conversation's id. Raises Refusal."""
        # Linked hosts' agents are found by forwarding, once no agent of this host has the name.
        listed = [a for a in self._board.ranked_agents() if not a.key.startswith(LINKED)]
        found = [a for a in listed if name in (a.name, f"{a.name}@{a.host}", a.key)]
        if not found and (run := self._runs.latest(name) or self._runs.latest(name.lower())):
            found = [a for a in listed if a.name == run.name]
            if not found:
                return Named(run.name, None, None, run)
        found = found or [a for a in listed if _is_loosely_called(a, name)]
        found = [a for a in found if not a.key.startswith(REMOTE)] or found
        found = [a for a in found if self._running(a.key)] or found
        if len(found) > 1:
            keys = ", ".join(agent.key for agent in found)
            message = f"Several agents are called {name!r}. Use a key instead: {keys}."
            raise Refusal(409, "ambiguous", message)
        if not found:
            raise Refusal(404, "not_found", _unknown(name, listed))
        agent, record = found[0], self._roster.records.get(found[0].key)
        run = self._runs.of(record) if record else None
        return Named(agent.name, agent, self._running(agent.key), run)

    def running(self, name: str) -> Record:
        """One that runs on this machine. Raises Refusal."""
        named = self.find(name)
        if named.record and not named.record.origin.machine:
            return named.record
        if named.run:
            raise refused(
                f"{named.name} has ended. `petbridge resume {named.name}` brings it back."
            )
        raise refused(f"{named.name} is not an agent that runs here, so it cannot be reached.")

    def _running(self, key: str) -> Record | None:
        record = self._roster.records.get(key)
        return record if record and not record.case.exit else None


def _is_loosely_called(agent: Agent, name: str) -> bool:
    by_id = len(name) >= _SHORTEST_ID and agent.session_id.startswith(name)
    return by_id or agent.name.lower() == name.lower()


def _unknown(name: str, listed: list[Agent]) -> str:
    known = ", ".join(dict.fromkeys(agent.name for agent in listed[:_MOST_NAMES]))
    hint = f"There are: {known}." if known else "Start one with `petbridge start claude`."
    return f"No agent is called {shorten(name, 60)!r}. {hint}"
