"""`petbridge merge`."""

import click

from ding.text import shorten, visible
from petbridge import client
from petbridge.cli.named import SLOW_SECONDS, agent_path, complete_any, tell
from petbridge.cli.output import json_option, print_json


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.option("--force", is_flag=True, help="Remove the worktree even with ignored files in it.")
@json_option
def command(name: str, force: bool, as_json: bool) -> None:
    """Bring a stopped agent's work out of its worktree, and remove that and its branch.

    The work arrives uncommitted, beside your own edits. On a conflict nothing is changed.
    """
    merged = client.call("POST", agent_path(name, "/merge"), {"force": force}, timeout=SLOW_SECONDS)
    if as_json:
        return print_json(merged)
    name, workspace = merged["name"], merged["workspace"]
    if merged["files"]:
        click.echo(visible(f"Merged {name} into {workspace}. Review and commit:"))
    else:
        click.echo(visible(f"{name} has nothing that {workspace} lacks."))
    for file in merged["files"]:
        click.echo(visible(f"  {file['change']:<9} {file['path']}"))
    if merged["kept"]:
        ignored = shorten(", ".join(merged["ignored"]), 200)
        tell(f"{merged['kept']} is kept for the files that git ignores: {ignored}")
        tell(f"`petbridge merge {name} --force` deletes them.")
    return None
