"""The base of the sinks that alert a person: an alert's wording, and merging a burst into one."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import msgspec
import trio

from ding.text import shorten, visible
from petbridge.core.keys import project_of
from petbridge.core.notifications import Notification
from petbridge.core.updates import Item
from petbridge.sinks.entries import Importance, OutboxItem, subject_of
from petbridge.sinks.kind import Kind

# This many alerts may be sent back to back. Any more are merged.
BURST = 8
LISTED = 10

read_notification = msgspec.json.Decoder(Notification).decode


class Alert(NamedTuple):
    title: str
    text: str
    priority: int


def alert_for(notifications: Sequence[Notification]) -> Alert:
    """Merge notifications into one alert, most urgent first, with control characters escaped."""
    ranked = sorted(notifications, key=lambda notification: -notification.priority)
    first = ranked[0]
    if len(ranked) == 1:
        return Alert(_headline(first), visible(first.message, keep="\n"), first.priority)
    lines = [f"{_headline(n)} - {visible(shorten(n.message, 80))}" for n in ranked[:LISTED]]
    if len(ranked) > LISTED:
        lines.append(f"and {len(ranked) - LISTED} more")
    return Alert(f"{len(ranked)} notifications", "\n".join(lines), first.priority)


def _headline(notification: Notification) -> str:
    # A vendor's id for a conversation tells a person nothing.
    named = notification.task not in (notification.session_id, "agent-task")
    name = notification.task if named else project_of(notification.workspace)
    who = f"{name} ({notification.source})" if name else notification.source
    return f"{notification.title}: {visible(shorten(who, 60))}"


def cut(text: str, size: int) -> str:
    """Returns at most `size` bytes of `text`, plus a note of how much was cut."""
    kept = text.encode()[:size].decode(errors="ignore")
    return text if kept == text else f"{kept}\n[cut: {len(text) - len(kept)} more characters]"


class Alerts(Kind):
    for_people = True
    look_ahead = 1000
    timeout = 10.0
    # Seconds between alerts, once a burst has been used up.
    spacing: ClassVar[float]

    # When a full burst is allowed again, on Trio's clock.
    _burst_restored = float("-inf")

    def entry(self, item: Item) -> OutboxItem | None:
        if not isinstance(item, Notification):
            return None
        body = msgspec.json.encode(item)
        return OutboxItem(item.id, subject_of(item), Importance.NOTIFICATION, item.id, body)

    def choose(self, due: list[OutboxItem]) -> list[OutboxItem]:
        allowed = BURST - max(0, self._burst_restored - trio.current_time()) / self.spacing
        return [] if allowed < 1 else due if len(due) > allowed else due[:1]

    async def send(self, entries: Sequence[OutboxItem]) -> str | None:
        handle = await self.show([read_notification(entry.body) for entry in entries])
        now = trio.current_time()
        self._burst_restored = min(
            max(self._burst_restored, now) + self.spacing, now + BURST * self.spacing
        )
        return handle

    async def show(self, notifications: Sequence[Notification]) -> str | None:
        """Show the notifications as one alert. Returns and raises as `send` does."""
        raise NotImplementedError
