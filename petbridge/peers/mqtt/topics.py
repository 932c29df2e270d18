"""The topic layout, and what each topic holds. docs/fleet.md describes it.

Each topic is a complete, retained snapshot that only its own hub writes. So one message replaces
any that were missed, nothing needs deleting, and no hub relays another's data, which could loop.
"""

import zlib
from datetime import datetime
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct

from petbridge.core.agents import Agent
from petbridge.core.notifications import Notification
from petbridge.core.untrusted import BadInput, checked, decode_json
from petbridge.settings.host_name import HOST_NAME

T = TypeVar("T")

ROOT = "petbridge/v1"
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
# Unread notifications are spread over pages, so that one change does not resend them all.
PAGES = 16
HEARTBEAT = 20.0
# A hub not heard from for this long is lost, even if the broker never sent its will.
LOST_AFTER = 45.0

STATUS, AGENTS, ACKS = "status", "agents", "acks"
UNREAD = tuple(f"unread/{page}" for page in range(PAGES))
SUBSCRIPTIONS = [f"{ROOT}/+/{part}" for part in (STATUS, AGENTS, ACKS, "unread/+")]

Time = Annotated[float, Meta(ge=0, le=2**34)]


class Presence(Struct, frozen=True):
    online: bool
    # Tells two hubs apart that were given the same name.
    id: str = ""
    time: Time = 0


class Snapshot(Struct, Generic[T], frozen=True):
    items: list[T]
    # The publishing hub's sequence number, to tell a restarted broker's old copy from a new one.
    seq: int = 0
    time: Time = 0


def topic(host: str, part: str) -> str:
    return f"{ROOT}/{host}/{part}"


def split(name: str) -> tuple[str, str]:
    """Returns the host and the part that a topic names. Raises BadInput."""
    host, _, part = name.removeprefix(f"{ROOT}/").partition("/")
    if not HOST_NAME.fullmatch(host) or part not in (STATUS, AGENTS, ACKS, *UNREAD):
        raise BadInput("The topic is not in the layout.")
    return host, part


def page_of(notification_id: str) -> str:
    return UNREAD[zlib.crc32(notification_id.encode()) % PAGES]


def encode_snapshot(items: list[T], seq: int, now: float) -> bytes:
    """If the items are too many for one message, the earliest are left out."""
    while len(payload := msgspec.json.encode(Snapshot(items, seq, now))) > MAX_MESSAGE_BYTES:
        items = items[len(items) // 4 + 1 :]
    return payload


def read_status(payload: bytes) -> Presence:
    return _read(payload, Presence) if payload else Presence(online=False)


def read_agents(payload: bytes) -> Snapshot[Agent]:
    snapshot = _read(payload, Snapshot[Agent]) if payload else Snapshot[Agent]([])
    for agent in snapshot.items:
        for text in (agent.since, agent.seen or agent.since):
            _check_time(text)
    return snapshot


def read_unread(payload: bytes, page: str) -> Snapshot[Notification]:
    snapshot = _read(payload, Snapshot[Notification]) if payload else Snapshot[Notification]([])
    if any(page_of(notification.id) != page for notification in snapshot.items):
        raise BadInput("A notification is on the wrong page.")
    return snapshot


def read_acks(payload: bytes) -> Snapshot[str]:
    return _read(payload, Snapshot[str]) if payload else Snapshot[str]([])


def _read(payload: bytes, kind: type[T]) -> T:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BadInput(f"The message is over {MAX_MESSAGE_BYTES} bytes.")
    return checked(decode_json(payload), kind)


def _check_time(text: str) -> None:
    try:
        if datetime.fromisoformat(text).tzinfo is None:
            raise ValueError
    except ValueError:
        raise BadInput("A time is not ISO 8601 with a zone.") from None
