"""Which agents a NAME means."""

from collections.abc import Sequence

from petbridge.core.agents import Agent

# The least of a conversation's id that stands for the whole.
SHORTEST_ID = 4


def exactly_called(name: str, agents: Sequence[Agent]) -> list[Agent]:
    return [a for a in agents if name in (a.name, f"{a.name}@{a.host}", a.key, a.id or None)]


def called(name: str, agents: Sequence[Agent]) -> list[Agent]:
    """The exact matches, or else those by a name in another case or a conversation's id."""
    return exactly_called(name, agents) or [
        agent
        for agent in agents
        if agent.name.lower() == name.lower()
        or (len(name) >= SHORTEST_ID and agent.session_id.startswith(name))
    ]
