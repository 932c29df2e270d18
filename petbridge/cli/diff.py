"""`petbridge diff`."""

import click

from petbridge import client
from petbridge.cli import task_output
from petbridge.cli.named import SLOW_SECONDS, agent_path, complete_any
from petbridge.cli.output import json_option, print_json


@click.command()
@click.argument("name", shell_complete=complete_any)
@json_option
def command(name: str, as_json: bool) -> None:
    """Print all that has changed in an agent's worktree, new and uncommitted files included."""
    diff = client.call("GET", agent_path(name, "/diff"), timeout=SLOW_SECONDS)["diff"]
    (print_json if as_json else task_output.diff)(diff)
