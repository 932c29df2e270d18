"""What waits in an outbox, and which items a sink wants. No I/O."""

from enum import IntEnum
from fnmatch import fnmatchcase

from msgspec import Struct

from petbridge.core.agents import State
from petbridge.core.events import Event, task_of
from petbridge.core.notifications import Notification, notification_for
from petbridge.core.statuses import STATE_OF_STATUS
from petbridge.settings.sinks import Common


class Importance(IntEnum):
    """How important an entry is. A full outbox drops the lowest first."""

    PROGRESS = 0
    EVENT = 1
    OUTCOME = 2
    NOTIFICATION = 3
    # Retracts something already sent, so delays and quiet hours do not apply.
    WITHDRAWAL = 4


class OutboxItem(Struct, frozen=True, gc=False):
    """One thing to deliver to one sink."""

    # The same on every try, so that the receiver can tell a repeat.
    key: str
    # The task that the entry is about. A later entry with the same subject supersedes it.
    subject: str
    worth: int
    # The entry is cancelled when the notification with this id is cleared.
    notification: str | None
    body: bytes
    # `due` and `seq` are the entry's position in the outbox, once it is stored.
    due: float = 0.0
    seq: int = 0


_WORTHS = {State.WORKING: Importance.PROGRESS} | dict.fromkeys(
    (State.DONE, State.WAITING, State.ERROR), Importance.OUTCOME
)


def worth_of(event: Event) -> Importance:
    if event.notify is True:
        return Importance.OUTCOME
    return _WORTHS.get(STATE_OF_STATUS.get(event.status.lower(), State.IDLE), Importance.EVENT)


def subject_of(item: Event | Notification) -> str:
    return f"{item.source}\n{task_of(item) if isinstance(item, Event) else item.task}"


def as_notification(item: Event | Notification) -> Notification:
    """Returns the item as a notification, which gives an event a title and a priority."""
    return notification_for(item, "", "") if isinstance(item, Event) else item


def wanted(sink: Common, item: Event | Notification) -> bool:
    return (
        not (isinstance(item, Notification) and item.restored)
        and _matches(item.source, sink.sources)
        and _matches(item.status, sink.statuses)
        and (sink.min_priority == 1 or as_notification(item).priority >= sink.min_priority)
    )


def lets_requests_through(sink: Common) -> bool:
    return _matches("needs-attention", sink.statuses) and sink.min_priority <= 2


def _matches(value: str, patterns: tuple[str, ...]) -> bool:
    return not patterns or any(fnmatchcase(value.lower(), p.strip().lower()) for p in patterns)
