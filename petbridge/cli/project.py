"""`petbridge project`."""

import os

import click
import msgspec
import trio

from ding.errors import UserError
from ding.paths import state_home
from ding.text import visible
from petbridge.cli.output import json_option, print_json
from petbridge.client.starting import hub_runs
from petbridge.connectors.environment import inside_agent
from petbridge.settings.config import edited_config_file
from petbridge.work import projects


@click.command()
@click.option("--setup", metavar="CMD", help="Run in each new worktree, before its agent starts.")
@click.option("--check", metavar="CMD", help="What tells whether work is good, such as the tests.")
@click.option("--teardown", metavar="CMD", help="Run in a worktree before it is removed.")
@json_option
def command(as_json: bool, **wanted: str | None) -> None:
    """Show or set the commands of the repository that you are in.

    They are kept in your own config, and hold at once. An empty CMD removes one.
    """
    if any(text is not None for text in wanted.values()) and (variable := inside_agent()):
        raise UserError(
            f"Only a person can set a project's commands, and {variable} shows that an agent runs "
            "this. Run it in a terminal of your own."
        )
    file = edited_config_file(state_home(), hub_runs=hub_runs())
    found = trio.run(projects.commands, file, os.getcwd(), wanted)
    if as_json:
        return print_json(msgspec.to_builtins(found))
    click.echo(visible(f"project   {found.path}"))
    for key in ("setup", "check", "teardown"):
        click.echo(visible(f"{key:<9} {getattr(found, key) or '(none)'}"))
    click.echo(visible(f"config    {found.config}"))
    return None
