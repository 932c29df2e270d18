"""Unread items for a person, and which changes make or withdraw one."""

from collections.abc import Collection
from sys import intern
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from petbridge.core.agents import Agent, State
from petbridge.core.events import Event, task_of
from petbridge.core.keys import key_of_posted

# Codex asks before its automatic reviewer has had its say, so a wait may end by itself.
WAIT_GRACE = 1.0

_TITLES = {
    "error": ("Needs review", 3),
    "needs-attention": ("Waiting for you", 2),
    "completed": ("Task completed", 1),
    "near-complete": ("Almost done", 1),
}
_OTHER_TITLE = ("Agent update", 1)


class Notification(Struct, frozen=True, kw_only=True, rename="camel", gc=False):
    id: str
    event_id: str
    time: str
    kind: Literal["notification"] = "notification"
    source: str
    task: str
    status: str
    priority: int
    title: str
    message: str
    workspace: str = ""
    session_id: str = ""
    progress: int | float | None = None
    read: bool = False
    read_at: str | UnsetType = UNSET
    host: str = ""
    # The key of the agent whose next move withdraws it. Empty if only a person can clear it.
    agent: str = ""
    # The id of the request that it tells of, whose closing withdraws it.
    request: str | UnsetType = UNSET
    # Another hub made it. If it came by the broker, that hub alone sends it to sinks.
    remote: bool = False
    # The linked host that it came from, if any.
    link: str | UnsetType = UNSET
    # It stands for one that was marked read by mistake, so no sink tells of it again.
    restored: bool | UnsetType = UNSET


Reason = Literal["acknowledged", "withdrawn", "overflow"]


class Cleared(Struct, frozen=True):
    """A notification that is no longer unread."""

    notification: Notification
    reason: Reason


def notification_for(event: Event, id: str, host: str, agent: str = "") -> Notification:
    title, priority = _TITLES.get(event.status, _OTHER_TITLE)
    return Notification(
        id=id,
        event_id=event.id,
        time=event.time,
        # Interned to save memory: thousands may be unread, with the same few values.
        source=intern(event.source),
        task=intern(task_of(event)),
        status=intern(event.status),
        priority=priority,
        title=title,
        message=event.message,
        workspace=intern(event.workspace),
        session_id=event.session_id,
        progress=event.progress,
        host=host,
        agent=agent,
    )


def agent_of(notification: Notification) -> str:
    """The key of the agent that it tells of, also if a posted event made it."""
    which = notification.session_id or notification.task
    return notification.agent or key_of_posted(notification.source, which)


def deferral_key(notification: Notification) -> str:
    """Its key while it is held back for WAIT_GRACE: its request, or else its agent."""
    return notification.request or notification.agent


def notifies(event: Event, statuses: Collection[str]) -> bool:
    return event.status in statuses if event.notify is UNSET else event.notify


def throttle_key(event: Event) -> int:
    same = (event.source, task_of(event), event.session_id, event.workspace)
    return hash((*same, event.status, event.message))


def moved(old: Agent | None, new: Agent) -> bool:
    """Whether `new` is a new state, turn or request, and not a repeat of the last."""
    return old is None or (old.state, old.moment) != (new.state, new.moment)


def outdates(state: State | None, notification: Notification) -> bool:
    """Whether an agent's move to `state`, or its exit, withdraws one of its notifications.

    Nobody has seen a result just because the agent left or came to rest.
    """
    return state not in (None, State.IDLE) or notification.status == "needs-attention"
