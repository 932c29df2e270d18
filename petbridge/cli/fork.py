"""`petbridge fork`."""

import click

from petbridge.cli import start
from petbridge.cli.named import agent_path, caller, complete_any
from petbridge.cli.output import json_option, print_json


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.option("--name", "new_name", metavar="N", help="What to call the copy. Default: NAME-fork.")
@json_option
def command(name: str, new_name: str | None, as_json: bool) -> None:
    """Start a copy of an agent, with its conversation and its files, in a new worktree."""
    body, host = {"name": new_name} | caller(), name.partition("@")[2]
    started = start.launch(agent_path(name, "/fork"), body, attach=False, host=host)
    print_json(started) if as_json else start.show("Started", started, attach=False)
