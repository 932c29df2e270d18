"""`petbridge service`."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from ding.errors import UserError
from ding.files import write_atomically
from ding.launch import module_command
from ding.paths import private_folder, state_home
from petbridge.cli.output import json_option, print_json
from petbridge.client.autostart import MANAGERS, Command, Plan
from petbridge.client.starting import hub_runs
from petbridge.connectors.environment import folder_variables
from petbridge.flow.backoff import Backoff

# Variables that the hub and its sessions need from the shell. None of them is a secret.
_CARRIED = ("PATH", "LANG", "XDG_CONFIG_HOME", "ST_ROOT")
_SETTING_PREFIXES = ("PET_BRIDGE_", "PET_NOTIF", "PET_WEBHOOK_", "XIAOZHI_")
# Seconds to keep retrying while the service manager is still unloading the old service.
BUSY_PATIENCE = 15

manager_option = click.option(
    "--manager",
    type=click.Choice(list(MANAGERS)),
    default="launchd" if sys.platform == "darwin" else "systemd",
    help="The default is this system's.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the steps, and take none.")


@click.group()
def command() -> None:
    """Keep the hub running from login, as a systemd user unit or a launchd agent."""


@command.command()
@click.option("--config", type=click.Path(path_type=Path), help="The TOML file to run with.")
@manager_option
@dry_run_option
def install(config: Path | None, manager: str, dry_run: bool) -> None:
    """Install and start the service. Run it again after an upgrade: sessions go on."""
    from petbridge.settings.config import find_config_file, load_settings

    file = find_config_file(config)
    load_settings(file)
    plan = plan_for(manager, ["--config", str(file)] if file else [])
    if left := sorted(name for name in os.environ if name.startswith(_SETTING_PREFIXES)):
        click.echo(f"The service will not see {', '.join(left)}. Use the config file.", err=True)
    if dry_run:
        click.echo(f"Would write {plan.file}:\n\n{plan.text}")
        return _show(plan.load)
    _require(plan)
    if _succeeds(plan.is_running):
        _run(plan, plan.unload)
    elif hub_runs():
        raise UserError("A hub is running already, outside the service. Stop it, and try again.")
    private_folder(state_home())
    plan.file.parent.mkdir(parents=True, exist_ok=True)
    is_new = not plan.file.exists()
    write_atomically(plan.file, plan.text.encode(), 0o644)
    try:
        _run(plan, plan.load)
    except UserError as error:
        if not is_new:
            raise
        remove(plan)
        raise UserError(
            f"{error}\nNothing was installed. `petbridge run` needs no service."
        ) from None
    return click.echo(f"Installed {plan.file} and started it. Its log: {plan.where_logs_are}")


@command.command()
@manager_option
@dry_run_option
def uninstall(manager: str, dry_run: bool) -> None:
    """Stop the service and remove it. Sessions, mail and history stay."""
    plan = plan_for(manager)
    if not plan.file.exists():
        click.echo("The service is not installed.")
        return
    if dry_run:
        _show(plan.unload)
    else:
        remove(plan)
    click.echo(f"{'Would remove' if dry_run else 'Removed'} {plan.file}.")


@command.command()
@manager_option
@json_option
def status(manager: str, as_json: bool) -> None:
    """Say whether the service is installed and running. Exits 1 unless its hub answers."""
    plan = plan_for(manager)
    installed = plan.file.exists()
    running, answers = installed and _succeeds(plan.is_running), hub_runs()
    if as_json:
        print_json(
            {"file": str(plan.file), "installed": installed, "running": running, "hub": answers}
        )
    elif not installed:
        click.echo("The service is not installed. `petbridge service install` does that.")
    elif running and answers:
        click.echo(f"The service is running, from {plan.file}.")
    else:
        problem = "runs, but its hub does not answer" if running else "is installed, but stopped"
        click.echo(f"The service {problem}. Its log: {plan.where_logs_are}")
    sys.exit(0 if running and answers else 1)


def plan_for(manager: str, arguments: Sequence[str] = ()) -> Plan:
    names = (*_CARRIED, *folder_variables())
    carried = {name: os.environ[name] for name in names if os.environ.get(name)}
    environment = {"PETBRIDGE_HOME": str(state_home()), **carried}
    hub = [*module_command("petbridge"), "run", *arguments]
    return MANAGERS[manager](hub, environment, state_home())


def _require(plan: Plan) -> None:
    if not shutil.which(program := plan.is_running[0]):
        raise UserError(f"{program} is not on this machine. Start `petbridge run` another way.")


def remove(plan: Plan) -> None:
    """Unload the service and delete its file. A failed unload matters only if it still runs.

    Unloading also fails when the service manager is absent, or never loaded the file.
    """
    try:
        _run(plan, plan.unload)
    except (UserError, FileNotFoundError):
        if _succeeds(plan.is_running):
            raise
    plan.file.unlink()


def _show(steps: Sequence[Command]) -> None:
    for step in steps:
        click.echo(f"Would run: {shlex.join(step)}")


def _run(plan: Plan, steps: Sequence[Command]) -> None:
    for step in steps:
        deadline, backoff = time.monotonic() + BUSY_PATIENCE, Backoff(0.25, 2)
        while (result := subprocess.run(step, capture_output=True, text=True)).returncode:
            busy = step in plan.load and result.returncode == plan.busy_status
            if not busy or time.monotonic() > deadline:
                raise UserError(f"`{shlex.join(step)}` failed: {result.stderr.strip()}")
            time.sleep(backoff.next())


def _succeeds(step: Command) -> bool:
    return bool(shutil.which(step[0])) and not subprocess.run(step, capture_output=True).returncode
