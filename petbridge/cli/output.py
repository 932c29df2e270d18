"""How listings are printed: aligned columns for a person, `--json` for a program."""

import json
import math
import os
import sys
from collections.abc import Iterable, Sequence

import click

from ding.text import visible
from petbridge.cli.cells import Line
from petbridge.cli.cells import Styled as Styled
from petbridge.cli.table import lay_out

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


# The terminal's code for each word of a style.
_CODES = {"bold": "1", "dim": "2", "italic": "3", "underline": "4", "inverse": "7"} | {
    colour: str(code)
    for code, colour in enumerate(("red", "green", "yellow", "blue", "magenta", "cyan"), 31)
}


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False, default=_as_builtins))


def _as_builtins(value: object) -> object:
    import msgspec

    return msgspec.to_builtins(value)


def paint(text: str, style: str) -> str:
    """Wrap `text` in ANSI codes. `click.echo` strips them when the output is not a terminal."""
    if not style or os.environ.get("NO_COLOR"):
        return text
    return f"\x1b[{';'.join(_CODES.get(word, word) for word in style.split())}m{text}\x1b[0m"


def paint_line(line: Line) -> str:
    return "".join(paint(*piece) for piece in line)


def printable(message: str) -> str:
    """Spell out control characters, and indent later lines so none can pose as our own output."""
    return visible(message, keep="\n").replace("\n", "\n  ")


def terminal_width() -> float:
    """The width of standard output. Infinite for a pipe, so that each row stays on one line."""
    if not sys.stdout.isatty():
        return math.inf
    return os.get_terminal_size(sys.stdout.fileno()).columns or 80


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Styled]]) -> None:
    """Control characters in a cell are spelled out. On a narrow terminal the last column wraps."""
    cells = [[c if isinstance(c, Styled) else Styled(c, "") for c in row] for row in rows]
    print_blocks(lay_out(headings, cells, terminal_width()))


def print_blocks(blocks: Iterable[Iterable[Line]]) -> None:
    click.echo("\n".join(paint_line(line) for block in blocks for line in block))
