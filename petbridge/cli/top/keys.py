"""Naming the keys that a terminal sends. No I/O."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from ding.terminal.input import PASTE_END, PASTE_START, Input, InputReader

_CURSOR = {"A": "up", "B": "down", "C": "right", "D": "left", "H": "home", "F": "end"}
_NUMBERED = {1: "home", 3: "delete", 4: "end", 5: "pageup", 6: "pagedown", 7: "home", 8: "end"}
_NAMES = {
    **{chr(code): f"ctrl+{chr(code + 96)}" for code in range(1, 27)},
    **{f"\x1b{kind}{final}": name for kind in "[O" for final, name in _CURSOR.items()},
    **{f"\x1b[{number}~": name for number, name in _NUMBERED.items()},
    "\r": "enter",
    "\t": "tab",
    "\x1b": "esc",
    "\x1b\r": "ctrl+j",
    "\x1b[Z": "shift+tab",
    "\x08": "backspace",
    "\x7f": "backspace",
}


class Key(NamedTuple):
    # A key's name such as "up" or "ctrl+u", the character itself, or "paste".
    name: str
    # The text that the key inserts, if any.
    text: str = ""
    # Whether the key arrived together with others, as in a paste without bracketed-paste marks.
    in_burst: bool = False


class Keyboard:
    def __init__(self) -> None:
        self._reader = InputReader()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._after_return = False

    @property
    def is_midway(self) -> bool:
        """Whether the last input may be Esc or the start of a sequence. `flush` decides which."""
        return bool(self._reader.held) and not self._reader.pasting

    def feed(self, data: bytes) -> list[Key]:
        return [key for piece in self._reader.feed(data) for key in self._keys(*piece)]

    def flush(self) -> list[Key]:
        return [key for piece in self._reader.flush() for key in self._keys(*piece)]

    def _keys(self, kind: Input, piece: bytes) -> Iterator[Key]:
        if kind is Input.PASTE:
            yield Key("paste", self._pasted(piece.removesuffix(PASTE_END)))
        elif kind is Input.KEY and piece != PASTE_START:
            text = self._decoder.decode(piece)
            if text in _NAMES:
                yield Key(_NAMES[text])
            elif not text.startswith(("\x1b[", "\x1bO")):
                for character in text:
                    name = _NAMES.get(character)
                    yield Key(name or character, "" if name else character, len(text) > 1)

    def _pasted(self, piece: bytes) -> str:
        """Decode a paste, turning CR and CRLF into LF even if a read ends between CR and LF."""
        text = self._decoder.decode(piece)
        whole = text.removeprefix("\n") if self._after_return else text
        self._after_return = text.endswith("\r")
        return whole.replace("\r\n", "\n").replace("\r", "\n")
