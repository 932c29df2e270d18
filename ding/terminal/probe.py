"""What a client asks its own terminal before it attaches, and what the replies say."""

import re
from dataclasses import dataclass, field

from ding.terminal.modes import DEFAULTS

_COLOURS = ("10", "11", *(f"4;{index}" for index in range(16)))
# Every terminal answers the last query (device attributes), so that reply ends the wait.
COLOUR_QUESTIONS = "".join(f"\x1b]{which};?\x1b\\" for which in _COLOURS).encode() + b"\x1b[c"
MODE_QUESTIONS = b"\x1b[?u" + b"".join(b"\x1b[?%d$p" % number for number in DEFAULTS)

_COLOUR = re.compile(rb"\x1b\](1[01]|4;\d{1,3});(rgb:[0-9a-fA-F/]{5,14})[\x07\x1b]")
_MODE = re.compile(rb"\x1b\[\?(\d{1,9});([12])\$y")
_KEYBOARD = re.compile(rb"\x1b\[\?(\d{1,9})u")


@dataclass
class Findings:
    colours: dict[str, str] = field(default_factory=dict)
    modes: dict[int, bool] = field(default_factory=dict)
    keyboard_flags: int | None = None
    complete: bool = False

    def learn(self, reply: bytes) -> None:
        if found := _COLOUR.match(reply):
            self.colours[found[1].decode()] = found[2].decode()
        elif found := _MODE.match(reply):
            self.modes[int(found[1])] = found[2] == b"1"
        elif found := _KEYBOARD.match(reply):
            self.keyboard_flags = int(found[1])
        elif reply.endswith(b"c"):
            self.complete = True
