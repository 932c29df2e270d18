"""`kind = "xiaozhi"`: each task's state, for a XiaoZhi Assistant Hub."""

from collections.abc import Sequence

import msgspec

from petbridge.core.agents import State
from petbridge.core.events import Event
from petbridge.core.notifications import Cleared, Notification
from petbridge.core.statuses import STATE_OF_STATUS
from petbridge.core.updates import Item
from petbridge.flow.context import Context
from petbridge.settings.sinks import Xiaozhi
from petbridge.sinks.entries import Importance, OutboxItem, as_notification, worth_of
from petbridge.sinks.http import Server
from petbridge.sinks.kind import Kind

_STATUSES = {
    State.WORKING: "running",
    State.DONE: "done",
    State.WAITING: "waiting_user",
    State.ERROR: "error",
    State.IDLE: "clear",
}
_NEED_NOBODY = ("running", "clear")
_PRIORITIES = {2: "high", 3: "urgent"}
_FAMILIES = ("claude", "codex", "openclaw")


class XiaozhiKind(Kind):
    latest_only = True

    def __init__(self, sink: Xiaozhi, context: Context) -> None:
        self._prefix = sink.prefix.strip().lower()
        self._server = Server(sink)
        self._path = f"{self._server.url.path.rstrip('/')}/assistant/notifications"

    def entry(self, item: Item) -> OutboxItem | None:
        # Only a person's clearing is sent. An agent's own move is sent as its event.
        if isinstance(item, Cleared) and item.reason == "acknowledged":
            read = msgspec.structs.replace(item.notification, message="Notification acknowledged")
            return self._entry(f"{read.id}:clear", Importance.WITHDRAWAL, read, "clear", False)
        if not isinstance(item, Event) or not (state := STATE_OF_STATUS.get(item.status.lower())):
            return None
        status = _STATUSES[state]
        needs_user = item.notify is True or status not in _NEED_NOBODY
        if needs_user and item.notify is False:
            return None
        return self._entry(item.id, worth_of(item), as_notification(item), status, needs_user)

    async def send(self, entries: Sequence[OutboxItem]) -> None:
        (entry,) = entries
        await self._server.call("POST", self._path, entry.body, entry.key)

    def _entry(
        self, key: str, worth: Importance, about: Notification, status: str, needs_user: bool
    ) -> OutboxItem:
        family = next((name for name in _FAMILIES if name in about.source.lower()), None)
        source = f"{self._prefix}-{family}" if self._prefix and family else about.source
        body = {
            "source": source,
            "task": about.task,
            "status": status,
            "message": about.message,
            "priority": _PRIORITIES.get(about.priority, "normal"),
            "needs_user": needs_user,
        }
        return OutboxItem(key, f"{source}\n{about.task}", worth, None, msgspec.json.encode(body))


KIND = XiaozhiKind
