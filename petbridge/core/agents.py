"""An agent as every surface shows it."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType

# Key prefixes of the agents that have witnesses.
WITNESSED = ("session:", "hook:")

# The channels that are not specific to a vendor.
KEYS = "keys"
HOOK_REPLIES = "hooks"


class State(StrEnum):
    """Ordered by how urgently the agent needs a person, most urgent first."""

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
    # In Unix seconds, when each of those two windows resets. 0 where the vendor does not say.
    resets: tuple[int, int] | UnsetType = UNSET


class Mail(Struct, frozen=True, rename="camel"):
    """An agent's inbox. `held` says why a notice is not going out."""

    inbox: str
    status: str
    unread: int = 0
    unconfirmed: int = 0
    held: str = ""


class Changes(Struct, frozen=True):
    """How many files differ, and how many lines."""

    files: int = 0
    added: int = 0
    removed: int = 0


class Conflict(Struct, frozen=True):
    # Another agent, or the branch that this one would land on.
    name: str
    files: tuple[str, ...]


class PullRequest(Struct, frozen=True):
    url: str
    # `open`, `merged` or `closed`.
    state: str = "open"
    # `pending`, `passed` or `failed`. Empty if the pull request has no checks.
    checks: str = ""


class Agent(Struct, frozen=True, kw_only=True, rename="camel"):
    """One running coding agent. `host` and `since` are filled in when it is committed."""

    # The prefix before the first colon says which source may change this agent: `session`, `hook`,
    # `task`, `event` (posted events) or `fleet` (another hub).
    key: str
    # Stable across a stop, a resume and a rename. Empty for an agent known only from events.
    id: str = ""
    host: str = ""
    name: str
    source: str
    session_id: str = ""
    session: str | None = None
    workspace: str = ""
    # In a worktree of petbridge's: the repository's main checkout, and the worktree's branch.
    project: str = ""
    branch: str = ""
    state: State
    since: str = ""
    # Identifies the turn or request behind `state`. A new value raises a new notification even if
    # the state is unchanged; the same value never raises a second one.
    moment: str = ""
    # A fixed phrase or a caller's own message. Never a prompt, command or reply.
    message: str = ""
    tool: str = ""
    # When the hub last heard from the agent.
    seen: str = ""
    # When the agent is dropped from the listings automatically, if ever.
    expires: str | None = None
    usage: Usage | None = None
    mail: Mail | None = None
    # The channel that its next notice would go by, if it has one.
    channel: str | None = None
    # Why its queued turns may not go yet.
    held: str = ""
    # Its work that is not merged or landed yet.
    changes: Changes | None = None
    conflicts: tuple[Conflict, ...] = ()
    pull_request: PullRequest | None = None


def by_need(agents: Iterable[Agent]) -> list[Agent]:
    """Sorts agents by how urgently they need a person; within a state, newest first."""
    by_key = sorted(agents, key=lambda agent: agent.key)
    newest_first = sorted(by_key, key=lambda agent: agent.since, reverse=True)
    return sorted(newest_first, key=lambda agent: _RANK[agent.state])
