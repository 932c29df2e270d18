"""Unread items for a person, and which changes make or withdraw one."""

from collections.abc import Collection
from sys import intern
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from petbridge.core.agents import Agent, State
from petbridge.core.events import Event, task_of
from petbridge.core.keys import key_of_posted

# Codex asks before its automatic reviewer has decided, so a wait may end without a person.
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
    # The key of the agent whose next state change withdraws this. If empty, a person must.
    agent: str = ""
    # The id of the request that this is about. Closing the request withdraws the notification.
    request: str | UnsetType = UNSET
    # Another hub raised it. If it came through the broker, only that hub sends it to sinks.
    remote: bool = False
    # The linked host that it came from, if any.
    link: str | UnsetType = UNSET
    # It replaces a notification that was marked read by mistake, so sinks do not send it again.
    restored: bool | UnsetType = UNSET
    # It stays until a turn of its agent succeeds, as its cause (a usage limit, say) does.
    until_done: bool | UnsetType = UNSET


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
    """Returns the key of the agent that a notification is about, even one from a posted event."""
    which = notification.session_id or notification.task
    return notification.agent or key_of_posted(notification.source, which)


def deferral_key(notification: Notification) -> str:
    """Returns its key while deferred for WAIT_GRACE: the request's id, or else the agent's key."""
    return notification.request or notification.agent


def notifies(event: Event, statuses: Collection[str]) -> bool:
    return event.status in statuses if event.notify is UNSET else event.notify


def throttle_key(event: Event) -> int:
    same = (event.source, task_of(event), event.session_id, event.workspace)
    return hash((*same, event.status, event.message))


def has_moved(old: Agent | None, new: Agent) -> bool:
    """Whether `new` is a new state, turn or request, and not a repeat of the last."""
    return old is None or (old.state, old.moment) != (new.state, new.moment)


def outdates(state: State | None, notification: Notification) -> bool:
    """Whether an agent's move to `state` (None for an exit) withdraws one of its notifications.

    Exiting or going idle does not withdraw a result, because the person has still not seen it.
    """
    if notification.until_done:
        return state is State.DONE
    return state not in (None, State.IDLE) or notification.status == "needs-attention"
