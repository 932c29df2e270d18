"""An agent as every surface shows it."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

# How the keys of agents that have witnesses begin.
WITNESSED = ("session:", "hook:")

# The channels that are no vendor's own.
KEYS = "keys"
HOOK_REPLIES = "hooks"


class State(StrEnum):
    """In the order that a person is needed."""

    WAITING = "waiting"
    ERROR = "error"
    DONE = "done"
    WORKING = "working"
    IDLE = "idle"
    UNREACHABLE = "unreachable"


_RANK = {state: rank for rank, state in enumerate(State)}


class Usage(Struct, frozen=True, rename="camel"):
    """Percentages used, each None where the vendor does not say."""

    context: float | None = None
    five_hour: float | None = None
    seven_day: float | None = None


class Mail(Struct, frozen=True, rename="camel"):
    """An agent's inbox. `held` says why a notice is not going out."""

    inbox: str
    status: str
    unread: int = 0
    unconfirmed: int = 0
    held: str = ""


class Agent(Struct, frozen=True, kw_only=True, rename="camel"):
    """One running coding agent. `host` and `since` are filled in when it is committed."""

    # What comes before the first colon names who may change it: `session`, `hook`, `task`,
    # `event` (posted events) or `fleet` (another hub).
    key: str
    host: str = ""
    name: str
    source: str
    session_id: str = ""
    session: str | None = None
    workspace: str = ""
    state: State
    since: str = ""
    # Names the real moment behind `state`, such as a turn or a request. A new one makes a new
    # notification even if the state stays; the same one never makes a second.
    moment: str = ""
    # A fixed phrase or a caller's own message. Never a prompt, command or reply.
    message: str = ""
    tool: str = ""
    # When anything was last heard of it.
    seen: str = ""
    # When it leaves the listings by itself, if ever.
    expires: str | None = None
    usage: Usage | None = None
    mail: Mail | None = None
    # The channel that its next notice would go by, if it has one.
    channel: str | None = None


def by_need(agents: Iterable[Agent]) -> list[Agent]:
    """Who needs a person most comes first; within a state, the newest."""
    by_key = sorted(agents, key=lambda agent: agent.key)
    newest_first = sorted(by_key, key=lambda agent: agent.since, reverse=True)
    return sorted(newest_first, key=lambda agent: _RANK[agent.state])
