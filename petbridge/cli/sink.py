"""`petbridge sink`."""

import time
from typing import Any
from urllib.parse import quote

import click

from ding.errors import UserError
from petbridge import client
from petbridge.cli.output import Styled, json_option, paint, print_json, print_table
from petbridge.core.times import epoch, format_span

NO_SINKS = "The hub has no sinks. Add a [[sink]] table to its config and restart it."
# Longer than any sink's own timeout is likely to be.
TRIAL_TIMEOUT = 120.0


@click.group()
def command() -> None:
    """List and test sinks: webhooks, XiaoZhi robots, ntfy and the desktop."""


@command.command()
@json_option
def ls(as_json: bool) -> None:
    """Show each sink and its outbox."""
    sinks = client.call("GET", "/sinks")["sinks"]
    if as_json:
        print_json(sinks)
    elif sinks:
        headings = ["name", "kind", "waiting", "sent", "set aside", "dropped", "last sent", "state"]
        print_table(headings, map(_row, sinks))
    else:
        click.echo(NO_SINKS)


@command.command()
@click.argument("name", required=False)
def test(name: str | None) -> None:
    """Send a trial message to the sink NAME, or to each. Filters and delays do not apply."""
    names = [name] if name else [sink["name"] for sink in client.call("GET", "/sinks")["sinks"]]
    if not names:
        raise UserError(NO_SINKS)
    failed = False
    for each in names:
        tried = client.call("POST", _path(each, "test"), timeout=TRIAL_TIMEOUT)
        failed |= not tried["delivered"]
        said = paint("sent", "green") if tried["delivered"] else paint(tried["cause"], "red")
        click.echo(f"{each}: {said}")
        if hint := tried.get("hint"):
            click.echo(hint, err=True)
    if failed:
        raise SystemExit(1)


@command.command()
@click.argument("name")
def retry(name: str) -> None:
    """Queue again what the sink NAME refused."""
    click.echo(f"{name}: {client.call('POST', _path(name, 'retry'))['count']} queued again")


def _path(name: str, action: str) -> str:
    return f"/sinks/{quote(name, safe='', errors='replace')}/{action}"


def _row(sink: dict[str, Any]) -> list[str | Styled]:
    counts = [str(sink[key]) for key in ("depth", "delivered", "setAside", "dropped")]
    last = sink["lastSuccessAt"]
    age = f"{format_span(time.time() - epoch(last))} ago" if last else Styled("never", "dim")
    if sink["lastError"]:
        state = Styled(sink["lastError"], "red")
    else:
        state = Styled("quiet hours", "yellow") if sink["quiet"] else Styled("ok", "green")
    return [sink["name"], sink["kind"], *counts, age, state]
