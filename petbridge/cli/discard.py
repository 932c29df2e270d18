"""`petbridge discard`."""

import click

from ding.text import visible
from petbridge import client
from petbridge.cli.named import SLOW_SECONDS, agent_path, complete_any
from petbridge.cli.output import json_option, print_json


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.option("--force", is_flag=True, help="Also delete work that is not merged.")
@json_option
def command(name: str, force: bool, as_json: bool) -> None:
    """Remove a stopped agent's worktree and its branch, and merge nothing."""
    done = client.call("POST", agent_path(name, "/discard"), {"force": force}, timeout=SLOW_SECONDS)
    if as_json:
        print_json(done)
    else:
        click.echo(visible(f"Discarded the worktree of {done['name']}."))
