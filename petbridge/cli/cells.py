"""Measuring, cutting and wrapping text by the columns that it takes on a terminal."""

import re
import unicodedata
from typing import NamedTuple

_WORD = re.compile(r" +|[^ ]+")


class Styled(NamedTuple):
    """`style` is words such as "bold yellow" or "dim", or a terminal's own codes."""

    text: str
    style: str = ""


Line = list[Styled]


def text_width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _fitting(text: str, width: int, start: int = 0) -> int:
    """Where the longest piece from `start` that fits `width` ends."""
    for place in range(start, len(text)):
        width -= _character_width(text[place])
        if width < 0:
            return place
    return len(text)


def clip(text: str, width: int) -> str:
    """With an ellipsis where anything is cut."""
    if _fitting(text, width) == len(text):
        return text
    return text[: _fitting(text, width - 1)] + "…" if width > 0 else ""


def clip_line(line: Line, width: int) -> Line:
    if sum(text_width(piece.text) for piece in line) <= width:
        return line
    clipped: Line = []
    for text, style in line:
        if text_width(text) >= width:
            return [*clipped, Styled(clip(f"{text} ", width), style)]
        clipped.append(Styled(text, style))
        width -= text_width(text)
    return clipped


def chop(text: str, width: int) -> list[str]:
    """Into pieces of at most `width` columns that join up to the very same text."""
    if text.isascii():
        return [text[start : start + width] for start in range(0, len(text), width)] or [""]
    pieces, start = [], 0
    while start < len(text):
        end = max(start + 1, _fitting(text, width, start))
        pieces.append(text[start:end])
        start = end
    return pieces


def wrap(text: str, width: int) -> list[str]:
    """Break one line at its spaces. A word that is too long for a line is chopped."""
    lines, line, used = [], "", 0
    for word in _WORD.findall(text):
        size = text_width(word)
        if used + size <= width:
            line, used = line + word, used + size
            continue
        if line.strip():
            lines.append(line.rstrip())
        *whole, line = chop(word.strip(" "), width)
        lines += whole
        used = text_width(line)
    return [*lines, line] if line or not lines else lines
