"""Telling apart what a terminal sends: keys, pastes, its own reports, and the detach key."""

import re
from enum import Enum, auto

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"
_MAX_HELD = 4096
_ESC, _CTRL_BACKSLASH = 0x1B, 0x1C

_SEQUENCE = re.compile(
    rb"\x1b\[M[ -\xff]{3}"  # a mouse report in the oldest encoding
    rb"|\x1b\[(?!M)[0-?]*[ -/]*[@-~]"
    rb"|\x1b(?:\]\d|P[\d>!]|_G)[^\x07\x1b]*(?:\x07|\x1b\\)"
    rb"|\x1bO[ -~]"
)
_UNFINISHED = re.compile(
    rb"\x1b(?:\[M[ -\xff]{0,2}|\[[0-?]*[ -/]*|(?:\]\d|P[\d>!]|_G)[^\x07\x1b]*\x1b?|[]P_O])?\Z"
)
_TEXT = re.compile(rb"\x1b?[^\x1b\x1c]*")
_REPLY = re.compile(
    # Not CSI 1;2R to 1;16R, which are F3 with modifiers.
    rb"\x1b(?:\[(?:[?>][\d;]*c|\?\d+u|\??[\d;]+\$y|[\d;]+t|0n|(?!1;(?:[2-9]|1[0-6])R)\??\d+;[\d;]+R)"
    rb"|\](?:4|1\d);|P)"
)
_REPORT = re.compile(rb"\x1b(?:\[(?:[IO]|M...|<?[\d;-]+[Mm]|\?[\d;]+n)\Z|[]_])", re.DOTALL)
_KITTY_KEY = re.compile(
    rb"\x1b\[(\d{1,9})(?::\d*(?::(\d{1,9}))?)?(?:;(\d{0,9})(?::(\d))?(?:;[\d:]*)?)?([u~A-S])"
)
_OTHER_KEYS_DETACH = (b"\x1b[27;5;92~",)  # xterm's modifyOtherKeys
_BACKSLASH, _CTRL, _LOCKS = 92, 4, 64 | 128
_MODIFIER_KEYS = (*range(57358, 57361), *range(57441, 57455))


class Input(Enum):
    KEY = auto()
    PASTE = auto()  # what follows PASTE_START (a KEY), up to and including PASTE_END
    DETACH = auto()
    REPORT = auto()  # focus, mouse or a key release: passed to the program, but not typing
    REPLY = auto()  # a reply to our own query; the program's queries never reach a terminal


class InputReader:
    def __init__(self) -> None:
        self.held = b""
        self.pasting = False

    def feed(self, data: bytes) -> list[tuple[Input, bytes]]:
        data, self.held = self.held + data, b""
        if data and _ESC not in data and _CTRL_BACKSLASH not in data and not self.pasting:
            return [(Input.KEY, data)]
        pieces = []
        position = 0
        while position < len(data):
            piece = self._paste(data, position) if self.pasting else self._next(data, position)
            if piece is None:
                self.held = data[position:]
                break
            pieces.append(piece)
            position += len(piece[1])
        return pieces

    def flush(self) -> list[tuple[Input, bytes]]:
        """Call it when no more input came: the held start of a sequence was a key, such as Esc."""
        held, self.held = self.held, b""
        if self.pasting:  # the paste's end was lost, and an open paste would swallow the detach key
            self.pasting = False
            return [(Input.PASTE, PASTE_END)]
        return [(Input.KEY, held)] if held else []

    def _next(self, data: bytes, position: int) -> tuple[Input, bytes] | None:
        if data[position] == _CTRL_BACKSLASH:
            return Input.DETACH, b"\x1c"
        if found := _SEQUENCE.match(data, position):
            self.pasting = found[0] == PASTE_START
            return _kind(found[0]), found[0]
        if len(data) - position < _MAX_HELD and _UNFINISHED.match(data, position):
            return None
        text = _TEXT.match(data, position)
        assert text
        return Input.KEY, text[0]

    def _paste(self, data: bytes, position: int) -> tuple[Input, bytes] | None:
        if (end := data.find(PASTE_END, position)) >= 0:
            self.pasting = False
            return Input.PASTE, data[position : end + len(PASTE_END)]
        end = data.rfind(b"\x1b", position)
        if end < 0 or not PASTE_END.startswith(data[end:]):
            end = len(data)
        return (Input.PASTE, data[position:end]) if end > position else None


def _kind(sequence: bytes) -> Input:
    if _REPLY.match(sequence):
        return Input.REPLY
    if _REPORT.match(sequence):
        return Input.REPORT
    if key := _KITTY_KEY.fullmatch(sequence):
        code, base_layout, modifiers, event = (int(field or 0) for field in key.groups()[:4])
        if event == 3 or code in _MODIFIER_KEYS:
            return Input.REPORT
        # The physical key counts only on a layout with no Latin letters, such as Russian.
        backslash = code == _BACKSLASH or (base_layout == _BACKSLASH and code > 0x24F)
        if key[5] == b"u" and backslash and (modifiers - 1) & ~_LOCKS == _CTRL:
            return Input.DETACH
    return Input.DETACH if sequence in _OTHER_KEYS_DETACH else Input.KEY
