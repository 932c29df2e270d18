"""An agent as a row, for `ls` and `top`, and finding one by its name."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import click

from ding.errors import UserError
from ding.text import shorten, visible
from petbridge import client
from petbridge.cli.output import Styled, text_width
from petbridge.core.agents import REMOTE, key_of_posted, project_of
from petbridge.core.times import epoch, format_span

Json = dict[str, Any]
Line = list[Styled]

COLOURS = {
    "waiting": "yellow",
    "error": "red",
    "done": "green",
    "working": "cyan",
    "idle": "dim",
    "unreachable": "magenta",
}
NO_AGENTS = (
    "No agents are running. Connect one with `petbridge agent add codex`, "
    "then start it with `petbridge pty run -- codex`."
)
# After this many seconds with no event, a working agent is noted as silent.
_LONG_SILENCE = 120
_NEARLY_USED = 90
_USAGE = {"context": "ctx", "fiveHour": "5h", "sevenDay": "7d"}


class Listing(NamedTuple):
    # Those who need a person first, each with its count of `unread` and its `approvals`' ids.
    agents: list[Json]
    unread: list[Json]
    approvals: list[Json]


def read_hub() -> Listing:
    agents = client.call("GET", "/agents")["agents"]
    unread = client.call("GET", f"/notifications?limit={2**31}")["notifications"]
    approvals = client.call("GET", "/approvals")["approvals"]
    counts = Counter(map(owner_of, unread))
    for agent in agents:
        agent["unread"] = counts[agent["key"]]
        agent["approvals"] = [a["id"] for a in approvals if a["agent"] == agent["key"]]
    return Listing(agents, unread, approvals)


def owner_of(notification: Json) -> str:
    """Its agent's key. One from a posted event has none, but that agent's key follows from it."""
    posted = key_of_posted(
        notification["source"], notification["sessionId"] or notification["task"]
    )
    return str(notification["agent"] or posted)


def find(name: str, among: Sequence[Json]) -> Json:
    """By name, `name@host`, key, or the start of the vendor's session id."""
    found = [a for a in among if name in (a["name"], f"{a['name']}@{a['host']}", a["key"])]
    found = found or [a for a in among if len(name) >= 4 and a["sessionId"].startswith(name)]
    found = [a for a in found if not a["key"].startswith(REMOTE)] or found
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


def layout(agents: Sequence[Json], now: float, width: float) -> list[list[Line]]:
    """The lines of the headings, then of each agent. Notes that do not fit go under their rows.

    Columns that would be empty are left out, as is the host while there is only this one.
    """
    rows = [_cells(agent, now) for agent in agents]
    names = [name for name in rows[0] if any(row[name].text for row in rows)]
    if not any(agent["key"].startswith(REMOTE) for agent in agents):
        names.remove("host")
    rows.insert(0, {name: Styled(name.upper(), "dim") for name in names})
    widths = {name: max(text_width(row[name].text) for row in rows) for name in names}
    notes_below = "note" in names and sum(widths.values()) + 2 * (len(names) - 1) > width
    if notes_below:
        del widths["note"]
    blocks = [[_line(row, widths)] for row in rows]
    for block, row in zip(blocks[1:], rows[1:], strict=True) if notes_below else ():
        wrapped = textwrap.wrap(row["note"].text, max(20, int(width) - 2))
        block += [[Styled(f"  {piece}", "dim")] for piece in wrapped]
    return blocks


def _line(row: dict[str, Styled], widths: dict[str, int]) -> Line:
    last = [name for name in widths if row[name].text][-1]
    line = []
    for name, width in widths.items():
        line.append(row[name])
        if name == last:
            break
        line.append(Styled(" " * (width + 2 - text_width(row[name].text)), ""))
    return line


def _cells(agent: Json, now: float) -> dict[str, Styled]:
    cells = {
        "name": Styled(shorten(agent["name"], 32), ""),
        "host": Styled(agent["host"], ""),
        "agent": Styled(shorten(agent["source"], 16), "dim"),
        "project": Styled(shorten(project_of(agent["workspace"]), 24), ""),
        "state": Styled(agent["state"], COLOURS.get(agent["state"], "")),
        "for": Styled(format_span(now - epoch(agent["since"])), ""),
        "unread": Styled(str(agent["unread"] or ""), "yellow"),
        "mail": _mail(agent["mail"]),
        "usage": usage(agent["usage"]),
        "note": Styled("; ".join(filter(None, _notes(agent, now))), ""),
    }
    return {name: Styled(visible(text), style) for name, (text, style) in cells.items()}


def usage(used: Json | None) -> Styled:
    known = {word: used[key] for key, word in _USAGE.items() if used and used[key] is not None}
    text = " ".join(f"{word} {percent:.0f}%" for word, percent in known.items())
    return Styled(text, "red" if max(known.values(), default=0) >= _NEARLY_USED else "dim")


def _mail(mail: Json | None) -> Styled:
    if mail is None:
        return Styled("", "")
    status = f"({mail['status']})" if mail["status"] in ("busy", "dnd", "away") else ""
    return Styled(f"{mail['unread'] or ''} {status}".strip(), "")


def _notes(agent: Json, now: float) -> Iterable[str]:
    # The name and the state have columns of their own.
    message = agent["message"].removeprefix(f"{agent['name']} ")
    yield shorten(message or agent["tool"], 60)
    if agent["approvals"]:
        yield f"approval {', '.join(agent['approvals'])}"
    silence = now - epoch(agent["seen"]) if agent["seen"] else 0
    if agent["state"] == "working" and silence >= _LONG_SILENCE:
        yield f"last heard {format_span(silence)} ago"
    if mail := agent["mail"]:
        yield mail["held"] and f"mail held: {mail['held']}"
        yield f"{mail['unconfirmed']} unconfirmed" if mail["unconfirmed"] else ""
