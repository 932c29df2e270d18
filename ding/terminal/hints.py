"""Telling a hint in an input box from a draft by who could have put it there. No I/O.

Hints vary with the program's version, mode, theme and width, so their look is not enough. But a
cursor stands before a hint, and only a key can bring it to stand before a draft. So text that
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
        # draft when it is fetched from a stash.
        self._known: dict[str, bool] = {}

    def saw_keys(self, now: float, *, entered: bool) -> None:
        """A box that is empty after Enter has been sent, so there is nothing left to draw."""
        self._touched, self._drawn_at = True, now if entered else now + DRAW_SECONDS

    def is_empty(self, box: Contents, now: float, *, looks_empty: bool) -> bool:
        """Call it for each look at the box, since it learns from them."""
        if box.at_start:
            hint = self._known.pop(box.text, looks_empty or not self._touched)
        else:
            hint = False  # even a known one: a suggestion can be accepted
        if box.text:
            self._known[box.text] = hint
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        empty = looks_empty or (hint and bool(box.text))
        self._touched = not empty or (self._touched and now < self._drawn_at)
        return empty
