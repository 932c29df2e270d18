"""What the commands that take an agent's NAME share. Quick to import."""

import sys
from typing import Any
from urllib.parse import quote

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client
from petbridge.core.keys import full_name
from petbridge.core.times import parse_span

Json = dict[str, Any]

# Enough for a launch, a merge, or an agent that is slow to end.
SLOW_SECONDS = 180


def agent_path(name: str, rest: str = "") -> str:
    """The hub resolves the name."""
    name = name.strip()
    if not name or "/" in name:
        raise UserError(f"No agent is called {name[:60]!r}. `petbridge ls` lists them.")
    return f"/agents/{quote(name, safe='', errors='replace')}{rest}"


def _names(route: str, begun: str) -> list[str]:
    try:
        listed = client.call("GET", route, timeout=1)["agents"]
    except UserError:
        return []
    names = (full_name(a.get("key", ""), a["name"], a.get("host", "")) for a in listed)
    return [name for name in names if name.startswith(begun)]


def complete_running(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return _names("/agents", begun)


def complete_ended(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return _names("/resumable", begun)


def complete_any(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return list(dict.fromkeys(_names("/agents", begun) + _names("/resumable", begun)))


def span(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    """An option's callback: seconds, from `30s` or `2h`."""
    try:
        return None if text is None else parse_span(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def print_content(text: str) -> None:
    """Exact in a pipe. On a terminal, control characters are spelled out."""
    if text:
        shown = visible(text, keep="\n\t") if sys.stdout.isatty() else text
        click.echo(shown.removesuffix("\n").encode(errors="replace"))


def tell(sentence: str) -> None:
    """For the person, so not on standard output."""
    if sentence:
        click.echo(visible(sentence), err=True)
