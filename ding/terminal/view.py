"""Reading a screen by a profile's rules. What no rule matches is `unknown`, never `empty`."""

import itertools
import re
import unicodedata
from typing import NamedTuple

from ding.terminal.facts import View
from ding.terminal.profiles import Box, Profile
from ding.terminal.screen import Screen
from ding.text import squeezed

_CURSOR_SHOWN = 25  # a DEC private mode
_RULE = re.compile(r"\s*[╭╰╹]?[─━▀▄]{8,}")
_CHOSEN_OPTION = r"[\s│┃]*[❯›>●▶→]\s+\d{1,2}[.)]\s+\S"
_OPTION = r"[\s│┃]*\d{1,2}[.)]\s+\S"
# How many rows with text, from the bottom, may hold a dialog's hints or a menu's options.
_HINT_ROWS = 2
_MENU_ROWS = 14
_LAST_OPTION_ROWS = 6  # a menu with more rows of text under it has been answered
# How many rows with text, under a box with no rule to close it, are its footer.
_FOOTER_ROWS = 2


class Area(NamedTuple):
    """Where a draft would be."""

    rows: range
    left: int
    right: int | None = None


class Contents(NamedTuple):
    """What an input box shows, hint or draft, without the white space that wrapping changes."""

    before_cursor: str
    text: str
    at_start: bool  # whether the cursor stands where a first letter would go


class Reading(NamedTuple):
    view: View
    box: Contents | None = None  # for `empty` and `draft`
    labelled_main: bool = False  # whether a label shows that the box is not a subagent's
    modes: tuple[str, ...] = ()  # for each of the profile's groups, the mode shown or ""


def read_screen(screen: Screen, profile: Profile | None) -> Reading:
    lines = screen.lines()
    box = profile.box if profile else None
    area = box and _find_area(screen, lines, box)
    below = _written(lines[area.rows.stop :] if area else lines)
    # Where the box has no prompt mark, a dialog replaces the box and keeps the footer below it.
    hints = _written(lines[: max(_rules(lines), default=0)]) if box and not box.prompt else below
    if profile and _says(profile.dialog, hints[-_HINT_ROWS:]):
        return Reading("dialog")
    if not (profile and box and area):
        chosen = _any(_CHOSEN_OPTION, below[-_MENU_ROWS:])
        menu = chosen and _any(_OPTION, below[-_LAST_OPTION_ROWS:])
        return Reading("dialog" if menu else "unknown")
    upwards = _written(lines[: area.rows.start])[::-1]
    # The lowest row wins, since one further up may be part of a reply.
    near = below[::-1] + upwards[: profile.mode_rows_above]
    modes = tuple(
        next((mode for row in near for mode, words in group.items() if re.match(words, row)), "")
        for group in profile.modes
    )
    if _says(profile.working, upwards[: box.status_rows_above][::-1] + below):
        return Reading("working", modes=modes)
    if _says(box.other_mode, [lines[area.rows.start], *below]):
        return Reading("unknown")
    view: View = "empty" if _is_empty(screen, lines, box, area) else "draft"
    return Reading(view, _contents(screen, lines, area), _says(box.main_label, below), modes)


def _contents(screen: Screen, lines: list[str], area: Area) -> Contents:
    x, y = screen.cursor
    rows = [lines[row][area.left : area.right] for row in area.rows]
    before = squeezed("".join([*rows[: y - area.rows.start], lines[y][area.left : x]]))
    return Contents(before, squeezed("".join(rows)), x == area.left and not before)


def _says(pattern: str, lines: list[str]) -> bool:
    """Whether `pattern` matches a row, or two rows that a narrow screen has wrapped it across."""
    joined = [f"{first} {second.strip()}" for first, second in itertools.pairwise(lines)]
    return _any(pattern, lines + joined)


def _written(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip()]


def _any(pattern: str, lines: list[str]) -> bool:
    return bool(pattern) and any(map(re.compile(pattern).match, lines))


def _find_area(screen: Screen, lines: list[str], box: Box) -> Area | None:
    """Finds the input box by the cursor, since past prompts and menus have the same marks."""
    if box.shows_cursor and not screen.mode(_CURSOR_SHOWN):
        return None
    x, y = screen.cursor
    padded = [line + "  " for line in lines]
    if not box.prompt:
        return _ruled_area(lines, y)
    area = (_barred_area if box.barred else _marked_area)(padded, y, re.compile(box.prompt))
    return area if area and x >= area.left else None


def _marked_area(lines: list[str], cursor: int, prompt: re.Pattern[str]) -> Area | None:
    top = cursor
    while not (mark := prompt.match(lines[top])):
        if top == 0 or lines[top][:2].strip():  # a draft's later lines are indented
            return None
        top -= 1
    below = [y for y in range(cursor + 1, len(lines)) if lines[y].strip()]
    bottom = next((y for y in below if _RULE.match(lines[y])), None)
    if bottom is None:
        blank = not lines[cursor][mark.end() :].strip()  # so a draft may go on further down
        bottom = below[-_FOOTER_ROWS:][0] if blank and below else cursor + 1
    return Area(range(top, bottom), mark.end())


def _ruled_area(lines: list[str], cursor: int) -> Area | None:
    """The area of a box that has no prompt mark: the rows between two horizontal rules."""
    rules = _rules(lines)
    above, below = [y for y in rules if y < cursor], [y for y in rules if y > cursor]
    return Area(range(above[-1] + 1, below[0]), 0) if above and below else None


def _rules(lines: list[str]) -> list[int]:
    """The rows that are ruled from side to side. They may have words in them."""
    return [y for y, line in enumerate(lines) if line.startswith("──") and line.endswith("─")]


def _barred_area(lines: list[str], cursor: int, prompt: re.Pattern[str]) -> Area | None:
    """The area of a box with a mark on each row. Its last row names the model, above a rule."""
    if not (mark := prompt.match(lines[cursor])):
        return None
    top = bottom = cursor
    while top > 0 and prompt.match(lines[top - 1]):
        top -= 1
    while bottom < len(lines) - 1 and prompt.match(lines[bottom]):
        bottom += 1
    rule = _RULE.match(lines[bottom])
    return Area(range(top, bottom - 1), mark.end(), rule.end()) if rule else None


def _is_empty(screen: Screen, lines: list[str], box: Box, area: Area) -> bool:
    x, y = screen.cursor
    if x != area.left or (y != area.rows.start and not box.barred):
        return False
    if box.placeholder and re.match(box.placeholder, lines[y][area.left :]):
        return True
    right = area.right or screen.cols
    columns = ((x, y) for y in area.rows for x in _written_columns(lines[y]))
    return all(screen.is_dim(x, y) for x, y in columns if area.left <= x < right)


def _written_columns(line: str) -> list[int]:
    columns, x = [], 0
    for character in line:
        if unicodedata.category(character) in ("Mn", "Me", "Cf"):
            continue
        if not character.isspace():
            columns.append(x)
        x += 2 if unicodedata.east_asian_width(character) in "WF" else 1
    return columns
