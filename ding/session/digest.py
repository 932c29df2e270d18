"""The digest that ties a person's keys to the screen that they were shown.

A digest identifies one appearance of a screen. It expires for good when the screen changes or
anything is typed, so an identical screen shown later has a different digest. Spinners and clocks do
not count as changes, or no key could be pressed while one runs.
"""

import hashlib
import os
import re

from ding.terminal.emulator import Emulator
from ding.terminal.facts import View
from ding.terminal.runs import Row
from ding.terminal.styled import styled_rows

# No dialog is open in these views. Their text may stream, and a draft changes only by keys.
_WITHOUT_DIALOG = ("working", "empty", "draft")
_SPINNER = r"[⠀-⣿✢✳✶✻✽◐-◓◴-◷]|[■⬝]{4,}|^\s*[·*|/\\-](?= )|(?<= )[|/\\-]\s*$"
_CLOCK = r"(?<![\w./-])(?:(?:\d+(?:\.\d)?[hms] ?)+|\d\d?(?::\d\d){1,2})(?![\w./-])"
_ANIMATION = re.compile(f"{_SPINNER}|{_CLOCK}")
# The bullet before a running tool call. Further right, the same bullet marks a menu's selection.
_BLINKING = ("●", "⏺", "•", "◦")


class ScreenDigest:
    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator
        self._digest = ""
        self._essence: object = None
        # How many of the digests that were given out have expired.
        self.lapses = 0

    def current(self, view: View) -> str:
        self.follow(view)
        if not self._digest:
            self._essence = self._read(view)
            salted = os.urandom(16) + repr(self._essence).encode()
            self._digest = hashlib.sha256(salted).hexdigest()[:24]
        return self._digest

    def follow(self, view: View) -> None:
        """Expires the digest if the screen changed. Call it after output; free with no digest."""
        if self._digest and self._read(view) != self._essence:
            self.lapse()

    def lapse(self) -> None:
        self.lapses += bool(self._digest)
        self._digest = ""

    def blocks(self) -> list[int]:
        """The `count` of each of the program's reports whose state is `blocked`."""
        reports = self._emulator.reports
        return [r.count for r in (reports.main, *reports.others) if r and r.state == "blocked"]

    def _read(self, view: View) -> object:
        """The parts of the screen's state that must not change if a key is to keep its meaning."""
        blocks = self.blocks()
        if view in _WITHOUT_DIALOG and not blocks:
            return view
        return blocks, [without_animation(row) for row in styled_rows(self._emulator.screen)]


def without_animation(row: Row) -> object:
    """A row's text and styles, without spinners, clocks or blinking bullets.

    Colour is kept, since it may be all that marks a selection. In a row with a spinner or a clock
    it is dropped, since it may shimmer there.
    """
    text = "".join(run.text for run in row)
    if _ANIMATION.search(text):
        return _ANIMATION.sub("", text.lstrip("".join(_BLINKING))).split()
    styles = [(run.fg, run.bg, run.effects) for run in row for c in run.text if c != " "]
    if text.startswith(_BLINKING):
        return text[1:].split(), styles[1:]
    return text.split(), styles
