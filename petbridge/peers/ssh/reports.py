"""The messages that a far hub sends, and how the near hub reads them as untrusted input."""

import re
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from ding.text import visible
from petbridge.core.access import Refusal
from petbridge.core.requests import Content, Request
from petbridge.core.times import epoch, iso
from petbridge.core.untrusted import BadInput, checked, decode_json
from petbridge.peers.ssh.connection import FarReply

T = TypeVar("T")

HEARTBEAT = 5.0
# Limits per host. Past these, the far side leaves out the oldest and the near side drops the rest.
MAX_LISTED = 1000  # agents, and unread notifications
MAX_REQUESTS = 50
MAX_EVENTS = 200
# A request with more content than this is listed, but must be answered on its own host.
MAX_CONTENT_BYTES = 256 * 1024
MAX_FIELD = 1024
_MAX_NUMBER = 2**53
# A far clock may run this far ahead before its times are replaced by ours.
_SKEW = 60.0

Short = Annotated[str, Meta(max_length=200, pattern=r"\A[ -~]*\Z")]
Key = Annotated[str, Meta(min_length=1, max_length=MAX_FIELD)]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Fields left unescaped: a command may pipe them on as they are, and escapes them for a terminal.
_VERBATIM = ("patch", "reply")


class Hello(Struct, frozen=True, kw_only=True, rename="camel"):
    ok: bool = True
    # Tells hubs apart, whatever they are called.
    id: Short
    version: Short
    # The hub's name on its MQTT broker, if it uses one.
    fleet_name: Short = ""
    # A digest of each address that its own sinks send to.
    sinks: Annotated[list[Short], Meta(max_length=500)] = []


class Asked(Struct, frozen=True):
    request: Request
    content: Content


class Report(Struct, Generic[T], kw_only=True, omit_defaults=True):
    """The changes since the last report. An empty report is a heartbeat. None marks a removed item.

    The near side decodes each item separately, so an item from a newer release spoils no other.
    """

    # True for a full snapshot: any item that it does not list is gone.
    whole: bool = False
    # The sequence number up to which the far hub's history has been reported.
    seq: Annotated[int, Meta(ge=0, le=_MAX_NUMBER)] = 0
    events: Annotated[list[T], Meta(max_length=MAX_EVENTS)] = []
    agents: Annotated[dict[Key, T], Meta(max_length=2 * MAX_LISTED)] = {}
    unread: Annotated[dict[Key, T], Meta(max_length=2 * MAX_LISTED)] = {}
    requests: Annotated[dict[Key, T], Meta(max_length=2 * MAX_REQUESTS)] = {}

    def count(self) -> int:
        return len(self.events) + len(self.agents) + len(self.unread) + len(self.requests)


class Done(Struct):
    """A reply of which only the status matters."""


class _FarPrompt(Struct):
    stage: Short = ""


class Accepted(Struct):
    """The reply to a prompt. If the far hub had its id already, it tells of that earlier prompt."""

    prompt: _FarPrompt = field(default_factory=_FarPrompt)


class _Failure(Struct):
    error: Short = "refused"
    message: str = ""


def decoded(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Decode JSON straight into `kind`, skipping any other fields. Raises BadInput."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError):
        raise BadInput("It is not in the form that was expected.") from None


def read_item(data: msgspec.Raw, kind: type[T]) -> T:
    """Decode an agent, event or notification, capping its text and numbers. Raises BadInput."""
    if len(data) > MAX_CONTENT_BYTES:
        raise BadInput("It is too large.")
    return checked(_cut(decode_json(bytes(data))), kind)


def read_reply(reply: FarReply, kind: type[T], host: str) -> T:
    """Decode a reply. Raises Refusal if the far hub refused, or if the reply is unreadable."""
    try:
        if reply.status < 300:
            return decoded(reply.body, kind)
        failure = decoded(reply.body, _Failure)
    except BadInput:
        message = f"{host} gave a reply that this petbridge cannot read. Upgrade the older one."
        raise Refusal(502, "bad_reply", message) from None
    # Do not pass on a 401 or 403: the dashboard would conclude that its own token was revoked.
    status = reply.status if reply.status >= 404 or reply.status == 400 else 409
    said = visible(failure.message[: 4 * MAX_FIELD], keep="\n")
    raise Refusal(status, failure.error, f"On {host}: {said}")


def read_time(text: str, now: float) -> str:
    """Normalize a far time so that it sorts as text. An invalid or future time becomes `now`."""
    try:
        seconds = epoch(text)
    except (ValueError, OverflowError, OSError):
        seconds = now
    return iso(round(seconds, 3) if 0 < seconds < now + _SKEW else now)


def harmless(value: Any) -> Any:
    """Returns plain data with terminal control characters escaped, except in _VERBATIM fields."""
    if isinstance(value, str):
        return _CONTROL.sub(lambda match: visible(match[0]), value)
    if isinstance(value, list | tuple):
        return [harmless(item) for item in value]
    if isinstance(value, dict):
        return {k: v if k in _VERBATIM else harmless(v) for k, v in value.items()}
    return value


def _cut(value: Any) -> Any:
    if isinstance(value, str):
        return value[:MAX_FIELD]
    if isinstance(value, dict):
        return {key: _cut(inner) for key, inner in value.items()}
    if isinstance(value, int | float) and abs(value) > _MAX_NUMBER:
        return 0
    return value
