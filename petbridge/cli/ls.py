"""`petbridge ls`."""

import time

import click

from petbridge.cli import listing
from petbridge.cli.output import json_option, print_json, print_table


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the agents, those who need you first.

    UNREAD counts notifications, which `petbridge ack` clears. MAIL counts unread messages.
    `petbridge explain NAME` tells why an agent has its state.
    """
    agents = listing.agents()
    if as_json:
        print_json(agents)
    elif agents:
        print_table(*listing.table(agents, time.time()))
    else:
        click.echo(listing.NO_AGENTS)
