"""Reading a screen by a profile's rules. What no rule matches is `unknown`, never `empty`."""

import re
import unicodedata
from typing import TYPE_CHECKING

from ding.profiles import Profile
from ding.session.info import View

if TYPE_CHECKING:
    from ding.terminal.screen import Screen

_RULE = re.compile(r"\s*[╭╰╹]?[─━▀▄]{8}")
_CHOSEN_OPTION = re.compile(r"[\s│┃]*[❯›>●▶→]\s+\d{1,2}[.)]\s+\S")
_OPTION = re.compile(r"[\s│┃]*\d{1,2}[.)]\s+\S")
# How many rows with text, from the bottom, a dialog's hints or a menu's options are sought in.
_HINT_ROWS = 2
_MENU_ROWS = 12
_STATUS_ROWS = 3


def read_view(screen: "Screen", profile: Profile | None) -> View:
    lines = screen.lines()
    written = [line for line in lines if line.strip()]
    if profile and profile.dialog and _any(profile.dialog, written[-_HINT_ROWS:]):
        return "dialog"
    box = _find_box(lines, screen.cursor[1], profile.prompt) if profile and profile.prompt else None
    if profile is None or box is None:
        last = written[-_MENU_ROWS:]
        return "dialog" if _any(_CHOSEN_OPTION, last) and _any(_OPTION, last) else "unknown"
    rows, indent = box
    if profile.working and _any(profile.working, lines[rows.stop :]):
        return "working"
    empty = screen.cursor == (indent, rows.start) and all(
        screen.is_dim(x, y) for y in rows for x in _written_columns(lines[y]) if x >= indent
    )
    return "empty" if empty else "draft"


def _any(pattern: re.Pattern[str], lines: list[str]) -> bool:
    return any(map(pattern.match, lines))


def _find_box(lines: list[str], cursor: int, prompt: re.Pattern[str]) -> tuple[range, int] | None:
    """The rows of the input box that the cursor is in, and the column where its text begins."""
    top = cursor
    while not (mark := prompt.match(lines[top] + " ")):
        if top == 0 or _RULE.match(lines[top]):
            return None
        top -= 1
    if _CHOSEN_OPTION.match(lines[top]) and not (top and _RULE.match(lines[top - 1])):
        return None
    below = range(cursor + 1, len(lines))
    bottom = next((y for y in below if _RULE.match(lines[y])), cursor + 1)
    return range(top, bottom), mark.end()


def _written_columns(line: str) -> list[int]:
    columns, x = [], 0
    for character in line:
        if unicodedata.category(character) in ("Mn", "Me", "Cf"):
            continue
        if not character.isspace():
            columns.append(x)
        x += 2 if unicodedata.east_asian_width(character) in "WF" else 1
    return columns
