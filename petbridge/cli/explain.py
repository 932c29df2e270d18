"""`petbridge explain`."""

import sys
import time
from urllib.parse import quote

import click

from ding.text import visible
from petbridge import client
from petbridge.cli import listing
from petbridge.cli.far import run_there
from petbridge.cli.listing import COLOURS, Json
from petbridge.cli.named import complete_running
from petbridge.cli.output import Styled, json_option, paint, print_json, print_table
from petbridge.core.keys import LINKED
from petbridge.core.times import epoch, format_span
from petbridge.mail.reached import reached_by_hub
from petbridge.peers.ssh.names import split_key

# What to print for an agent that has no witnesses on this hub, by the prefix of its key.
_NO_WITNESSES = {
    "event": "Its state is that of the last event that was posted for it.",
    "task": "It is a task: its state comes from its worker. See `petbridge task status`.",
    "fleet": "Its own hub weighs its witnesses: run `petbridge explain` there.",
}


@click.command()
@click.argument("name", shell_complete=complete_running)
@json_option
def command(name: str, as_json: bool) -> None:
    """Show what each witness says of an agent, which one won, and why its mail is held."""
    agent = listing.find(name)
    if agent["key"].startswith(LINKED):
        host, key = split_key(agent["key"])
        sys.exit(run_there(host, ["explain", *["--json"] * as_json, "--", key]))
    no_witnesses = _NO_WITNESSES.get(agent["key"].partition(":")[0])
    found: Json = {"witnesses": [], "gate": None}
    if not no_witnesses:
        found = client.call("GET", f"/witnesses?key={quote(agent['key'], safe='')}")
        reached = (each for each in reached_by_hub() if each["key"] == agent["key"])
        found["gate"] = next((each["held"] or None for each in reached), found["gate"])
    if as_json:
        return print_json({"agent": agent, "witnesses": found["witnesses"], "gate": found["gate"]})
    now, state = time.time(), paint(agent["state"], COLOURS[agent["state"]])
    who = visible(f"{agent['name']} ({agent['source']})")
    click.echo(f"{who}: {state} for {format_span(now - epoch(agent['since']))}\n")
    if no_witnesses:
        return click.echo(no_witnesses)
    rows = [_row(statement, now) for statement in found["witnesses"]]
    print_table(["witness", "says", "age", "evidence"], rows)
    if not any(statement["won"] for statement in found["witnesses"]):
        click.echo("\nNo witness names a state, and what is running is never taken for idle.")
    click.echo(f"\nChannel: {visible(agent['channel'] or 'none')}")
    return click.echo(f"{visible(_mail(agent['mail'], found['gate']))}")


def _row(statement: Json, now: float) -> list[str | Styled]:
    state = statement["state"]
    return [
        statement["witness"],
        Styled(state, COLOURS[state]) if state else Styled("-", "dim"),
        format_span(now - epoch(statement["time"])) if statement["time"] else "",
        Styled(
            statement["evidence"] + ("  <- won" if statement["won"] else ""), "" if state else "dim"
        ),
    ]


def _mail(mail: Json | None, gate: str | None) -> str:
    if mail is None:
        return "Mail: it has no inbox on this machine."
    counts = f"{mail['unread']} unread"
    counts += f", {mail['unconfirmed']} unconfirmed" if mail["unconfirmed"] else ""
    if mail["held"]:
        outlook = f"Held: {mail['held']}"
    elif mail["status"] in ("busy", "dnd"):
        outlook = f"New mail would be held: its status is {mail['status']}"
    else:
        outlook = f"New mail would be held: {gate}" if gate else "New mail would be announced now"
    return f"Mail: inbox {mail['inbox']} is {mail['status']}, {counts}. {outlook}."
