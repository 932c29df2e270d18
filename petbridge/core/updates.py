"""What one commit changed."""

from msgspec import Struct

from petbridge.core.agents import Agent
from petbridge.core.events import Event
from petbridge.core.notifications import Cleared, Notification
from petbridge.core.requests import Request

Item = Event | Notification | Cleared


class Update(Struct):
    # In order, each with its sequence number, which the stream uses as its id.
    feed: list[tuple[int, Item]] = []
    # By key; None for one that left.
    agents: dict[str, Agent | None] = {}
    # By id; None for one that closed.
    requests: dict[str, Request | None] = {}
    # The same for the requests that are approvals. The board works these out as it publishes.
    approvals: dict[str, Request | None] = {}
