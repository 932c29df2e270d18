"""`petbridge interrupt`."""

import click

from ding.text import visible
from petbridge import client
from petbridge.cli.named import SLOW_SECONDS, agent_path, complete_running, tell
from petbridge.cli.output import json_option, print_json


@click.command()
@click.argument("name", shell_complete=complete_running)
@json_option
def command(name: str, as_json: bool) -> None:
    """End an agent's turn, as Esc does. Its next queued prompt then runs."""
    done = client.call("POST", agent_path(name, "/interrupt"), timeout=SLOW_SECONDS)
    print_json(done) if as_json else click.echo(visible(f"Interrupted {done['name']}."))
    tell(done["note"])
