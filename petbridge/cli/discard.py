"""`petbridge discard`."""

import click

from ding.text import visible
from petbridge import client
from petbridge.cli.named import WORK_SECONDS, agent_path, complete_any
from petbridge.cli.output import json_option, print_json
from petbridge.tasks.client import shell_caller


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.option("--force", is_flag=True, help="Also delete work that is not merged.")
@json_option
def command(name: str, force: bool, as_json: bool) -> None:
    """Remove a stopped agent's worktree and its branch, and merge nothing."""
    body = {"force": force, "caller": shell_caller()}
    done = client.call("POST", agent_path(name, "/discard"), body, timeout=WORK_SECONDS)
    if as_json:
        print_json(done)
    else:
        click.echo(visible(f"Discarded the worktree of {done['name']}."))
