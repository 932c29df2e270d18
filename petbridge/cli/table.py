"""Laying rows out in columns that fit a terminal. No I/O."""

from collections.abc import Sequence

from ding.text import visible
from petbridge.cli.cells import Line, Styled, clip, text_width, wrap

GAP = 2
# With less room than this, a last column that does not fit goes under its row.
ROOM_BESIDE = 40
# The first column is never cut to fewer characters than this.
_SHORTEST_NAME = 8


def lay_out(
    headings: Sequence[str],
    rows: Sequence[Sequence[Styled]],
    width: float,
    *,
    spare: Sequence[str] | None = None,
    one_line: bool = False,
) -> list[list[Line]]:
    """Returns blocks of lines: one for the headings, then one for each row. The last column wraps,
    or is cut if `one_line` is set.

    Other columns stay whole, unless `spare` is given. Then the columns that it names are left
    out in its order until the rest fit, and after that the first column is cut.
    """
    table = [[Styled(heading.upper(), "dim") for heading in headings]]
    table += [[Styled(visible(text), style) for text, style in row] for row in rows]
    *sizes, last = [max(text_width(c.text) for c in column) for column in zip(*table, strict=True)]
    widths = dict(enumerate(sizes))
    if spare is not None:
        _narrow(widths, [headings.index(name) for name in spare if name in headings], width)
    indent = sum(widths.values()) + GAP * len(widths)
    beside = width - indent >= min(last, ROOM_BESIDE)
    indent = indent if beside else GAP
    room = int(max(2, min(width - indent, last)))

    blocks: list[list[Line]] = []
    for row in table:
        text, style = row[-1]
        fits = text_width(text) <= room
        pieces = [text] if fits else [clip(text, room)] if one_line else wrap(text, room)
        first = _padded(row, widths)
        if beside:
            first.append(Styled(pieces.pop(0), style))
        below = [[Styled(" " * indent), Styled(piece, style)] for piece in pieces if piece]
        blocks.append([_stripped(first), *(below if blocks else ())])
    return blocks


def _narrow(widths: dict[int, int], spare: list[int], width: float) -> None:
    def excess() -> float:
        return sum(widths.values()) + GAP * (len(widths) - 1) - width

    for column in spare:
        if excess() > 0:
            widths.pop(column, None)
    if excess() > 0:
        widths[0] = max(min(widths[0], _SHORTEST_NAME), widths[0] - int(excess()))


def _padded(row: Sequence[Styled], widths: dict[int, int]) -> Line:
    line = []
    for column, width in widths.items():
        text = clip(row[column].text, width)
        line += [Styled(text, row[column].style), Styled(" " * (width + GAP - text_width(text)))]
    return line


def _stripped(line: Line) -> Line:
    while line and not line[-1].text.strip():
        line.pop()
    return line
