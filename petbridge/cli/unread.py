"""`petbridge unread`."""

import time

import click

from ding.text import shorten
from petbridge import client
from petbridge.cli import listing
from petbridge.cli.listing import Json
from petbridge.cli.output import Styled, json_option, paint, print_json, print_table
from petbridge.core.keys import full_name, project_of
from petbridge.core.times import epoch, format_span

_COLOURS = {"needs-attention": "yellow", "error": "red", "completed": "green"}


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List every unread notification, newest first, also of agents that have left."""
    agents = client.call("GET", "/agents")["agents"]
    names = {a["key"]: full_name(a["key"], a["name"], a["host"]) for a in agents}
    unread = listing.read_unread()
    for each in unread:
        listed = names.get(listing.owner_of(each))
        each |= {"name": listed or _name_of(each), "listed": listed is not None}
    if as_json:
        print_json(unread)
    elif unread:
        now = time.time()
        print_table(("id", "age", "name", "status", "message"), (_row(n, now) for n in unread))
        click.echo(paint("`petbridge ack NAME`, `ack ID` or `ack --all` clears.", "dim"), err=True)
    else:
        click.echo("Nothing is unread.")


def _name_of(notification: Json) -> str:
    return notification["task"] or project_of(notification["workspace"]) or notification["source"]


def _row(notification: Json, now: float) -> list[str | Styled]:
    name, status = shorten(notification["name"], 32), notification["status"]
    return [
        Styled(notification["id"], "dim"),
        format_span(now - epoch(notification["time"])),
        name if notification["listed"] else Styled(f"{name} (not listed)", "dim"),
        Styled(shorten(status, 20), _COLOURS.get(status, "")),
        shorten(notification["message"] or notification["title"], 500),
    ]
