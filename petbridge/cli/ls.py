"""`petbridge ls`."""

import time

import click

from petbridge.cli import listing, rows
from petbridge.cli.output import json_option, paint, print_blocks, print_json, terminal_width


@click.command()
@click.option("--all", "every", is_flag=True, help="Also those that have ended and can be resumed.")
@json_option
def command(every: bool, as_json: bool) -> None:
    """List the agents, those who need you first, with what each is doing.

    A dot under NEW is an unread notification, which `petbridge ack` clears. MAIL is what the
    agent itself has yet to read. `petbridge explain NAME` tells why an agent has its state.
    """
    agents, unread = listing.read_hub()
    if every:
        agents += listing.read_stopped()
    if as_json:
        return print_json(agents)
    if agents:
        print_blocks(rows.layout(agents, time.time(), terminal_width()))
    else:
        click.echo(listing.NO_AGENTS)
    if others := len(unread) - sum(agent["unread"] for agent in agents):
        more = f"{others} unread from agents that are not listed: see `petbridge unread`."
        click.echo(paint(more, "dim"))
    return None
