"""The terminal while `top` runs: raw input, and output that redraws only the lines that changed."""

import os
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from petbridge.cli.cells import Line
from petbridge.cli.output import paint_line

STDIN = 0
# The alternate screen, no cursor, no wrapping, and bracketed paste so that a pasted "y" is text.
_ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h"
_LEAVE = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l"


class Terminal:
    def __init__(self) -> None:
        self._shown: dict[int, str] = {}

    def size(self) -> tuple[int, int]:
        columns, lines = os.get_terminal_size(STDIN)
        return columns or 80, lines or 24

    def show(self, frame: list[Line]) -> None:
        painted = dict(enumerate(map(paint_line, frame), 1))
        changed = (row for row, text in painted.items() if self._shown.get(row) != text)
        _write("".join(f"\x1b[{row}H\x1b[2K{painted[row]}" for row in changed))
        self._shown = painted

    def forget(self) -> None:
        """Make the next frame redraw every line."""
        self._shown = {}

    def ring(self) -> None:
        _write("\a")


@contextmanager
def borrow_terminal() -> Iterator[Terminal]:
    """Enter raw mode and the alternate screen, and restore the terminal afterwards.

    Ctrl-Z does not suspend: a suspended `top` would still be an approver, and hold requests unseen.
    """
    before = termios.tcgetattr(STDIN)
    try:
        # This also drops what was typed ahead, which was meant for something else.
        tty.setraw(STDIN, termios.TCSAFLUSH)
        _write(_ENTER)
        yield Terminal()
    finally:
        with suppress(OSError, termios.error):
            _write(_LEAVE)
            termios.tcsetattr(STDIN, termios.TCSADRAIN, before)


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()
