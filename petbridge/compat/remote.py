"""Posting events to the hub that PET_BRIDGE_URL names."""

import http.client
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlsplit

from ding.errors import UserError
from ding.text import shorten, visible
from petbridge.client.calls import exchange
from petbridge.settings import variables

LOOPBACK = ("127.0.0.1", "::1", "localhost")
# Statuses that blame the event itself. Any other refusal, such as a wrong token, can be fixed.
HOPELESS = (400, 413, 422)
MAX_REPLY = 256 * 1024


class NotNow(Exception):
    """Sending failed, but may be retried. The exception's message says why it failed."""


class Rejected(UserError):
    """No hub will ever take this event."""


class Remote:
    """One connection, kept open between events. It uses no proxy and follows no redirect."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            secure = parts.scheme == "https"
            kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
            self._connection = kind(parts.hostname or " ", port, timeout=variables.send_timeout())
        except (ValueError, KeyError, http.client.InvalidURL):
            raise UserError(
                "PET_BRIDGE_URL (or --bridge-url) must be an address such as "
                "http://127.0.0.1:17366/events."
            ) from None
        on_loopback = parts.hostname in LOOPBACK
        self.address = f"{'localhost' if on_loopback else parts.hostname}:{port}"
        self._target = (parts.path.rstrip("/") or "/events") + (parts.query and f"?{parts.query}")
        self._headers = {"Content-Type": "application/json"}
        if token := variables.text("PET_BRIDGE_TOKEN"):
            self._headers["Authorization"] = f"Bearer {token}"
        self._allowed = bool(
            on_loopback
            or token
            or "token" in parse_qs(parts.query)
            or variables.text("PET_NOTIFY_ALLOW_REMOTE") == "1"
        )

    def post(self, event: Mapping[str, Any]) -> None:
        if not self._allowed:
            raise NotNow(f"{self.address} is another machine, and PET_BRIDGE_TOKEN is not set.")
        try:
            body = json.dumps(event).encode()
            response = exchange(self._connection, "POST", self._target, body, self._headers)
            reply = response.read(MAX_REPLY)
        except (OSError, http.client.HTTPException, ValueError) as error:
            # Only an OSError's strerror is safe to show: other error texts may quote the token.
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise NotNow(f"The hub at {self.address} did not answer ({cause}).") from None
        if not 200 <= response.status < 300:
            said = f"The hub at {self.address} said {response.status}. {_message(reply)}".strip()
            raise Rejected(said) if response.status in HOPELESS else NotNow(said)

    def close(self) -> None:
        self._connection.close()


def _message(reply: bytes) -> str:
    try:
        return visible(shorten(json.loads(reply)["message"], 300))
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""
