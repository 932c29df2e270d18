"""Measuring, cutting and wrapping text by the columns that it takes on a terminal."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_WORD = re.compile(r" +|[^ ]+")


class Styled(NamedTuple):
    """A piece of text. `style` is words such as "bold yellow" or "dim", or raw SGR codes."""

    text: str
    style: str = ""


Line = list[Styled]


def text_width(text: str) -> int:
    return len(text) if text.isascii() else sum(width for _, width in _graphemes(text))


def _graphemes(text: str, start: int = 0) -> Iterator[tuple[str, int]]:
    """Yield each grapheme cluster, such as an emoji joined from several, and its width."""
    import wcwidth  # Slow to import.

    return ((each, max(wcwidth.wcswidth(each), 0)) for each in wcwidth.iter_graphemes(text, start))


def _fitting(text: str, width: int, start: int = 0) -> int:
    """Returns the end index of the longest slice from `start` that fits in `width` columns."""
    if text.isascii():
        return min(len(text), start + max(width, 0))
    for grapheme, size in _graphemes(text, start):
        if (width := width - size) < 0:
            break
        start += len(grapheme)
    return start


def clip(text: str, width: int) -> str:
    """Cut `text` to `width` columns, ending with an ellipsis if anything was cut."""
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
    """Split `text` into pieces of at most `width` columns, keeping every character."""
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
