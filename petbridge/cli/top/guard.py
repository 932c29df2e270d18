"""Tracks which request is on screen, and for how long it has been. No I/O.

A key answers only the request that was last drawn, and only once there was time to see it.
"""

import math

from ding.errors import UserError
from petbridge.cli.listing import Json
from petbridge.cli.top.keys import Key
from petbridge.cli.top.scroll import Scroll

# Seconds that a request must have been on screen before a key can answer it.
READING = 0.5
# The same for a request that replaced another by itself, since a key may be meant for the old one.
READING_A_SUCCESSOR = 1.5


def content_of(request: Json | None) -> tuple[object, ...] | None:
    """The parts of a request that a person reads. If any changes, the request counts as unseen."""
    if request is None:
        return None
    return tuple(request[part] for part in ("id", "kind", "tool", "cwd", "detail", "questions"))


class AnswerGuard:
    def __init__(self) -> None:
        self.scroll = Scroll()
        self.ready_at = math.inf
        self._content: tuple[object, ...] | None = None
        self._question = 0
        self._last_shown_at = -math.inf

    def show(self, request: Json | None, question: int, now: float) -> None:
        """Called as each frame is drawn, with the request in it, if any."""
        content = content_of(request)
        if content != self._content:
            is_successor = now - self._last_shown_at < READING_A_SUCCESSOR
            self._begin(now + (READING_A_SUCCESSOR if is_successor else READING))
        elif question != self._question:
            self._begin(now + READING)
        self._content, self._question = content, question
        if request is None:
            self.ready_at = math.inf
        else:
            self._last_shown_at = now

    def look_away(self) -> None:
        """Forget the shown request: the person moved on, so their next key is not meant for it."""
        self._content, self.ready_at, self._last_shown_at = None, math.inf, -math.inf

    def check(self, request: Json, question: int, key: Key, now: float) -> None:
        """Raises UserError unless `key` may answer. Each early key adds to the wait."""
        is_shown = (content_of(request), question) == (self._content, self._question)
        if is_shown and now >= self.ready_at and not key.in_burst:
            return
        # Extend the wait, so that a key that is held down never answers.
        self.ready_at = max(self.ready_at, now + 2 * READING)
        raise UserError("Nothing was decided: this has only just appeared. Read it, then answer.")

    def _begin(self, ready_at: float) -> None:
        self.ready_at, self.scroll = ready_at, Scroll()
