"""`kind = "webpush"`: the page's own notifications, by RFC 8030, 8291 and 8292."""

import base64
import hashlib
from collections.abc import Sequence
from urllib.parse import urlencode, urlsplit

import http_ece
import msgspec
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from ding.text import shorten, visible
from petbridge.core.notifications import Notification, agent_of
from petbridge.flow.context import Context
from petbridge.settings.fields import Secret
from petbridge.settings.sinks import Addressed, Webpush
from petbridge.sinks.alerts import Alerts, alert_for, cut
from petbridge.sinks.http import Server
from petbridge.sinks.kind import Failed, Refused
from petbridge.store.database import get_fact, set_fact
from petbridge.store.subscriptions import Subscription, Subscriptions

# A push holds 3,993 bytes, and JSON escaping can double the size of a text.
_TEXT_BYTES = 1500
_KEPT_SECONDS, _SIGNED_SECONDS = 86400, 12 * 3600
_EXPIRED = (404, 410)
# Apple refuses a sender with no contact address. This placeholder reveals nothing about the user.
_SENDER = "mailto:petbridge@example.com"


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _decoded(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def check_keys(subscription: Subscription) -> None:
    """Raises ValueError if the subscription's keys are malformed."""
    ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), _decoded(subscription.p256dh))
    if len(_decoded(subscription.auth)) != 16:
        raise ValueError("auth must be 16 bytes")


class WebpushKind(Alerts):
    """Never withdraws an alert: on an iPhone, a push that shows nothing ends the subscription."""

    spacing = 2.0
    if_unseen = "Turn notifications on in the page, and allow them in the phone's settings."

    def __init__(self, sink: Webpush, context: Context) -> None:
        self._sink, self._context = sink, context
        self._subscriptions = Subscriptions(context.db)
        # The key is stored, since a new one would invalidate every subscription.
        if not (secret := get_fact(context.db, "push_key", "")):
            secret = f"{ec.generate_private_key(ec.SECP256R1()).private_numbers().private_value:x}"
            with context.db.transaction():
                set_fact(context.db, "push_key", secret)
        self._key = ec.derive_private_key(int(secret, 16), ec.SECP256R1())
        point = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
        self.public_key = _encoded(self._key.public_key().public_bytes(*point))
        # The tag of the alert being sent, and the token ids of the browsers that already have it.
        self._tag, self._reached = "", set[str]()

    async def show(self, notifications: Sequence[Notification]) -> None:
        """Push to every browser, even if one fails. A retry skips those already reached."""
        tag = hashlib.sha256(notifications[0].id.encode()).hexdigest()[:24]
        if tag != self._tag:
            self._tag, self._reached = tag, set()
        push = msgspec.json.encode(self._push(notifications) | {"tag": tag})
        failure: Failed | None = None
        for token, subscription in self._subscriptions.current().items():
            try:
                if token not in self._reached:
                    await self._send(subscription, push, tag)
            except Refused as refusal:
                if refusal.status in _EXPIRED:
                    self._subscriptions.remove(token)
                else:
                    failure = failure or refusal
            except Failed as error:
                failure = error
            else:
                self._reached.add(token)
        if failure:
            raise failure

    def _push(self, notifications: Sequence[Notification]) -> dict[str, object]:
        alert, board, first = alert_for(notifications), self._context.board, notifications[0]
        title, text, place = alert.title, alert.text, {}
        if len(notifications) == 1:
            if agent := board.agents.get(agent_of(first)):
                title = f"{first.title}: {visible(agent.name)}"
                place = {"agent": agent.key}
            if first.request:
                place = {"request": first.request}
                detail = (
                    self._context.requests.content(first.request).detail
                    if self._sink.detail
                    else ""
                )
                text = "\n".join(filter(None, (text, visible(detail, keep="\n"))))
        about = {"title": shorten(title, 120), "body": cut(text, _TEXT_BYTES)}
        return about | {"place": urlencode(place)[:500], "unread": len(board.unread)}

    async def _send(self, to: Subscription, push: bytes, tag: str) -> None:
        keys = {"dh": _decoded(to.p256dh), "auth_secret": _decoded(to.auth)}
        body = http_ece.encrypt(push, private_key=ec.generate_private_key(ec.SECP256R1()), **keys)
        headers = {
            "Authorization": f"vapid t={self._token(to.endpoint)}, k={self.public_key}",
            "Content-Type": "application/octet-stream",
            "Content-Encoding": "aes128gcm",
            "TTL": str(_KEPT_SECONDS),
            "Urgency": "high",
            "Topic": tag,
        }
        server = Server(Addressed(url=Secret(to.endpoint)), headers)
        try:
            await server.call("POST", server.url.path, body)
        finally:
            await server.aclose()

    def _token(self, endpoint: str) -> str:
        url, expires = urlsplit(endpoint), int(self._context.intake.clock()) + _SIGNED_SECONDS
        claims = {"aud": f"{url.scheme}://{url.netloc}", "exp": expires, "sub": _SENDER}
        signed = ".".join(
            _encoded(msgspec.json.encode(part)) for part in ({"typ": "JWT", "alg": "ES256"}, claims)
        )
        numbers = utils.decode_dss_signature(
            self._key.sign(signed.encode(), ec.ECDSA(hashes.SHA256()))
        )
        return f"{signed}.{_encoded(b''.join(number.to_bytes(32) for number in numbers))}"


KIND = WebpushKind
