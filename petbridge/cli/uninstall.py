"""`petbridge uninstall`."""

import shutil
from contextlib import suppress
from pathlib import Path

import click
import trio

from ding.errors import UserError
from ding.paths import state_home
from ding.session import control
from ding.text import visible
from petbridge import client
from petbridge.cli import service
from petbridge.cli.listing import is_here
from petbridge.cli.output import json_option, print_json
from petbridge.client.starting import stop_hub
from petbridge.connectors import installer, registry
from petbridge.connectors.checkouts import repository_of
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.setup import Setup
from petbridge.mail.outbound import FAR, NEAR, count_unsent
from petbridge.settings.config import default_config_file
from petbridge.tasks.changes import PACKS
from petbridge.tasks.states import TaskStatus
from petbridge.tasks.store import KEPT_TASKS
from petbridge.work import leftovers
from petbridge.work.leftovers import Leftover
from petbridge.work.places import NOTES, WORKTREES
from petbridge.work.wording import some_of

# What petbridge puts in its state folder. PETBRIDGE_HOME may name a folder with other files too.
_OWN = (
    *("petbridge.db*", "ledger.*", "events.jsonl*", "hub.*", "hook.sh", "host-name"),
    *("settings.json", "sync.json", "pet-*.json", "attached", "backups", "disabled", "launch"),
    *("launches", "pets", "prompts", "queue", "repositories", "sessions", "sim", "spool"),
    *(FAR, NEAR, "taken-over", "tool-marks", "cli.sock", *registry.NAMES),
    *(NOTES, PACKS, "checkpoints", "undoing", "reviews", "attachments", "usage.db*", "phone.pem"),
)


@click.command()
@click.option("--purge", is_flag=True, help="Also delete the state folder and the config file.")
@service.manager_option
@service.dry_run_option
@json_option
def command(purge: bool, manager: str, dry_run: bool, as_json: bool) -> None:
    """Take out every connector and the service, and stop the hub.

    It changes nothing while a session or a task runs, nor with --purge while a worktree holds
    work that is not merged, or something waits for another host. Inboxes stay.
    """
    home = state_home()
    worktrees = trio.run(leftovers.find, home)
    if obstacles := _running(home, purge) + (_unmerged(worktrees) + _unsent(home) if purge else []):
        raise UserError("\n".join(["Nothing was removed.", *obstacles]))
    # Do a dry run of everything first, so that an unreadable file stops this before any change.
    connected = [each for each in _setups(home) if installer.remove(*each, dry_run=True)]

    done: list[str] = []

    def did(what: str) -> None:
        done.append(what)
        if not as_json:
            click.echo(visible(f"{'Would remove' if dry_run else 'Removed'} {what}"))

    for connector, setup in connected:
        installer.remove(connector, setup, dry_run=dry_run)
        did(f"{connector.title}'s connector{f' in {setup.project}' if setup.project else ''}")
    if (plan := service.plan_for(manager)).file.exists():
        if not dry_run:
            service.remove(plan)
        did(f"the service, {plan.file}")
    stopped = not dry_run and stop_hub()
    if purge:
        for folder in _purge(home, worktrees, dry_run):
            did(str(folder))
    kept = [] if dry_run else [str(path) for path in (home, default_config_file()) if path.exists()]
    if as_json:
        return print_json({"removed": done, "stoppedHub": stopped, "kept": kept})
    if not (done or stopped):
        click.echo("There was nothing to remove.")
    if stopped:
        click.echo("Stopped the hub.")
    for path in kept:
        why = "it holds files that are not petbridge's" if purge else "--purge deletes it"
        click.echo(visible(f"Kept {path}: {why}."))
    return None


def _running(home: Path, purge: bool) -> list[str]:
    obstacles = []
    if sessions := [info.name for info in control.list_sessions(home) if not info.exit]:
        obstacles.append(
            f"These sessions would be left with no way in: {some_of(sessions)}. End each with "
            "`petbridge stop NAME` or `petbridge pty kill NAME`."
        )
    try:
        tasks = client.call("GET", f"/tasks?limit={KEPT_TASKS}")["tasks"]
        agents = client.call("GET", "/agents")["agents"]
    except client.HubDown as down:
        return [*obstacles, str(down)] if down.reached else obstacles
    if ids := [task["task_id"] for task in tasks if not TaskStatus(task["status"]).ended]:
        obstacles.append(
            f"These tasks have not ended: {some_of(ids)}. Wait, or `petbridge task cancel ID`."
        )
    inside = [
        agent["name"]
        for agent in agents
        if purge and is_here(agent) and agent["key"].startswith("hook:")
        if Path(agent["workspace"]).is_relative_to(home.resolve())
    ]
    if inside:
        obstacles.append(f"These agents work in the state folder: {some_of(inside)}. End them.")
    return obstacles


def _unmerged(worktrees: list[Leftover]) -> list[str]:
    holding = [each for each in worktrees if each.unmerged]
    lines = [
        f"{each.worktree.path} holds work that is not merged: {some_of(each.unmerged)}."
        for each in holding
    ]
    fix = (
        "Keep it with `petbridge merge NAME` or `task merge ID`, or delete it with "
        "`petbridge discard NAME --force` or `task dismiss ID --force`, or by hand."
    )
    return [*lines, fix] if lines else []


def _unsent(home: Path) -> list[str]:
    return [
        f"Prompts or messages wait for {folder.name}. Wait for the link, or delete {folder}."
        for side in (FAR, NEAR)
        for folder in home.glob(f"{side}/*")
        if count_unsent(folder)
    ]


def _setups(home: Path) -> list[tuple[Connector, Setup]]:
    here = repository_of(Path.cwd())
    projects = {*installer.repositories(home), here} - {Path.home().resolve()}
    return [
        (connector, Setup(home, project))
        for connector in installer.installable()
        for project in (None, *sorted(projects))
        if project is None or connector.per_project
    ]


def _purge(home: Path, worktrees: list[Leftover], dry_run: bool) -> list[Path]:
    """Delete petbridge's files. Returns which of the state folder and config file were removed."""
    config = default_config_file()
    there = [path for path in (home, config) if path.exists()]
    if dry_run:
        return there
    trio.run(leftovers.remove, home, worktrees)
    for path in {config, *(path for pattern in _OWN for path in home.glob(pattern))}:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for folder in (home / WORKTREES, home, config.parent):
        with suppress(OSError):
            folder.rmdir()
    return [path for path in there if not path.exists()]
