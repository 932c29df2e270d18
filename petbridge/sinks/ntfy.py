"""`kind = "ntfy"`: pushes to a phone, with buttons for a request that is still open."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from ding.text import shorten, visible
from petbridge.core.notifications import Notification
from petbridge.core.requests import Request, Verdict
from petbridge.flow.context import Context
from petbridge.settings.sinks import Ntfy
from petbridge.sinks import buttons
from petbridge.sinks.alerts import Alerts, alert_for, cut, read_notification
from petbridge.sinks.entries import OutboxItem, lets_requests_through
from petbridge.sinks.http import Server
from petbridge.sinks.kind import Refused

# ntfy takes 4096 bytes of message in 8192 of JSON, and escaping can double the text.
MAX_MESSAGE_BYTES = 3000
# Firebase carries a push's text and buttons twice in 4000 bytes, and Android shows the truncated
# text with no sign of the cut. Text of this size in JSON is sure to arrive whole.
MAX_BYTES_WITH_BUTTONS = 800
_PRIORITIES = {2: 4, 3: 5}
_LABELS: dict[Verdict, str] = {"allow": "Approve", "deny": "Deny"}


class NtfyKind(Alerts):
    # ntfy allows one HTTP request every 5 s, and each push may need a second one to clear it.
    spacing = 10.0

    def __init__(self, sink: Ntfy, context: Context) -> None:
        self._sink = sink
        self._context = context
        self._server = Server(sink)
        self._root = self._server.url.path.rstrip("/").removesuffix(sink.topic)
        self._hub_url = (context.settings.bridge.public_url or context.settings.phone.url).rstrip(
            "/"
        )
        notified = "needs-attention" in context.settings.notifications.statuses
        self._hears_requests = notified and lets_requests_through(sink)
        self.approver = sink.approvals and bool(self._hub_url) and self._hears_requests

    def choose(self, due: list[OutboxItem]) -> list[OutboxItem]:
        """Send an open approval first and in its own push, since its time is running out."""
        if self.approver and self._context.board.approvals:
            for entry in due:
                if self._request_of(read_notification(entry.body)):
                    return [entry]
        return super().choose(due)

    async def show(self, notifications: Sequence[Notification]) -> str:
        alert = alert_for(notifications)
        # A push with the same sequence id replaces the one before, so a retry is not shown twice.
        handle = hashlib.sha256(notifications[0].id.encode()).hexdigest()[:24]
        request = self._request_of(notifications[0]) if len(notifications) == 1 else None
        text = self._describe(request) if request else alert.text
        push: dict[str, object] = {
            "topic": self._sink.topic,
            "sequence_id": handle,
            "title": shorten(alert.title, 120),
            "message": cut(text, MAX_MESSAGE_BYTES),
            "priority": _PRIORITIES.get(alert.priority, 3),
        }
        if self._hub_url:
            about = notifications[0].request if len(notifications) == 1 else None
            push["click"] = f"{self._hub_url}/#request={about}" if about else self._hub_url
        if request and self.approver:
            push["message"] = shown = _fit_beside_buttons(text)
            # Offer Approve only if the whole request is shown. A tap opens it on the dashboard.
            is_whole = shown == text and bool(self._detail_of(request))
            verdicts = [verdict for verdict in _LABELS if is_whole or verdict == "deny"]
            push["actions"] = [self._button(request, verdict) for verdict in verdicts]
        await self._server.call("POST", self._root, msgspec.json.encode(push))
        return handle

    async def withdraw(self, handle: str) -> None:
        with suppress(Refused):  # Servers before 2.16 cannot clear a push.
            await self._server.call("PUT", f"{self._root}{self._sink.topic}/{handle}/clear")

    def warnings(self) -> list[str]:
        if not self._sink.approvals:
            return []
        if not self._hub_url:
            return ["has no buttons: run `petbridge phone`, or set [bridge] public_url."]
        if not self._hears_requests:
            return ["has no buttons: its filters or [notifications] statuses omit needs-attention."]
        return []

    def _request_of(self, notification: Notification) -> Request | None:
        if notification.status != "needs-attention":
            return None
        if notification.request:
            return self._context.board.approvals.get(notification.request)
        newest_first = reversed(self._context.board.approvals.values())
        return next((asked for asked in newest_first if asked.agent == notification.agent), None)

    def _describe(self, request: Request) -> str:
        """Reads the request's content at send time, so that it is never stored in the outbox."""
        asks = f"Asks to use {visible(request.tool) or 'a tool'}"
        detail = self._detail_of(request)
        return asks + ":\n" + visible(detail, keep="\n") if detail else asks

    def _detail_of(self, request: Request) -> str:
        return self._context.requests.content(request.id).detail if self._sink.detail else ""

    def _button(self, request: Request, verdict: Verdict) -> dict[str, object]:
        token = buttons.token_for(request.id, verdict)
        answer = {"id": request.id, "decision": verdict, "token": token}
        return {
            "action": "http",
            "label": _LABELS[verdict],
            "url": self._hub_url + buttons.ROUTE,
            "method": "POST",
            "body": msgspec.json.encode(answer).decode(),
            "clear": True,
        }


def _fit_beside_buttons(text: str) -> str:
    size = MAX_BYTES_WITH_BUTTONS
    while _size_in_json(shown := cut(text, size)) > MAX_BYTES_WITH_BUTTONS:
        size = size * 9 // 10
    return shown


def _size_in_json(text: str) -> int:
    """The size in the ntfy server's JSON, where Go escapes `<`, `>` and `&` as six bytes each."""
    return len(msgspec.json.encode(text)) + 5 * sum(map(text.count, "<>&"))


KIND = NtfyKind
