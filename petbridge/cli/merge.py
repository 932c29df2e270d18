"""`petbridge merge`."""

import click

from ding.text import shorten, visible
from petbridge import client
from petbridge.cli.land import land, shown_option
from petbridge.cli.named import WORK_SECONDS, Json, agent_path, complete_any, tell
from petbridge.cli.output import json_option, print_json
from petbridge.tasks.client import shell_caller


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.option("--force", is_flag=True, help="Remove the worktree even with ignored files in it.")
@click.option(
    "--fix", is_flag=True, help="Hand a conflict back to the agent, and merge after that."
)
@shown_option
@json_option
def command(name: str, force: bool, fix: bool, shown: str | None, as_json: bool) -> None:
    """Bring an agent's work out of its worktree, into the folder that it was started from.

    The work arrives uncommitted, beside your own edits. On a conflict nothing is changed. An idle
    agent keeps its worktree. If no agent runs there, the worktree and its branch are removed.
    """
    if fix:
        return land((name,), {"merge": True, "fix": True, "shown": shown}, as_json)
    body = {"force": force, "shown": shown, "caller": shell_caller()}
    merged = client.call("POST", agent_path(name, "/merge"), body, timeout=WORK_SECONDS)
    if as_json:
        return print_json(merged)
    return show(merged["name"], merged, merged["keptBecause"], f"merge {merged['name']}")


def show(what: str, merged: Json, kept_because: str | None, again: str) -> None:
    """Print a merge's result. `again` is the command to repeat with --force, less `petbridge`."""
    workspace, branch = merged["workspace"], merged["branch"]
    if merged["files"]:
        onto = f"on {branch}" if branch else "which is on no branch"
        click.echo(visible(f"Merged {what} into {workspace}, {onto}. Review and commit:"))
    else:
        click.echo(visible(f"Nothing to merge: {what} has nothing that {workspace} lacks."))
    for file in merged["files"]:
        click.echo(visible(f"  {file['change']:<9} {file['path']}"))
    ignored = shorten(", ".join(merged["ignored"]), 300)
    if merged["kept"]:
        click.echo(visible(f"{merged['kept']} is kept: {kept_because}", keep="\n"), err=True)
        if ignored:
            tell(f"No merge brings {ignored}. Copy what you need.")
            tell(f"`petbridge {again} --force` deletes the rest, once no agent runs there.")
    elif ignored:
        tell(f"Deleted with the worktree: {ignored}")
