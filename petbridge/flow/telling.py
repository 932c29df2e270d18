"""Notifying a person of something only once, even across restarts of the hub."""

import hashlib

from msgspec.structs import replace

from petbridge.core.agents import Agent, State
from petbridge.core.ids import new_id
from petbridge.core.notifications import notification_for
from petbridge.core.statuses import event_about
from petbridge.flow.context import Context


def event_id(type: str, *occasion: object) -> str:
    return f"{type}-{hashlib.sha256(repr(occasion).encode()).hexdigest()[:24]}"


def unlisted(name: str) -> Agent:
    """A placeholder for an agent that has left the listings, to name in a notification."""
    return Agent(key="", name=name, source="petbridge", state=State.IDLE)


def tell_once(
    context: Context,
    agent: Agent,
    type: str,
    words: str,
    *occasion: object,
    status: str = "needs-attention",
    until_done: bool = False,
) -> None:
    """Records the event and notifies, unless that was done before. Raises StorageError.

    `occasion` holds the values that distinguish this event from others of its type.
    """
    id = event_id(type, *occasion)
    if context.board.history.event(id):
        return
    with context.intake.change() as change:
        event = replace(event_about(agent, type, status, change.now), id=id, message=words)
        change.record(event)
        if status in context.settings.notifications.statuses or status == "needs-attention":
            host = context.settings.bridge.name
            raised = notification_for(event, new_id(change.now), host, agent.key)
            change.notify(replace(raised, until_done=True) if until_done else raised)
