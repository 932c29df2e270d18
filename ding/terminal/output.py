"""Cutting a program's output only between sequences, and picking out those that need handling."""

import re
from enum import Enum, auto

# The longest sequence that is buffered whole. An image or a clipboard write may be longer: it is
# passed on in pieces, and never treated as a query.
MAX_HELD = 64 << 10

_ESC = 0x1B
_END = rb"(?:\x07|\x1b\\)"
_BODY = rb"[^\x07\x1b]*+"
_QUERIES = (
    rb"\[(?:[>=]?0?c|\??[\d;]+n|\??\d*\$[puw]|>0?q|\?u|\?\d+m|\?[\d;]+S|[01]?x|[\d;]+\*y"
    rb"|(?:1[1345689]|2[01])(?:;\d)?t)",
    rb"Z",
    rb"P[$+]q" + _BODY + _END,
    rb"\](?:4|5|1\d|21|22|52|7501)(?=;)[^\x07\x1b?]*+(?<=[;=])\?" + _BODY + _END,
    rb"_G(?:[^\x07\x1b;]*,)?a=q" + _BODY + _END,
)
_NOTABLE = re.compile(
    # The lookahead rejects colour sequences at once, and most sequences are those.
    rb"\x1b(?!\[[\d;:]*+[mHK])(?:(?P<QUERY>" + b"|".join(_QUERIES) + rb")"
    rb"|(?P<REPORT>\]7501;" + _BODY + _END + rb")"
    rb"|(?P<LINK>\]8;" + _BODY + rb"(?:" + _END + rb"|(?=\x1b)))"
    rb"|(?P<MODE>\[\??[\d;]+[hl]|\[[<>=][\d;]*u|\[>[\d;]*m|\[\d* q|\[!p|[=>c]"
    rb"|\](?:4|1[012]|9;4);" + _BODY + _END + rb"))"
)
_STRING_END = re.compile(rb"[\x07\x18\x1b]")
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*|[ -/]*|[]P_^X]" + _BODY + rb"\x1b?)\Z")
_UNFINISHED_CHARACTER = re.compile(
    rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z"
)


class Kind(Enum):
    PLAIN = auto()
    LONG = auto()  # part of a string that is too long to hold, and draws no text
    LINK = auto()  # OSC 8
    QUERY = auto()
    REPORT = auto()  # OSC 7501
    MODE = auto()  # changes a terminal setting, which outlasts a redraw


class OutputReader:
    """Splits output between sequences, so a client can join, or a banner be drawn, at any split."""

    def __init__(self) -> None:
        self._held = b""
        self._in_long_string = False

    def feed(self, data: bytes) -> list[tuple[Kind, bytes]]:
        data = self._held + data
        if data.isascii() and _ESC not in data and not self._in_long_string:  # most echoes
            return [(Kind.PLAIN, data)]
        pieces = []
        position = 0
        if self._in_long_string:
            terminator = _STRING_END.search(data)
            position = terminator.start() if terminator else len(data)
            self._in_long_string = terminator is None
            pieces.append((Kind.LONG, data[:position]))
        end = max(position, _whole_length(data))
        for found in _NOTABLE.finditer(data, position, end) if _ESC in data else ():
            if found.start() > position:
                pieces.append((Kind.PLAIN, data[position : found.start()]))
            pieces.append((Kind[found.lastgroup or ""], found[0]))
            position = found.end()
        if end > position:
            pieces.append((Kind.PLAIN, data[position:end]))
        self._held = data[end:]
        if len(self._held) > MAX_HELD:
            self._in_long_string = self._held[1:2] in b"]P_^X"
            self._held = b"\x1b" if data.endswith(b"\x1b") else b""
            pieces.append((Kind.LONG, data[end : len(data) - len(self._held)]))
        return pieces


def _whole_length(data: bytes) -> int:
    last = data.rfind(b"\x1b")
    if last >= 0:
        # A final ESC may be half of a string's terminator.
        before = data.rfind(b"\x1b", 0, last) if last == len(data) - 1 else -1
        for start in (before, last):
            if start >= 0 and _UNFINISHED.match(data, start):
                return start
    character = _UNFINISHED_CHARACTER.search(data, max(0, len(data) - 3))
    return character.start() if character else len(data)
