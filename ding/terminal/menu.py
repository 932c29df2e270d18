"""Reading a dialog's options from the rows of a screen. No I/O.

A menu is a list with a selection cursor (the mark), which Up and Down move and Enter chooses. Its
options are numbered from 1, or else begin in the same column as the marked one.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_NUMBERED = re.compile(r" *(?:(?P<mark>[❯›>●▶→]) +|[↑↓] +)?(?P<number>\d{1,2})[.)] +(?=\S)")
_MARKED = re.compile(r" *[❯›▶→] +(?=\S)")
# In the first column, above a dialog: its top edge, or the conversation's last prompt or reply.
_ABOVE = re.compile(r"[─━▔]{8,}|╭─|[›•] ")
_RULE = re.compile(r" *[╭╰]?[─━▔╌]{8,}[╮╯]?")
# A frame's left and right borders, and on the right a scroll bar, which may come and go.
_SIDES = re.compile(r"^[ │┃]+|[ │┃█]+$")
# Text that changes while the menu stays the same: an age, and the selection's position.
_AGE = re.compile(r"\b\d+ ?[a-z]+ ago\b")
_PLACE = re.compile(r" ?\(\d+ of \d+\)")


class Option(NamedTuple):
    # Unique within a menu.
    label: str
    # The text beside or under the label. It may be the rest of a label that was wrapped.
    description: str = ""


class Menu(NamedTuple):
    # What the dialog says above its options.
    lines: tuple[str, ...]
    options: tuple[Option, ...]
    # The index of the option that Enter would choose.
    marked: int

    @property
    def wording(self) -> str:
        """The menu's text, normalised to ignore the selection, line wrapping and ages."""
        rows = [*self.lines, *(" ".join(option) for option in self.options)]
        return "".join(_PLACE.sub("", _AGE.sub("", "\n".join(rows))).split())


def read_menu(screen: Sequence[str]) -> Menu | None:
    """Reads the menu from a screen that shows a dialog. None if the dialog has no menu."""
    rows = [_without_sides(row) for row in screen]
    marks = (y for y in reversed(range(len(rows))) if _is_marked(rows[y]))
    if (mark := next(marks, None)) is None:
        return None
    starts = _numbered(rows, mark) if _NUMBERED.match(rows[mark]) else _aligned(rows, mark)
    if not starts:
        return None
    options = [_option(rows, y, column, starts) for y, column in starts.items()]
    first = min(starts)
    top = max((y + 1 for y in range(first) if _ABOVE.match(screen[y])), default=0)
    return Menu(_tidy(rows[top:first]), _distinct(options), list(starts).index(mark))


def _without_sides(row: str) -> str:
    return _SIDES.sub(lambda sides: " " * len(sides[0]), row).rstrip()


def _is_marked(row: str) -> bool:
    numbered = _NUMBERED.match(row)
    return bool(numbered["mark"] if numbered else _MARKED.match(row))


def _numbered(rows: list[str], mark: int) -> dict[int, int]:
    """Maps each option's row to its label's column, counting up and down from the marked row."""
    found = {y: match for y, row in enumerate(rows) if (match := _NUMBERED.match(row))}
    own = found[mark]
    starts = {mark: own.end()}
    for step in (-1, 1):
        wanted = int(own["number"]) + step
        for y in range(mark + step, len(rows) if step > 0 else -1, step):
            match = found.get(y)
            # A list in the dialog's text may continue the numbering, but in another column.
            if match and int(match["number"]) == wanted and abs(match.end() - own.end()) <= 1:
                starts[y], wanted = match.end(), wanted + step
            elif rows[y][: own.start("number")].strip() and not _RULE.fullmatch(rows[y]):
                break
            if wanted == 0:
                break
    return dict(sorted(starts.items())) if len(starts) > 1 else {}


def _aligned(rows: list[str], mark: int) -> dict[int, int]:
    column = len(rows[mark]) - len(_MARKED.sub("", rows[mark], count=1))

    def begins_there(y: int) -> bool:
        row = rows[y] if 0 <= y < len(rows) else ""
        return y == mark or bool(row[column:][:1].strip() and not row[:column].strip(" ↑↓"))

    # A list of conversations may give each one a second row of details, then a blank row.
    def has_facts(y: int) -> bool:
        return begins_there(y) and begins_there(y + 1) and bool(_AGE.match(rows[y + 1].strip()))

    if has_facts(mark) and " · " in rows[mark + 1]:
        return {y: column for y in range(len(rows)) if has_facts(y)}
    top = bottom = mark
    while begins_there(top - 1):
        top -= 1
    while begins_there(bottom + 1):
        bottom += 1
    # A lone marked row is more likely an earlier prompt, unless it starts with an age.
    is_list = top < bottom or _is_age(rows[mark][column:].split("  ")[0])
    return dict.fromkeys(range(top, bottom + 1), column) if is_list and column > 2 else {}


def _option(rows: list[str], y: int, column: int, starts: dict[int, int]) -> Option:
    cells = re.split(r"  +", rows[y][column:])
    if len(cells) > 1 and _is_age(cells[0]):
        cells = [*cells[1:], "0s ago" if cells[0] == "now" else cells[0]]
    for below in range(y + 1, len(rows)):
        if below in starts or rows[below][:column].strip() or not rows[below].strip():
            break
        cells.append(rows[below].strip())
    return Option(cells[0], " ".join(cells[1:]))


def _is_age(cell: str) -> bool:
    return cell == "now" or bool(_AGE.fullmatch(cell))


def _distinct(options: list[Option]) -> tuple[Option, ...]:
    counts = Counter(option.label for option in options)
    return tuple(
        Option(f"{label} ({number})" if counts[label] > 1 else label, description)
        for number, (label, description) in enumerate(options, 1)
    )


def _tidy(rows: list[str]) -> tuple[str, ...]:
    text = "\n".join("" if _RULE.fullmatch(row) else row for row in rows)
    return tuple(re.sub(r"\n{3,}", "\n\n", textwrap.dedent(text)).strip("\n").splitlines())
