"""Routes for reading and acknowledging notifications."""

from itertools import islice
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from ding.text import shorten
from petbridge.core.access import Refusal, Scope
from petbridge.core.agents import State
from petbridge.core.keys import LINKED
from petbridge.core.notifications import Notification
from petbridge.core.statuses import latest_status
from petbridge.flow.context import Context
from petbridge.web.routes import Ok, Routes

FLEET_POLL_AGENTS = 8
# Room for the ids of 50,000 notifications.
MAX_IDS_BYTES = 2 << 20


class Listing(Struct):
    include_read: bool = False
    limit: Annotated[int, Meta(ge=0, le=2**53)] | None = None


class Notifications(Ok):
    unread_count: int
    notifications: list[Notification]


class OneNotification(Ok):
    notification: Notification | None


class Counted(Ok):
    count: int


class Ids(Struct):
    ids: list[str]


class Poll(Struct):
    ack: str = ""
    # How many agents to list. Devices have small buffers, so by default none unless in a fleet.
    agents: Annotated[int, Meta(ge=0, le=100)] | None = None


class Compact(Struct):
    id: str
    source: str
    task: str
    status: str
    priority: int
    title: str
    message: str
    project: str
    time: str


class CompactAgent(Struct):
    host: str
    name: str
    state: State


class Polled(Ok, rename=None):
    unread_count: int
    current_status: str
    notification: Compact | None
    agents: list[CompactAgent] | UnsetType = UNSET


def routes(context: Context) -> Routes:
    routes, board, intake, settings = Routes(), context.board, context.intake, context.settings

    @routes.get("/notifications", Scope.READ)
    async def list_notifications(query: Listing) -> Notifications:
        """Unread notifications, newest first."""
        limit = settings.bridge.max_notifications if query.limit is None else query.limit
        if query.include_read:
            found = board.history.last_notifications(min(limit, settings.notifications.max_unread))
        else:
            found = list(islice(reversed(board.unread.values()), limit))
        return Notifications(len(board.unread), found)

    @routes.get("/notifications/next", Scope.READ)
    async def next_notification() -> OneNotification:
        """The newest unread notification."""
        return OneNotification(board.newest_unread())

    @routes.post("/notifications/<id>/ack", Scope.READ)
    async def acknowledge(id: str) -> OneNotification:
        """Mark one notification read."""
        intake.acknowledge([id])
        if notification := board.history.notification(id):
            return OneNotification(notification)
        raise Refusal(404, "not_found", "No notification has that id.")

    @routes.post("/notifications/ack-all", Scope.READ)
    async def acknowledge_all() -> Counted:
        """Mark every notification read."""
        return Counted(len(intake.acknowledge(board.unread)))

    @routes.post("/notifications/ack", Scope.READ, max_body=MAX_IDS_BYTES)
    async def acknowledge_these(body: Ids) -> Counted:
        """Mark these read, and none that has arrived since the caller looked."""
        return Counted(len(intake.acknowledge(body.ids)))

    @routes.post("/notifications/restore", Scope.READ, max_body=MAX_IDS_BYTES)
    async def restore(body: Ids) -> Counted:
        """Undo marking these read. Those that still apply come back, with new ids."""
        with intake.change() as change:
            return Counted(sum(change.restore(id) is not None for id in body.ids))

    @routes.get("/esp32/poll", Scope.READ)
    async def poll(query: Poll) -> Polled:
        """A short summary for a small device, after acknowledging `ack` if it is given."""
        if query.ack:
            intake.acknowledge([query.ack])
        newest = board.newest_unread()
        status = latest_status(board.current, board.agents.values())
        reply = Polled(len(board.unread), status, _compact(newest) if newest else None)
        with_others = settings.fleet.broker or any(key.startswith(LINKED) for key in board.agents)
        usual = FLEET_POLL_AGENTS if with_others else 0
        if count := usual if query.agents is None else query.agents:
            listed = board.ranked_agents()[:count]
            reply.agents = [CompactAgent(a.host, shorten(a.name, 32), a.state) for a in listed]
        return reply

    return routes


def _compact(n: Notification) -> Compact:
    return Compact(
        n.id, n.source, n.task, n.status, n.priority, n.title, n.message, n.workspace, n.time
    )
