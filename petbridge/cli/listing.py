"""Reading the hub's agents and notifications, and finding an agent by its name."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ding.errors import UserError
from petbridge import client
from petbridge.cli.named import keys_of
from petbridge.core.keys import LINKED, REMOTE, key_of_posted, several_called
from petbridge.core.times import iso

Json = dict[str, Any]

COLOURS = {
    "waiting": "yellow",
    "error": "red",
    "done": "green",
    "working": "cyan",
    "idle": "dim",
    "stopped": "dim",
    "unreachable": "magenta",
}
_AT_REST = ("error", "done", "idle")
NO_AGENTS = "No agents are running. Start one with `petbridge start claude` (or codex, opencode)."


class Listing(NamedTuple):
    # Agents that need a person come first. `read_hub` adds to each its `unread` count, the ids of
    # its `approvals`, its `title` and its `action`.
    agents: list[Json]
    unread: list[Json]


def read_hub() -> Listing:
    agents, unread = client.call("GET", "/agents")["agents"], read_unread()
    approvals = client.call("GET", "/approvals")["approvals"]
    activity = client.call("GET", "/activity")["activity"]
    counts = Counter(map(owner_of, unread))
    for agent in agents:
        agent["unread"] = counts[agent["key"]]
        agent["approvals"] = [a["id"] for a in approvals if a["agent"] == agent["key"]]
        agent |= activity.get(agent["key"], {"title": "", "action": None})
    # First come the agents that wait, or are idle, done or in error with an unread notification.
    agents.sort(
        key=lambda a: not (a["state"] == "waiting" or (a["unread"] and a["state"] in _AT_REST))
    )
    return Listing(agents, unread)


def read_stopped() -> list[Json]:
    """Returns the resumable agents, newest first, with the same fields as running ones."""
    unknown = dict.fromkeys(("session", "usage", "mail", "channel", "action", "seen", "expires"))
    return [
        unknown
        | {"key": f"stopped:{run['name']}", "name": run["name"], "host": "", "state": "stopped"}
        | {"source": run["source"], "sessionId": run["conversation"], "title": run["title"]}
        | {"workspace": run["cwd"], "project": run["project"], "tool": "", "unread": 0}
        | {"since": run["endedAt"] or iso(time.time()), "approvals": [], "id": run["id"]}
        | {"message": "was ended by a crash or a reboot" if run["ending"] == "lost" else ""}
        for run in client.call("GET", "/resumable?all=true", timeout=60)["agents"]
    ]


def read_unread(timeout: float = client.TIMEOUT) -> list[Json]:
    """Returns every unread notification, newest first."""
    path = f"/notifications?limit={2**31}"
    return list(client.call("GET", path, timeout=timeout)["notifications"])


def mark_read(ids: Collection[str], timeout: float = client.TIMEOUT) -> int:
    body = {"ids": list(ids)}
    return int(client.call("POST", "/notifications/ack", body, timeout=timeout)["count"])


def mark_seen(key: str) -> None:
    """Mark an agent's notifications read. Gives up quietly if the hub is down or slow."""
    with suppress(UserError):
        mark_read([n["id"] for n in read_unread(timeout=1) if owner_of(n) == key], timeout=1)


def owner_of(notification: Json) -> str:
    """Returns the key of the notification's agent. A posted event has none, so it is derived."""
    posted = key_of_posted(
        notification["source"], notification["sessionId"] or notification["task"]
    )
    return str(notification["agent"] or posted)


def is_here(agent: Json) -> bool:
    return not agent["key"].startswith(REMOTE)


def has_session(agent: Json) -> bool:
    """Whether the agent has a session that can be attached from this machine."""
    return bool(agent["session"]) and (is_here(agent) or agent["key"].startswith(LINKED))


def route_name(agent: Json, among: Sequence[Json]) -> str:
    """Returns what identifies the agent in a route: its name if that is unique, else its key."""
    name = agent["name"] if is_here(agent) else f"{agent['name']}@{agent['host']}"
    sharing = sum(name in (other["name"], f"{other['name']}@{other['host']}") for other in among)
    return str(name if sharing == 1 else agent["key"])


def find(name: str) -> Json:
    """Returns the listed agent that NAME means, with the fields that `read_hub` adds."""
    keys = keys_of(name)
    found = [agent for agent in read_hub().agents if agent["key"] in keys]
    if len(found) > 1:
        raise UserError(several_called(name, keys))
    if not found:
        raise UserError(f"{name} has just ended.")
    return found[0]
