"""The tables that the hub itself reads."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from petbridge.settings.fields import Count, Port, Secret, Span, Table, check_url
from petbridge.settings.host_name import HOST_NAME, default_name
from petbridge.settings.mail import MAX_PER_HOUR


class Bridge(Table, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Port = 17366
    token: Secret = Secret()
    allowed_origins: tuple[str, ...] = ()
    public_url: str = ""
    name: str = field(default_factory=default_name)
    # None means events.jsonl in the state folder.
    log: Path | None = None
    store_raw: bool = False
    history: Span = Span(7 * 86400)
    max_history: Count = 100_000
    max_events: Count = 200
    max_notifications: Count = 100
    max_body_bytes: Count = 65536
    max_message_chars: Count = 500
    sink_timeout: Span = Span(1.2)
    max_outbox: Count = 100_000

    def __post_init__(self) -> None:
        if not HOST_NAME.fullmatch(self.name):
            raise ValueError('name must be 1 to 64 letters, digits, "-" or "_"')
        if self.public_url:
            check_url("public_url", self.public_url)


class Notifications(Table, frozen=True, kw_only=True):
    statuses: tuple[str, ...] = ("needs-attention", "completed", "near-complete", "error")
    throttle: Span = Span(15)
    max_unread: Count = 10_000


class Ding(Table, frozen=True, kw_only=True):
    # The mail root. None means smalltalk's default folder.
    root: Path | None = None
    max_per_hour: Count = MAX_PER_HOUR


class Session(Table, frozen=True, kw_only=True):
    name: str
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    cwd: Path | None = None
    agent: str | None = None
    profile: str | None = None
    channel: Literal["auto", "keys"] = "auto"
    restart: bool = False
    resume: bool = False


class Approvals(Table, frozen=True, kw_only=True):
    hold: Span = Span(60)
    # The connectors or agents whose permission requests are approvals. None means all.
    agents: tuple[str, ...] | None = None
