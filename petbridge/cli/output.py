"""How listings are printed: aligned columns for a person, `--json` for a program."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import click

from ding.text import visible

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Styled(NamedTuple):
    """A cell with one of click's colour names, or "dim"."""

    text: str
    style: str


def print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value)).decode())


def paint(text: str, style: str) -> str:
    """`click.echo` drops the colour again when the output is no terminal."""
    if not style or os.environ.get("NO_COLOR"):
        return text
    return click.style(text, dim=True) if style == "dim" else click.style(text, fg=style)


def printable(message: str) -> str:
    """Control characters are spelled out. Later lines are indented, so none can pose as ours."""
    return visible(message, keep="\n").replace("\n", "\n  ")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Styled]]) -> None:
    """Control characters in a cell are spelled out. Not rich: it takes 100 ms to import."""
    table = [[Styled(heading.upper(), "dim") for heading in headings]]
    for row in rows:
        cells = (cell if isinstance(cell, Styled) else Styled(cell, "") for cell in row)
        table.append([Styled(visible(text), style) for text, style in cells])
    widths = [max(text_width(cell.text) for cell in column) for column in zip(*table, strict=True)]
    for line in table:
        padded = (
            paint(text, style) + " " * (width - text_width(text))
            for (text, style), width in zip(line, widths, strict=True)
        )
        click.echo("  ".join(padded).rstrip())


def text_width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else 0 if unicodedata.combining(c) else 1
        for c in text
    )
