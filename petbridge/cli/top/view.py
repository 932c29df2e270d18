"""One frame of `top`: the headline, the list, a panel, and what is being typed. No I/O.

Drawing tells the model what was shown, which is what later lets a key answer a request.
"""

from collections import Counter

from ding.text import shorten, visible
from petbridge.cli import rows
from petbridge.cli.cells import Line, Styled, clip, clip_line, text_width
from petbridge.cli.listing import COLOURS
from petbridge.cli.table import lay_out
from petbridge.cli.top import request_view
from petbridge.cli.top.dialogs import Confirm, Help, Resumable, TextInput
from petbridge.cli.top.form import Form
from petbridge.cli.top.help import KEYS, KEYS_WIDTH
from petbridge.cli.top.model import Top
from petbridge.cli.top.preview import prose
from petbridge.core.times import epoch, format_span

MIN_WIDTH, MIN_HEIGHT = 20, 10
_REMARK_LINES = 3
_HINT = "? keys  q quit  enter attach  p prompt  / filter  s start  r resume  i interrupt  x stop"


def draw(top: Top, width: int, height: int, now: float) -> list[Line]:
    """Exactly `height` lines, none wider than `width`."""
    if width < MIN_WIDTH or height < MIN_HEIGHT:
        top.guard.show(None, 0, now)
        lines = prose("This window is too small for top.", max(2, width))
        return [clip_line(line, width) for line in _filled(lines, height)]
    form = top.dialog if isinstance(top.dialog, Form) else None
    top.guard.show(top.request, form.place if form else 0, now)
    foot = [*_remark(top, width, now), *_typing(top, width, height // 4)]
    room = height - 2 - len(foot)
    # A request or a dialog needs the room more than the list does.
    is_busy = top.request or isinstance(top.dialog, Help | Resumable)
    table = _table(top, width, max(2, room // 4 if is_busy else room // 2), now)
    panel = _filled(_panel(top, width, room - len(table) - 1, now), room - len(table))
    frame = [_headline(top), *table, *panel, *foot, _hint(top, width, now)]
    return [clip_line(line, width) for line in frame]


def _filled(lines: list[Line], room: int) -> list[Line]:
    return [*lines[:room], *([] for _ in range(room - len(lines)))]


def _headline(top: Top) -> Line:
    """The top line. It counts only listed agents, since one that has quit needs no attention."""
    agents = top.choice.news.agents
    counts = Counter(agent["state"] for agent in agents)
    parts = [Styled(f"{counts[s]} {s}", colour) for s, colour in COLOURS.items() if counts[s]]
    if unread := sum(agent["unread"] for agent in agents):
        parts.append(Styled(f"{unread} unread"))
    if others := len(top.choice.news.unread) - unread:
        parts.append(Styled(f"+{others} from agents that left", "dim"))
    if words := top.choice.filter.text.strip():
        parts.insert(0, Styled(f"/{visible(shorten(words, 20))}", "inverse"))
    return [Styled("petbridge", "bold"), *(p for part in parts for p in (Styled("  "), part))]


def _table(top: Top, width: int, room: int, now: float) -> list[Line]:
    agents, chosen = top.choice.agents, top.choice.agent
    if top.lost is not None:
        return prose(f"Lost the hub. Waiting for it to return. {top.lost}", width, "red")[:room]
    if chosen is None:
        nobody = "No agents are running. Press s to start one, or r to resume one."
        filtered = "No agent matches the filter. Esc clears it."
        return prose(filtered if top.choice.news.agents else nobody, width)[:room]
    heading, *blocks = rows.layout(agents, now, width - 2, one_line=True)
    # If notes wrap under their rows and do not all fit, show only the selected agent's.
    is_crowded = sum(map(len, blocks)) >= room
    lines: list[Line] = []
    own = range(0)
    for agent, (first, *below) in zip(agents, blocks, strict=True):
        if agent is chosen:
            own = range(len(lines), len(lines) + 1 + len(below))
            lines.append([Styled("> ", "bold"), *(Styled(t, f"bold {s}") for t, s in first)])
        else:
            lines.append([Styled("  "), *first])
        if agent is chosen or not is_crowded:
            lines += [[Styled("  "), *line] for line in below]
    # Scroll to centre the chosen agent, then to keep as many of its own lines in view as fit.
    start = max(0, min(own.start, own.stop - (room - 1) // 2 - 1, len(lines) - room + 1))
    start = max(start, min(own.start, own.stop - room + 1))
    place = f"  ({agents.index(chosen) + 1} of {len(agents)})" if len(lines) >= room else ""
    return [[Styled("  "), *heading[0], Styled(place, "dim")], *lines[start : start + room - 1]]


def _panel(top: Top, width: int, room: int, now: float) -> list[Line]:
    """Returns a horizontal rule with a title, then at most `room` lines."""
    dialog, room = top.dialog, max(0, room)
    if isinstance(dialog, Help):
        lines = [
            [Styled(("" if row else keys).ljust(KEYS_WIDTH), "bold"), *line]
            for keys, does in KEYS
            for row, line in enumerate(prose(does, width - KEYS_WIDTH))
        ]
        shown = dialog.scroll.window(lines, room)
        return [_rule("keys", dialog.scroll.place(), width), *shown]
    if isinstance(dialog, Resumable):
        return [_rule("resume", "", width), *_resumable(dialog, width, room, now)]
    if request := top.request:
        form = dialog if isinstance(dialog, Form) else None
        lines, cursor = request_view.lines(request, form, width)
        shown = top.guard.scroll.window(lines, room, cursor if form and form.has_moved else None)
        if form:
            form.has_moved = False
        # The key `]` goes to the next of these.
        others = len(top.choice.requests) - 1
        notes = (top.guard.scroll.place(), f"] {others} more" if others > 0 and not dialog else "")
        note = "  ".join(filter(None, notes)) if top.is_open(request) else "closed"
        return [_rule(request_view.title(request), note, width, "bold yellow"), *shown]
    if agent := top.choice.agent:
        what, shown = top.preview.draw(agent, width, room)
        about = " · ".join(filter(None, (agent["name"], agent["title"])))
        return [_rule(visible(shorten(about, width)), what, width), *shown]
    return []


def _rule(title: str, note: str, width: int, style: str = "bold") -> Line:
    end = f" {note} ─" if note else ""
    title = clip(title, max(8, width - text_width(end) - 4))
    line = "─" * max(1, width - text_width(title) - text_width(end) - 3)
    return [Styled("─ ", "dim"), Styled(title, style), Styled(f" {line}{end}", "dim")]


def _resumable(dialog: Resumable, width: int, room: int, now: float) -> list[Line]:
    if not dialog.agents:
        return [] if dialog.agents is None else prose("There is nothing to resume.", width, "dim")
    cells = [
        [
            Styled(f"{'>' if row == dialog.cursor else ' '} {agent['name']}"),
            Styled(agent["source"], "dim"),
            Styled(f"{agent['ending']} {format_span(now - epoch(agent['endedAt']))} ago"),
            Styled(agent["title"] or agent["cwd"], "dim"),
        ]
        for row, agent in enumerate(dialog.agents)
    ]
    headings = ("name", "agent", "ended", "title")
    blocks = lay_out(headings, cells, width, spare=["agent"], one_line=True)[1:]
    start = sum(map(len, blocks[: dialog.cursor]))
    own = range(start, start + len(blocks[dialog.cursor]))
    return dialog.scroll.window([line for block in blocks for line in block], room, own)


def _remark(top: Top, width: int, now: float) -> list[Line]:
    """The status message. Never less than a line, so most messages do not shift the text above."""
    if top.remark is None or now >= top.remark.until:
        return [[]]
    return prose(shorten(top.remark.text, 1000), width, top.remark.style)[:_REMARK_LINES]


def _typing(top: Top, width: int, room: int) -> list[Line]:
    match top.dialog:
        case TextInput(label, editor):
            return editor.draw(label, width, room)
        case Form() as form if form.is_typing:
            return form.editor.draw("answer> ", width, room)
        case Confirm(question):
            return prose(question, width, "bold yellow")[:room]
    return []


def _hint(top: Top, width: int, now: float) -> Line:
    """The line of key hints. Keys that answer a request appear only once they would be accepted."""
    request, style = top.request, "dim"
    match top.dialog:
        case TextInput(hint=hint):
            pass
        case Confirm():
            hint = "y yes  any other key no"
        case Resumable():
            hint = "enter resume  ↑↓ choose  esc back"
        case Help():
            hint = "esc back  space more"
        case _ if request and not top.is_open(request):
            hint = "esc back"
        case form if request and now >= top.guard.ready_at:
            hint, style = request_view.hint(request, form), "bold"
            if not top.guard.scroll.end_was_shown:
                later = (part for part in hint.split("  ") if not part.startswith("y "))
                hint = "  ".join(["pgdn read on" if form else "space read on", *later])
            hint += "" if form else "  ? keys"
        case _:
            hint = "…" if request else _HINT
    parts = hint.split("  ")
    while len(parts) > 1 and text_width("  ".join(parts)) > width:
        parts.pop()
    return [Styled("  ".join(parts), style)]
