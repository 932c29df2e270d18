"""`petbridge ls`."""

import math
import shutil
import sys
import time
from itertools import chain

import click

from petbridge.cli import listing
from petbridge.cli.output import json_option, paint, print_json


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the agents, those who need you first.

    UNREAD counts notifications, which `petbridge ack` clears. MAIL counts unread messages.
    `petbridge explain NAME` tells why an agent has its state.
    """
    agents, unread, _ = listing.read_hub()
    if as_json:
        return print_json(agents)
    if agents:
        # Through a pipe, an agent is always one line.
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
        for line in chain.from_iterable(listing.layout(agents, time.time(), width)):
            click.echo("".join(paint(*cell) for cell in line))
    else:
        click.echo(listing.NO_AGENTS)
    if others := len(unread) - sum(agent["unread"] for agent in agents):
        more = f"{others} unread from agents that are not listed; `petbridge ack --all` clears all."
        click.echo(paint(more, "dim"))
    return None
