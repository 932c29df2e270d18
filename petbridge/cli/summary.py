"""`petbridge summary`."""

import re
import sys
from collections.abc import Iterator

import click

from ding.text import shorten, visible
from petbridge import client
from petbridge.cli.cells import Line, Styled, clip, clip_line, text_width
from petbridge.cli.listing import COLOURS, Json
from petbridge.cli.output import json_option, paint_line, print_json

# Seconds. A status bar must not wait for a hub that has stalled.
PATIENCE = 2
# Replaced in names: tmux treats `#` as markup, and other status bars treat `%` so.
_MARKUP = re.compile("[#%]")


@click.command()
@click.option("--tmux", is_flag=True, help="Colour it with tmux's own styles.")
@click.option(
    "--width", type=click.IntRange(10), default=60, show_default=True, help="The most columns."
)
@json_option
def command(tmux: bool, width: int, as_json: bool) -> None:
    """Print one line for a status bar: who waits, and how many agents are in each state.

    With no hub it prints "no hub" and exits 1.
    """
    try:
        summary = client.call("GET", "/summary", timeout=PATIENCE)
    except client.HubDown:
        if as_json:
            raise
        click.echo("no hub")
        sys.exit(1)
    if as_json:
        return print_json({key: summary[key] for key in ("counts", "waiting", "unread")})
    line = fit(summary, width)
    return click.echo("".join(map(_for_tmux, line)) if tmux else paint_line(line))


def fit(summary: Json, width: int) -> Line:
    """Returns the summary with as many waiting agents named, up to three, as fit in `width`."""
    wordings = [_joined(_parts(summary, names)) for names in (3, 2, 1, 0)]
    fitting = (line for line in wordings if sum(text_width(p.text) for p in line) <= width)
    return next(fitting, clip_line(wordings[-1], width))


def _parts(summary: Json, names: int) -> Iterator[Styled]:
    for state, count in summary["counts"].items():
        text = f"{count} {state}"
        if state == "waiting" and count and names:
            who = [clip(visible(shorten(name, 16)), 16) for name in summary["waiting"][:names]]
            text += f": {_MARKUP.sub('_', ', '.join(who))}{'…' * (count > names)}"
        if count:
            yield Styled(text, COLOURS[state])


def _joined(parts: Iterator[Styled]) -> Line:
    line = [piece for part in parts for piece in (Styled(" · "), part)]
    return line[1:] or [Styled("no agents", "dim")]


def _for_tmux(piece: Styled) -> str:
    if not piece.style:
        return piece.text
    style = "dim" if piece.style == "dim" else f"fg={piece.style}"
    return f"#[{style}]{piece.text}#[default]"
