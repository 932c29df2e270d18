"""Answering a program's terminal queries, once each, however many clients are attached."""

import re

from ding.terminal.facts import Display
from ding.terminal.modes import ALTERNATE_SCREENS, DEFAULTS, SYNCHRONIZED
from ding.terminal.screen import Screen

# Any other mode would depend on the attached terminal, and the next terminal might lack it.
_SUPPORTED_MODES = {*DEFAULTS, *ALTERNATE_SCREENS, SYNCHRONIZED}
_PRIVATE_MODE = re.compile(rb"\x1b\[\?(\d{1,9})\$p")
_WINDOW = re.compile(rb"\x1b\[(\d+)(?:;\d)?t")
_RED_GREEN_BLUE = re.compile(r"rgb:([0-9a-f]{2})\w*/([0-9a-f]{2})\w*/([0-9a-f]{2})", re.IGNORECASE)
_UNKNOWN_COLOURS = {"10": "rgb:ffff/ffff/ffff", "11": "rgb:0000/0000/0000"}


def teach_colours(screen: Screen, display: Display) -> None:
    """Gives the screen a client's colours, so it answers colour queries as that terminal did."""
    for which, colour in (_UNKNOWN_COLOURS | display.colours).items():
        screen.feed(f"\x1b]{which};{colour}\x07".encode())


def answer(query: bytes, screen: Screen, display: Display) -> bytes:
    """The reply to a query. Empty where a terminal without the feature would not reply."""
    if query.startswith(b"\x1b]7501;"):
        return query
    if query.startswith((b"\x1b_", b"\x1b]52;")):  # no images, and no reading of the clipboard
        return b""
    if query == b"\x1b[?u" and not display.kitty_keys:
        return b""
    if query in (b"\x1b[>q", b"\x1b[>0q"):  # programs choose features by this name
        return b"\x1bP>|petbridge\x1b\\"
    if query == b"\x1b[?6n":
        return screen.feed(b"\x1b[6n").replace(b"[", b"[?")
    if query == b"\x1b[?996n":
        return b"\x1b[?997;%dn" % (2 if _is_light(display) else 1)
    if (mode := _PRIVATE_MODE.fullmatch(query)) and int(mode[1]) not in _SUPPORTED_MODES:
        return b"\x1b[?%s;0$y" % mode[1]
    if window := _WINDOW.fullmatch(query):
        return _window(int(window[1]), screen, display)
    reply = screen.feed(query)
    return b"\x1bP0+r\x1b\\" if not reply and query.startswith(b"\x1bP+q") else reply


def _window(question: int, screen: Screen, display: Display) -> bytes:
    width, height = display.cell_pixels
    sizes = {
        14: (screen.rows * height, screen.cols * width),
        16: (height, width),
        18: (screen.rows, screen.cols),
    }
    return b"\x1b[%d;%d;%dt" % (question - 10, *sizes[question]) if question in sizes else b""


def _is_light(display: Display) -> bool:
    found = _RED_GREEN_BLUE.match(display.colours.get("11", ""))
    return found is not None and sum(int(part, 16) for part in found.groups()) > 3 * 127
