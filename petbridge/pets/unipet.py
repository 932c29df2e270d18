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

# States in UniPet's order of priority. The first name is UniPet's own, and the rest are aliases.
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


class NormalisedPost(Struct, frozen=True):
    """A normalised post. As in UniPet, an unknown state is idle and an invalid ttl is None."""

    source: str
    state: State
    message: str
    action: Action
    ttl: int | None


class PostedStatus(Struct, frozen=True, rename="camel"):
    source: str
    state: str
    message: str
    action: Literal["update"]
    ttl: int | None
    updated_at: float


class _Acting(Struct):
    action: Action


def understand(posted: Posted) -> NormalisedPost:
    state = _STATES.get((posted.state or "").strip().lower(), State.IDLE)
    source = re.sub(r"[^A-Za-z0-9._-]", "-", posted.source.strip()[:MAX_SOURCE]).strip("._-")
    action = (posted.action or "").strip().lower() or "update"
    return NormalisedPost(
        source=source or "remote",
        state=state,
        message=str(posted.message or "").strip()[:MAX_MESSAGE],
        action=checked({"action": action}, _Acting).action,
        ttl=_ttl(posted.ttl),
    )


def key_of(source: str) -> str:
    return key_of_posted(source, "unipet")


def agent_of(word: NormalisedPost, old: Agent | None, old_ttl: int | None, now: float) -> Agent:
    expires = iso(now + (word.ttl / 1000 if word.ttl else SILENCE))
    # UniPet's connectors post a ttl of a few seconds after each tool, and rely on UniPet to keep
    # showing the work. So while an agent works, a shorter ttl never brings its expiry forward.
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


def entry_of(agent: Agent, ttl: int | None) -> PostedStatus:
    state = _NAMES.get(agent.state, _NAMES[State.IDLE])[0]
    message = agent.message[:MAX_MESSAGE] or state
    return PostedStatus(
        agent.source, state, message, "update", ttl, epoch(agent.seen or agent.since)
    )


def most_active(entries: list[PostedStatus]) -> PostedStatus | None:
    # Times are whole milliseconds and can tie. Reversing picks the latest, which is listed last.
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
