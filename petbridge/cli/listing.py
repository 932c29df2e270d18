"""Reading the hub's agents and notifications, and finding an agent by its name."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import click

from ding.errors import UserError
from petbridge import client
from petbridge.core.keys import LINKED, REMOTE, key_of_posted

Json = dict[str, Any]

COLOURS = {
    "waiting": "yellow",
    "error": "red",
    "done": "green",
    "working": "cyan",
    "idle": "dim",
    "unreachable": "magenta",
}
NO_AGENTS = "No agents are running. Start one with `petbridge start claude` (or codex, opencode)."


class Listing(NamedTuple):
    # Those who need a person first. Each also has its count of `unread`, its `approvals`' ids,
    # its `title` and its `action`.
    agents: list[Json]
    unread: list[Json]


def read_hub() -> Listing:
    agents, unread = client.call("GET", "/agents")["agents"], read_unread()
    approvals = client.call("GET", "/approvals")["approvals"]
    activity = _read_activity()
    counts = Counter(map(owner_of, unread))
    for agent in agents:
        agent["unread"] = counts[agent["key"]]
        agent["approvals"] = [a["id"] for a in approvals if a["agent"] == agent["key"]]
        agent |= activity.get(agent["key"], {"title": "", "action": None})
    return Listing(agents, unread)


def _read_activity() -> Json:
    try:
        return dict(client.call("GET", "/activity")["activity"])
    except client.HubRefused as refusal:
        # A hub that has not been restarted since an upgrade can still list its agents.
        if refusal.status == 404:
            return {}
        raise


def read_unread(timeout: float = client.TIMEOUT) -> list[Json]:
    """All of them, newest first."""
    path = f"/notifications?limit={2**31}"
    return list(client.call("GET", path, timeout=timeout)["notifications"])


def mark_read(ids: Collection[str], timeout: float = client.TIMEOUT) -> int:
    body = {"ids": list(ids)}
    return int(client.call("POST", "/notifications/ack", body, timeout=timeout)["count"])


def mark_seen(key: str) -> None:
    """A person is looking at that agent. A hub that is down or slow does not hold them up."""
    with suppress(UserError):
        mark_read([n["id"] for n in read_unread(timeout=1) if owner_of(n) == key], timeout=1)


def owner_of(notification: Json) -> str:
    """Its agent's key. One from a posted event has none, but that agent's key follows from it."""
    posted = key_of_posted(
        notification["source"], notification["sessionId"] or notification["task"]
    )
    return str(notification["agent"] or posted)


def is_here(agent: Json) -> bool:
    return not agent["key"].startswith(REMOTE)


def has_session(agent: Json) -> bool:
    """One that can be attached from here."""
    return bool(agent["session"]) and (is_here(agent) or agent["key"].startswith(LINKED))


def route_name(agent: Json, among: Sequence[Json]) -> str:
    """What routes take to mean this agent and no other: its name, where that will do."""
    name = agent["name"] if is_here(agent) else f"{agent['name']}@{agent['host']}"
    return str(name if sum(is_called(other, name) for other in among) == 1 else agent["key"])


def is_called(agent: Json, name: str) -> bool:
    return name in (agent["name"], f"{agent['name']}@{agent['host']}", agent["key"])


def find(name: str, among: Sequence[Json]) -> Json:
    """By name, `name@host`, key, or the start of the vendor's session id."""
    found = [a for a in among if is_called(a, name)]
    found = found or [a for a in among if len(name) >= 4 and a["sessionId"].startswith(name)]
    found = [a for a in found if is_here(a)] or found
    if len(found) > 1:
        keys = ", ".join(agent["key"] for agent in found)
        raise UserError(f"Several agents are called {name!r}. Use a key instead: {keys}.")
    if not found:
        known = ", ".join(dict.fromkeys(agent["name"] for agent in among[:20]))
        raise UserError(
            f"No agent is called {name!r}. {f'There are: {known}.' if known else NO_AGENTS}"
        )
    return found[0]


def complete_name(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    try:
        listed = client.call("GET", "/agents", timeout=1)["agents"]
    except UserError:
        return []
    return [agent["name"] for agent in listed if agent["name"].startswith(begun)]
