"""Routes that summarize all agents: what each is doing, and how many are in each state."""

from collections import Counter

from petbridge.core.access import Scope
from petbridge.core.agents import State
from petbridge.core.keys import full_name
from petbridge.flow.board import Board
from petbridge.web.activity import Activities, Activity
from petbridge.web.routes import Ok, Routes


class AllActivity(Ok):
    # By the agent's key.
    activity: dict[str, Activity]


class Counts(Ok):
    # A count for every state, the states that most need a person first.
    counts: dict[State, int]
    # The names of the waiting agents, in the order of `/agents`.
    waiting: list[str]
    unread: int


def routes(board: Board, activities: Activities) -> Routes:
    routes = Routes()

    @routes.get("/activity", Scope.OPERATOR, fast=True)
    async def activity() -> AllActivity:
        """Each agent's title, and its current or last action."""
        return AllActivity(await activities.read())

    @routes.get("/summary", Scope.READ, fast=True)
    async def summary() -> Counts:
        """How many agents are in each state, and which of them wait."""
        agents = board.ranked_agents()
        counts = Counter(agent.state for agent in agents)
        waiting = [full_name(a.key, a.name, a.host) for a in agents if a.state is State.WAITING]
        return Counts({state: counts[state] for state in State}, waiting, len(board.unread))

    return routes
