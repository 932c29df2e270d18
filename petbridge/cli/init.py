"""`petbridge init`."""

import sys
from pathlib import Path

import click

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder, state_home
from petbridge.cli.agent import connect
from petbridge.cli.output import printable
from petbridge.client.starting import hub_runs
from petbridge.connectors import installer
from petbridge.connectors.install.setup import Setup
from petbridge.settings.bundled import bundled
from petbridge.settings.config import default_config_file, find_config_file, load_settings


@click.command()
@click.option("--config", type=click.Path(path_type=Path), help="Where to write the file.")
@click.option("--yes", "-y", is_flag=True, help="Connect every agent that is found, unasked.")
def command(config: Path | None, yes: bool) -> None:
    """Write a config file, if there is none, and offer to connect the agents on this machine."""
    file = find_config_file(config) or default_config_file()
    if file.exists():
        load_settings(file)
        click.echo(f"Kept {file}, which is there already.")
    else:
        private_folder(file.parent)
        write_atomically(file.resolve(), bundled("bridge.toml").read_bytes())
        click.echo(f"Wrote {file}.")
    connected_all = _offer_connectors(yes)
    run = f"petbridge run{f' --config {file}' if config else ''}"
    restart = f"a hub is running. To have it read the file: petbridge stop --hub, then {run}"
    click.echo(f"Next: {restart if hub_runs() else run}")
    sys.exit(0 if connected_all else 1)


def _offer_connectors(yes: bool) -> bool:
    """Returns False if connecting any agent failed. One failure does not stop the others."""
    setup, succeeded = Setup(state_home()), True
    found = [(c, s) for c in installer.installable() if (s := installer.status(c, setup)).found]
    if not found:
        click.echo("Found no coding agent here. `petbridge agent list` names those it knows.")
    for connector, status in found:
        if status.installed:
            click.echo(f"{status.title} is connected already.")
        elif yes or (sys.stdin.isatty() and click.confirm(f"Connect {status.title}?", True)):
            try:
                connect(connector, setup, [], dry_run=False)
            except UserError as error:
                click.echo(printable(f"{status.title} is not connected: {error}"), err=True)
                succeeded = False
        else:
            click.echo(f"Found {status.title}. To connect it: petbridge agent add {status.name}")
    return succeeded
