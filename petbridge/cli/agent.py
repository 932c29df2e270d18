"""petbridge agent"""

import difflib
from pathlib import Path

import click

from ding.errors import UserError
from ding.paths import state_home
from ding.text import visible
from petbridge.cli.output import Styled, json_option, paint, print_json, print_table
from petbridge.connectors import installer, registry
from petbridge.connectors.checkouts import repository_of
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.changes import Change
from petbridge.connectors.install.parts import Feature
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.installer import Installation

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def _names() -> list[str]:
    return [connector.name for connector in installer.installable()]


def _connector(context: click.Context, parameter: click.Parameter, name: str) -> Connector:
    connector = registry.find(name.lower())
    if connector and connector.folder():
        return connector
    if connector:
        raise click.BadParameter(f"{connector.title} needs no install. {connector.next_step}")
    near = difflib.get_close_matches(name.lower(), _names(), 1)
    hint = f"Did you mean {near[0]}?" if near else f"Choose from {', '.join(_names())}."
    raise click.BadParameter(f"there is no connector {visible(name)!r}. {hint}")


def _setup(context: click.Context, parameter: click.Parameter, for_project: bool) -> Setup:
    project = repository_of(Path.cwd()) if for_project else None
    if project == Path.home().resolve():
        raise UserError("--project found only your home folder. Run it inside a repository.")
    return Setup(state_home(), project)


name_argument = click.argument(
    "connector",
    metavar="NAME",
    callback=_connector,
    shell_complete=lambda context, parameter, start: [n for n in _names() if n.startswith(start)],
)
project_option = click.option(
    "--project", "setup", is_flag=True, callback=_setup, help="For this repository alone."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change, and make none.")


@click.group()
def command() -> None:
    """Connect coding agents: their hooks, and the MCP tools. `agent list` names them."""


@command.command()
@name_argument
@project_option
@click.option("--status-line", is_flag=True, help="Also read usage from Claude Code's status line.")
@click.option("--tasks", is_flag=True, help="Also give it the tools and skill for delegating.")
@dry_run_option
def add(connector: Connector, setup: Setup, status_line: bool, tasks: bool, dry_run: bool) -> None:
    """Install a connector, bring it up to date, or enable it again."""
    connect(connector, setup, _extras(status_line, tasks), dry_run)


def connect(connector: Connector, setup: Setup, extras: list[Feature], dry_run: bool) -> None:
    """Install the connector and print the result, for `agent add` and `init`."""
    changes = installer.add(connector, setup, extras, dry_run)
    _show(changes, setup, dry_run)
    status = installer.status(connector, setup)
    if not dry_run:
        click.echo(f"{connector.title} is connected{'' if changes else '; no file had to change'}.")
        if status.trusted is False or (changes and status.trusted is None):
            click.echo(connector.next_step)
    _warn(status.warnings)


@command.command()
@name_argument
@project_option
@click.option("--status-line", is_flag=True, help="Only what --status-line added.")
@click.option("--tasks", is_flag=True, help="Only what --tasks added.")
@dry_run_option
def remove(
    connector: Connector, setup: Setup, status_line: bool, tasks: bool, dry_run: bool
) -> None:
    """Take out all that `add` put in, and nothing else."""
    only = _extras(status_line, tasks)
    changes = installer.remove(connector, setup, only, dry_run)
    _show(changes, setup, dry_run)
    if not dry_run and not changes:
        click.echo("There was nothing to remove.")
    elif not dry_run and not only:
        click.echo(f"{connector.title} is no longer connected{' here' if setup.project else ''}.")


@command.command()
@name_argument
@dry_run_option
def disable(connector: Connector, dry_run: bool) -> None:
    """Silence its hooks, and leave its files as they are."""
    installer.disable(connector, Setup(state_home()), dry_run)
    verb = "would be" if dry_run else "are"
    undo = f"`petbridge agent add {connector.name}` enables them"
    click.echo(f"{connector.title}'s hooks {verb} disabled. {undo}.")


@command.command()
@name_argument
@project_option
@json_option
def status(connector: Connector, setup: Setup, as_json: bool) -> None:
    """Show how one connector stands."""
    status = installer.status(connector, setup)
    if as_json:
        return print_json(status)
    if status.error:
        raise UserError(status.error)
    click.echo(f"{status.title}: {paint(*_standing(status))}")
    facts = [
        ("program", status.program or ("not on PATH" if connector.programs else "")),
        ("tested", status.tested),
        ("has", ", ".join(status.features)),
        *(("file", file) for file in status.files),
        ("command", status.command),
    ]
    for label, fact in facts:
        if fact:
            click.echo(f"  {paint(f'{label:8}', 'dim')} {visible(fact)}")
    if not status.installed or status.disabled or status.outdated:
        click.echo(f"Run `petbridge agent add {status.name}{' --project' * bool(setup.project)}`.")
    elif status.trusted is False:
        click.echo(connector.next_step)
    return _warn(status.warnings)


@command.command("list")
@project_option
@json_option
def list_connectors(setup: Setup, as_json: bool) -> None:
    """List every connector, and whether its agent is on this machine."""
    connectors = [c for c in installer.installable() if c.per_project or not setup.project]
    statuses = [installer.status(connector, setup) for connector in connectors]
    if as_json:
        return print_json(statuses)
    found = {True: Styled("yes", ""), False: Styled("no", "dim")}
    rows = [
        (s.name, s.title, found[s.found], _standing(s), ", ".join(s.features)) for s in statuses
    ]
    return print_table(["name", "agent", "found", "connector", "has"], rows)


def _standing(status: Installation) -> Styled:
    for applies, word, colour in (
        (status.error, "unreadable", "red"),
        (not status.installed, "not installed", "dim"),
        (status.disabled, "disabled", "yellow"),
        (status.outdated, "outdated", "yellow"),
        (status.trusted is False, "installed, not yet trusted", "yellow"),
    ):
        if applies:
            return Styled(word, colour)
    return Styled("installed", "green")


def _extras(status_line: bool, tasks: bool) -> list[Feature]:
    return [Feature.STATUS_LINE] * status_line + [Feature.TASKS] * tasks


def _show(changes: list[Change], setup: Setup, dry_run: bool) -> None:
    for change in changes:
        if dry_run:
            for line in change.diff().split("\n"):
                click.echo(paint(visible(line, keep="\t"), _DIFF_COLOURS.get(line[:1], "")))
        else:
            verb = "Made" if change.before is None else "Changed"
            click.echo(f"{'Deleted' if change.after is None else verb} {visible(str(change.path))}")
    if dry_run and not changes:
        click.echo("No file would change.")
    elif not dry_run and any(change.before is not None for change in changes):
        click.echo(paint(f"Backups are in {visible(str(setup.home / 'backups'))}", "dim"))


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(f"{paint('Warning:', 'yellow')} {visible(warning)}", err=True)
