"""The route behind `jump`."""

import trio

from petbridge.agents.directory import Directory
from petbridge.core.access import Scope
from petbridge.flow.context import Context
from petbridge.sessions.panes import Pane, panes_of
from petbridge.web.routes import Ok, Routes


class Place(Ok):
    name: str
    session: str | None
    # The tmux panes that may be showing the agent.
    panes: list[Pane]


def routes(context: Context, directory: Directory) -> Routes:
    routes = Routes()

    @routes.get("/agents/<name>/place", Scope.OPERATOR)
    async def place(name: str) -> Place:
        """Where a person finds an agent: its session, and its terminals in tmux."""
        named = directory.find(name)
        panes = []
        if named.record and not named.record.origin.machine:
            panes = await trio.to_thread.run_sync(panes_of, context.home, named.record)
        return Place(named.name, named.agent.session if named.agent else None, panes)

    return routes
