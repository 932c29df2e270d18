"""`kind = "webhook"`: each event or notification as the body of a POST."""

from collections.abc import Sequence

import msgspec

from petbridge.core.events import Event
from petbridge.core.notifications import Notification
from petbridge.core.updates import Item
from petbridge.flow.context import Context
from petbridge.settings.sinks import Webhook
from petbridge.sinks.entries import Importance, OutboxItem, subject_of, worth_of
from petbridge.sinks.http import Server
from petbridge.sinks.kind import Kind


class WebhookKind(Kind):
    def __init__(self, sink: Webhook, context: Context) -> None:
        self._send = sink.send
        self._server = Server(sink)

    def entry(self, item: Item) -> OutboxItem | None:
        if isinstance(item, Event) and self._send != "notifications":
            worth, about = worth_of(item), None
        elif isinstance(item, Notification) and self._send != "events":
            worth, about = Importance.NOTIFICATION, item.id
        else:
            return None
        return OutboxItem(item.id, subject_of(item), worth, about, msgspec.json.encode(item))

    async def send(self, entries: Sequence[OutboxItem]) -> None:
        (entry,) = entries
        await self._server.call("POST", self._server.url.path, entry.body, entry.key)


KIND = WebhookKind
