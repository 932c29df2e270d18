"""Routes for events and agents."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from petbridge import __version__
from petbridge.core.access import Scope
from petbridge.core.agents import Agent, State
from petbridge.core.events import Event, Posted
from petbridge.core.notifications import Notification
from petbridge.core.times import iso
from petbridge.core.untrusted import BadInput, decode_json
from petbridge.flow.context import Context
from petbridge.web.routes import Call, Ok, Routes

MAX_BATCH = 1000


class OneEvent(Ok):
    event: Event


class ManyEvents(Ok):
    events: list[Event]


class Summary(Ok):
    current: Event | None
    latest_notification: Notification | None
    unread_count: int


class Agents(Ok):
    agents: list[Agent]


class Hours(Struct):
    hours: Annotated[float, Meta(gt=0, le=168)] = 6
    # Also list when each agent left, with a state of null.
    gaps: bool = False


class Timeline(Ok):
    # By agent key, oldest first: when each state began.
    timeline: dict[str, list[tuple[str, State | None]]]


def routes(context: Context, post: Callable[[list[Any]], list[Event]]) -> Routes:
    routes, board = Routes(), context.board
    batch = Annotated[list[Posted], Meta(max_length=MAX_BATCH)]

    @routes.post("/events", Scope.EMIT, status=202, fast=True, takes=Posted | batch)
    async def post_events(call: Call) -> OneEvent | ManyEvents:
        """Store one event, or an array of them."""
        body = decode_json(call.body.strip() or b"{}")
        if not isinstance(body, list):
            return OneEvent(event=post([body])[0])
        if len(body) > MAX_BATCH:
            raise BadInput(f"An array may hold at most {MAX_BATCH} events.")
        return ManyEvents(events=post(body))

    @routes.get("/events", Scope.READ)
    async def list_events() -> ManyEvents:
        """The latest events, oldest first."""
        return ManyEvents(events=board.history.last_events(context.settings.bridge.max_events))

    @routes.get("/state", Scope.READ)
    async def summary() -> Summary:
        """The last event, the newest unread notification and their count."""
        return Summary(board.current, board.newest_unread(), len(board.unread))

    @routes.get("/agents", Scope.READ)
    async def list_agents() -> Agents:
        """Every agent, those who need a person first."""
        return Agents(agents=board.ranked_agents())

    @routes.get("/timeline", Scope.READ)
    async def timeline(query: Hours) -> Timeline:
        """Each listed agent's changes of state over the last hours."""
        changes = board.history.timeline(context.intake.clock() - query.hours * 3600)

        def entries(key: str) -> list[tuple[str, State | None]]:
            return [(iso(at), state) for at, state in changes.get(key, []) if state or query.gaps]

        return Timeline({key: entries(key) for key in board.agents})

    @routes.get("/health", Scope.READ)
    async def health() -> dict[str, Any]:
        """Counts, each service's state, and `problems`: what needs fixing, in sentences."""
        return {
            "ok": True,
            "status": "ok",
            "service": "petbridge",
            "version": __version__,
            "host": context.settings.bridge.name,
            "events": len(board.history.last_events(context.settings.bridge.max_events)),
            "notifications": len(board.unread),
            "agents": len(board.agents),
            "approvers": dict(context.requests.approvers),
        } | context.health.report()

    return routes
