"""`petbridge handoff`."""

import click

from petbridge.cli import start
from petbridge.cli.named import agent_path, caller, complete_any
from petbridge.cli.output import json_option, print_json


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.argument("vendor", shell_complete=start.complete_vendor)
@json_option
def command(name: str, vendor: str, as_json: bool) -> None:
    """Have another vendor go on with an agent's work, with its name, folder, inbox and queue.

    This sends the conversation and the diff to that vendor. The new agent gets no wider permissions
    than the original had, and the original can still be resumed.
    """
    body, host = {"vendor": vendor} | caller(), name.partition("@")[2]
    started = start.launch(agent_path(name, "/handoff"), body, attach=False, host=host)
    print_json(started) if as_json else start.show("Handed off", started, attach=False)
