"""An agent as a row, for `ls` and `top`. No I/O."""

from collections.abc import Iterable, Sequence

from ding.text import shorten, visible
from petbridge.cli.cells import Line, Styled, clip, text_width
from petbridge.cli.listing import COLOURS, Json
from petbridge.cli.table import GAP, ROOM_BESIDE, lay_out
from petbridge.core.keys import REMOTE, project_of
from petbridge.core.times import epoch, format_span

# After this many seconds with no event, a working agent is noted as silent.
_LONG_SILENCE = 120
_NEARLY_USED = 90
_USAGE = {"context": "ctx", "fiveHour": "5h", "sevenDay": "7d"}
# The columns to drop on a narrow terminal, least important first.
_SPARE = ("usage", "project", "agent", "mail", "changes", "host")


def layout(
    agents: Sequence[Json], now: float, width: float, *, one_line: bool = False
) -> list[list[Line]]:
    """Returns blocks of lines: one for the headings, then one for each agent.

    Empty columns are left out, and so is the host column if every agent is local. If there is no
    room for the title column, the title goes at the start of the note.
    """
    rows = [_cells(agent, now) for agent in agents]
    names = [name for name in rows[0] if name == "note" or any(row[name].text for row in rows)]
    if not any(agent["key"].startswith(REMOTE) for agent in agents):
        names = [name for name in names if name != "host"]
    *widths, note = (max(len(name), *(text_width(r[name].text) for r in rows)) for name in names)
    if "title" in names and sum(widths) + GAP * len(widths) + min(note, ROOM_BESIDE) > width:
        names.remove("title")
        for row in rows:
            parts = (clip(row["title"].text, int(width) // 3), row["note"].text)
            row["note"] = Styled(" · ".join(filter(None, parts)), "dim")
    headings = names if any(row["note"].text for row in rows) else [*names[:-1], ""]
    cells = [[row[name] for name in names] for row in rows]
    return lay_out(headings, cells, width, spare=_SPARE, one_line=one_line)


def _cells(agent: Json, now: float) -> dict[str, Styled]:
    unread = agent["unread"]
    return {
        "name": Styled(_short(agent["name"], 32)),
        "host": Styled(agent["host"]),
        "agent": Styled(_short(agent["source"], 16), "dim"),
        "project": Styled(_short(project_of(agent.get("project") or agent["workspace"]), 24)),
        "state": Styled(agent["state"], COLOURS.get(agent["state"], "")),
        "for": Styled(format_span(now - epoch(agent["since"]))),
        "new": Styled(f"•{unread}" if unread > 1 else "•" * unread, "yellow"),
        "changes": Styled(changes_of(agent.get("changes"))),
        "mail": _mail(agent["mail"]),
        "usage": usage(agent["usage"]),
        "title": Styled(_short(agent["title"], 40)),
        "note": Styled("; ".join(filter(None, _notes(agent, now)))),
    }


def _short(text: str, width: int) -> str:
    return clip(visible(shorten(text, width)), width)


def changes_of(changes: Json | None) -> str:
    """Such as `3 files +40 -2`."""
    if not (changes and (files := changes["files"])):
        return ""
    return f"{files} file{'s' * (files > 1)} +{changes['added']} -{changes['removed']}"


def usage(used: Json | None) -> Styled:
    known = {word: used[key] for key, word in _USAGE.items() if used and used[key] is not None}
    text = " ".join(f"{word} {percent:.0f}%" for word, percent in known.items())
    return Styled(text, "red" if max(known.values(), default=0) >= _NEARLY_USED else "dim")


def _mail(mail: Json | None) -> Styled:
    if mail is None:
        return Styled("")
    count = f"{mail['unread']} message{'s' * (mail['unread'] > 1)}" if mail["unread"] else ""
    status = f"({mail['status']})" if mail["status"] in ("busy", "dnd", "away") else ""
    return Styled(f"{count} {status}".strip())


def _notes(agent: Json, now: float) -> Iterable[str]:
    # The name and the state have columns of their own.
    message = agent["message"].removeprefix(f"{agent['name']} ")
    action = agent["action"]
    # Prefer the action to "uses Bash", unless the transcript still shows an earlier tool.
    if not (action and agent["state"] == "working" and agent["tool"] == action["tool"]):
        yield _short(message or agent["tool"], 60)
    if agent.get("held"):
        yield _short(f"held: {agent['held']}", 100)
    for conflict in agent.get("conflicts", ()):
        yield _short(f"conflicts with {conflict['name']}: {', '.join(conflict['files'])}", 80)
    if request := agent.get("pullRequest"):
        checks = f", checks {request['checks']}" if request["checks"] else ""
        yield visible(f"{request['url']} ({request['state']}{checks})")
    if agent["approvals"]:
        yield f"approval {', '.join(agent['approvals'])}"
    if action:
        is_current = action["running"] and agent["state"] in ("working", "waiting")
        yield _short(f"{'' if is_current else 'last: '}{action['tool']} {action['detail']}", 80)
    silence = now - epoch(agent["seen"]) if agent["seen"] else 0
    if agent["state"] == "working" and silence >= _LONG_SILENCE:
        yield f"last heard {format_span(silence)} ago"
    if mail := agent["mail"]:
        yield mail["held"] and f"mail held: {mail['held']}"
        yield f"{mail['unconfirmed']} unconfirmed" if mail["unconfirmed"] else ""
