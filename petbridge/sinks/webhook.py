"""`kind = "webhook"`: each event or notification as the body of a POST."""

from collections.abc import Sequence

import msgspec

from petbridge.core.events import Event
from petbridge.core.notifications import Notification
from petbridge.core.updates import Item
from petbridge.flow.context import Context
from petbridge.settings.sinks import Webhook
from petbridge.sinks.http import Server
from petbridge.sinks.kind import Kind
from petbridge.sinks.letters import Letter, Worth, subject_of, worth_of


class WebhookKind(Kind):
    def __init__(self, sink: Webhook, context: Context) -> None:
        self._send = sink.send
        self._server = Server(sink)

    def letter(self, item: Item) -> Letter | None:
        if isinstance(item, Event) and self._send != "notifications":
            worth, about = worth_of(item), None
        elif isinstance(item, Notification) and self._send != "events":
            worth, about = Worth.NOTIFICATION, item.id
        else:
            return None
        return Letter(item.id, subject_of(item), worth, about, msgspec.json.encode(item))

    async def send(self, letters: Sequence[Letter]) -> None:
        (letter,) = letters
        await self._server.call("POST", self._server.url.path, letter.body, letter.key)


KIND = WebhookKind
