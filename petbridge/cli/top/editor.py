"""A small text editor for the input line. No I/O."""

import re
from dataclasses import dataclass

from ding.errors import UserError
from ding.text import visible
from petbridge.cli.cells import Line, Styled, chop
from petbridge.cli.top.keys import Key

# In characters. The hub refuses a longer prompt.
MAX_TEXT = 256 * 1024
_LAST_WORD = re.compile(r"\S*\s*\Z")
# How far back Ctrl-W looks.
_LONGEST_WORD = 500


@dataclass
class Editor:
    # The text on either side of the cursor.
    before: str = ""
    after: str = ""

    @property
    def text(self) -> str:
        return self.before + self.after

    def press(self, key: Key) -> None:
        before, after = self.before, self.after
        match key.name:
            case "left":
                self.before, self.after = before[:-1], before[-1:] + after
            case "right":
                self.before, self.after = before + after[:1], after[1:]
            case "home" | "ctrl+a":
                self.before, self.after = "", before + after
            case "end" | "ctrl+e":
                self.before, self.after = before + after, ""
            case "backspace":
                self.before = before[:-1]
            case "delete" | "ctrl+d":
                self.after = after[1:]
            case "ctrl+u":
                self.before = ""
            case "ctrl+k":
                self.after = ""
            case "ctrl+w":
                recent = before[-_LONGEST_WORD:]
                self.before = before[:-_LONGEST_WORD] + _LAST_WORD.sub("", recent, 1)
            case "ctrl+j":
                self._insert("\n")
            case _:
                self._insert(key.text)

    def _insert(self, text: str) -> None:
        if len(self.before) + len(self.after) + len(text) > MAX_TEXT:
            raise UserError(f"The text was cut short: it may have {MAX_TEXT:,} characters.")
        self.before += text

    def draw(self, label: str, width: int, room: int) -> list[Line]:
        """Returns at most `room` lines, including the line with the cursor."""
        reach = width * room
        *above, current = _lines(label + self.before[-reach:], width - 1)
        under, rest = self.after[:1], self.after[1:reach]
        if under in ("", "\n"):
            under, rest = " ", under + rest
        right, *below = _lines(rest, width, indent=current + visible(under))
        cursor = [Styled(current), Styled(visible(under), "inverse"), Styled(right)]
        lines = [*([Styled(line)] for line in above), cursor, *([Styled(line)] for line in below)]
        first = max(0, len(above) + 1 - room)
        return lines[first : first + room]


def _lines(text: str, width: int, indent: str = "") -> list[str]:
    """Split `text` into lines. `indent` uses up room on the first line, but is not returned."""
    shown = indent + visible(text.replace("\t", "    "), keep="\n")
    first, *others = (piece for line in shown.split("\n") for piece in chop(line, max(2, width)))
    return [first[len(indent) :], *others]
