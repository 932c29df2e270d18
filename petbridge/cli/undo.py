"""`petbridge undo`."""

import click

from ding.text import shorten, visible
from petbridge import client
from petbridge.cli.named import WORK_SECONDS, agent_path, caller, complete_any, tell
from petbridge.cli.output import json_option, print_json


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.option(
    "--to", type=click.IntRange(0, 10**9), metavar="N", help="All after turn N. 0 is all."
)
@click.option("--redo", is_flag=True, help="Bring back what the last undo took.")
@json_option
def command(name: str, to: int | None, redo: bool, as_json: bool) -> None:
    """Take back what an agent's last turn changed in files, by whatever means it did.

    It changes only those files, and refuses if one has been edited since. The agent is told at its
    next turn. `petbridge log NAME` shows each turn's number.
    """
    if redo and to is not None:
        raise click.UsageError("--redo takes no --to.")
    body = {"to": to, "redo": redo} | caller()
    done = client.call("POST", agent_path(name, "/undo"), body, timeout=WORK_SECONDS)
    if as_json:
        return print_json(done)
    turns = f"turn{'s' * (len(done['turns']) > 1)} {', '.join(map(str, done['turns']))}"
    click.echo(visible(f"{'Redid' if redo else 'Undid'} {turns} of {done['name']}:"))
    for file in done["files"]:
        click.echo(visible(f"  {file['change']:<9} {file['path']}"))
    if done["left"]:
        left = shorten(", ".join(done["left"]), 300)
        tell(f"No checkpoint has the earlier version of these, so they stay: {left}")
    for note in done["notes"]:
        tell(note)
    if not redo:
        tell("Commits, ignored files and anything outside the folder stay as they are.")
        tell(f"`petbridge undo {name} --redo` brings it back.")
    return None
