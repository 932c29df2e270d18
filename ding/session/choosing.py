"""Choosing an option in a session's menu, only while the same dialog is open. Blocking calls."""

import hashlib
import re
import time
from pathlib import Path
from typing import NamedTuple

from ding.session import control, screens, wire
from ding.session.wire import IGNORED_AFTER
from ding.terminal.menu import Menu, read_menu

# How long a program may take, in total, to move its selection cursor to the option.
PATIENCE = 5.0
_LOOK_AGAIN = 0.02
# An option that matches this is a text field, in which Enter alone does nothing.
_CHOSEN_BY_ESC = re.compile(r"\(Esc to \w+\)\s*$")
_CHANGED = "The dialog changed first, so nothing was chosen."
_TOO_SLOW = "The cursor did not reach that option in time, so nothing was chosen."


class Dialog(NamedTuple):
    menu: Menu
    # Identifies this appearance of the dialog. An identical one shown later has another identity.
    identity: str


def dialog_in(screen: wire.Snapshot) -> Dialog | None:
    menu = read_menu(screen.lines()) if screen.view == "dialog" and screen.occasion else None
    if menu is None:
        return None
    return Dialog(
        menu, hashlib.sha256(f"{screen.occasion} {menu.wording}".encode()).hexdigest()[:16]
    )


def choose(home: Path, name: str, identity: str, index: int) -> None:
    """Move the selection cursor to option `index`, check that it got there, and press Enter.

    Each key carries the digest of the screen before it. After UserError nothing was chosen, unless
    the session host stopped answering.
    """
    deadline, screen = time.monotonic() + PATIENCE, screens.look(home, name)
    # The option selected at the last key. Until the selection moves, a second key could overshoot.
    moved_from, repeat_at = None, 0.0
    while (dialog := dialog_in(screen)) and dialog.identity == identity:
        if time.monotonic() > deadline:
            raise control.ScreenChanged(_TOO_SLOW)
        marked = dialog.menu.marked
        key = "return" if marked == index else "down" if marked < index else "up"
        if _CHOSEN_BY_ESC.search(" ".join(dialog.menu.options[index])):
            key = "escape"
        try:
            if screen.drawn and (marked != moved_from or time.monotonic() > repeat_at):
                screen = screens.press(home, name, screen.digest, [("key", key)])
                if key in ("return", "escape"):
                    return
                moved_from, repeat_at = marked, time.monotonic() + IGNORED_AFTER
                continue
        except control.ScreenChanged:
            pass  # Perhaps only an age or a count changed, so read the screen again.
        time.sleep(_LOOK_AGAIN)
        screen = screens.look(home, name)
    raise control.ScreenChanged(_CHANGED)
