"""UniPet's protocol 2, in both directions. No I/O."""

import contextlib
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from petbridge.core.agents import Agent, State
from petbridge.core.keys import key_of_posted
from petbridge.core.statuses import SILENCE
from petbridge.core.times import epoch, iso, parse_span
from petbridge.core.untrusted import checked

MAX_SOURCE = 64
MAX_MESSAGE = 180
MIN_TTL_MS = 1000
MAX_TTL_MS = 600_000

# By UniPet's rank. The first name is the state's own, and the others are aliases.
_NAMES = {
    State.ERROR: ("failed", "error"),
    State.WAITING: ("waiting", "pending", "busy"),
    State.DONE: ("review", "done", "success"),
    State.WORKING: ("running", "thinking", "planning"),
    State.IDLE: ("idle", "offline"),
}
_STATES = {name: state for state, names in _NAMES.items() for name in names}
_RANK = {names[0]: rank for rank, names in enumerate(_NAMES.values())}

Action = Literal["update", "remove", "clear"]


class Posted(Struct):
    source: Annotated[str, Meta(min_length=1)]
    state: str | None = None
    message: str | int | float | None = None
    action: str | None = None
    ttl: Any = None


class Word(Struct, frozen=True):
    """What a caller meant. As in UniPet, an unknown state is idle and an unreadable ttl is none."""

    source: str
    state: State
    message: str
    action: Action
    ttl: int | None


class Entry(Struct, frozen=True, rename="camel"):
    source: str
    state: str
    message: str
    action: Literal["update"]
    ttl: int | None
    updated_at: float


class _Acting(Struct):
    action: Action


def understand(posted: Posted) -> Word:
    state = _STATES.get((posted.state or "").strip().lower(), State.IDLE)
    source = re.sub(r"[^A-Za-z0-9._-]", "-", posted.source.strip()[:MAX_SOURCE]).strip("._-")
    action = (posted.action or "").strip().lower() or "update"
    return Word(
        source=source or "remote",
        state=state,
        message=str(posted.message or "").strip()[:MAX_MESSAGE],
        action=checked({"action": action}, _Acting).action,
        ttl=_ttl(posted.ttl),
    )


def key_of(source: str) -> str:
    return key_of_posted(source, "unipet")


def agent_of(word: Word, old: Agent | None, old_ttl: int | None, now: float) -> Agent:
    expires = iso(now + (word.ttl / 1000 if word.ttl else SILENCE))
    # The connectors follow each tool with a ttl of seconds, and count on UniPet to keep showing
    # the work that goes on. So while it does, a shorter ttl does not cut an earlier one short.
    if old and old_ttl and old.state is word.state is State.WORKING:
        expires = max(expires, old.expires or "")
    return Agent(
        key=key_of(word.source),
        name=word.source,
        source=word.source,
        state=word.state,
        message=word.message,
        seen=iso(now),
        expires=expires,
    )


def entry_of(agent: Agent, ttl: int | None) -> Entry:
    state = _NAMES.get(agent.state, _NAMES[State.IDLE])[0]
    message = agent.message[:MAX_MESSAGE] or state
    return Entry(agent.source, state, message, "update", ttl, epoch(agent.seen or agent.since))


def most_active(entries: list[Entry]) -> Entry | None:
    # Reversed, since the board lists the latest last and its times end at milliseconds.
    return min(reversed(entries), key=lambda e: (_RANK[e.state], -e.updated_at), default=None)


def _ttl(value: object) -> int | None:
    milliseconds = None
    if isinstance(value, int | float) and not isinstance(value, bool):
        milliseconds = value
    elif isinstance(value, str):
        with contextlib.suppress(ValueError):
            text = value.strip()
            milliseconds = 1000 * parse_span(f"{text}ms" if text[-1:].isdigit() else text)
    return None if milliseconds is None else round(min(max(milliseconds, MIN_TTL_MS), MAX_TTL_MS))
