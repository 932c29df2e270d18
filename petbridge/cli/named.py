"""What the commands that take an agent's NAME share. Quick to import."""

import os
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

# A timeout long enough for an agent that is slow to exit.
SLOW_SECONDS = 180
# The timeout of calls that may wait for a worktree's setup or teardown, which the hub limits.
WORK_SECONDS = 86400


def agent_path(name: str, rest: str = "") -> str:
    """Returns the path of an agent's route. The hub resolves the name."""
    name = name.strip()
    if not name or "/" in name:
        raise UserError(f"No agent is called {name[:60]!r}. `petbridge ls` lists them.")
    return f"/agents/{quote(name, safe='', errors='replace')}{rest}"


def keys_of(name: str) -> list[str]:
    """Asks the hub which listed agents a name means. Raises HubRefused if it means none."""
    query = quote(name.strip(), safe="", errors="replace")
    return list(client.call("GET", f"/keys?name={query}")["keys"])


def keys_if_any(name: str) -> list[str]:
    """As `keys_of`, for an argument that need not be an agent's name."""
    try:
        return keys_of(name)
    except client.HubRefused:
        return []


def caller() -> Json:
    """The names of the set variables, so the hub can refuse an agent what only a person may do."""
    return {"callerVariables": [name for name, value in os.environ.items() if value]}


def refuse_inside_an_agent(doing: str) -> None:
    """Raise if an agent runs this command. Where a route gets `caller()`, the hub checks this."""
    from petbridge.connectors.environment import agent_marks

    if mark := next((name for name in agent_marks() if os.environ.get(name)), None):
        raise UserError(f"{mark} is set, so an agent is running this. Only the user can {doing}.")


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
    """A click callback that parses a span such as `30s` or `2h` into seconds."""
    try:
        return None if text is None else parse_span(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def print_content(text: str) -> None:
    """Print an agent's text: unescaped in a pipe, control characters spelled out on a terminal."""
    if text:
        shown = visible(text, keep="\n\t") if sys.stdout.isatty() else text
        click.echo(shown.removesuffix("\n").encode(errors="replace"))


def tell(sentence: str) -> None:
    """Print a note for the person on standard error, unless it is empty."""
    if sentence:
        click.echo(visible(sentence), err=True)
