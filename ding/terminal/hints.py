"""Telling a hint in an input box from a draft by who could have put it there. No I/O.

Hints vary with the program's version, mode, theme and width, so their look is not enough. But the
cursor sits at the start of a hint, and only a key can move it to the start of a draft. So text that
appears after the cursor, when no key has been typed since the box was empty, is a hint.
"""

import math

from ding.terminal.view import Contents

# How long a program may take to draw what a key did.
DRAW_SECONDS = 2.0
_REMEMBERED = 64


class Hints:
    def __init__(self) -> None:
        self._touched = False
        self._drawn_at = -math.inf
        # Whether each recent text was a hint. A hint comes back when a draft is deleted, and a
        # draft when the program restores one that it had put aside.
        self._known: dict[str, bool] = {}

    def saw_keys(self, now: float, *, entered: bool) -> None:
        """Notes typed keys. They take a moment to be drawn, but Enter leaves nothing to draw."""
        self._touched, self._drawn_at = True, now if entered else now + DRAW_SECONDS

    def is_empty(self, box: Contents, now: float, *, looks_empty: bool) -> bool:
        """Whether the box holds no draft. Call it on every read of the box, to learn the hints."""
        if box.at_start:
            hint = self._known.pop(box.text, looks_empty or not self._touched)
        else:
            hint = False  # even if the text is a known hint: a suggestion can be accepted
        if box.text:
            self._known[box.text] = hint
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        empty = looks_empty or (hint and bool(box.text))
        self._touched = not empty or (self._touched and now < self._drawn_at)
        return empty
