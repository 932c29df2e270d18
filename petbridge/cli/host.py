"""`petbridge host`: link to other machines over SSH."""

import shutil
import time
from pathlib import Path

import click

from ding.errors import UserError
from ding.paths import state_home
from petbridge import client
from petbridge.cli.far import complete_host, configured_hosts
from petbridge.cli.named import Json, tell
from petbridge.cli.output import Styled, json_option, print_json, print_table
from petbridge.cli.start import need_hub
from petbridge.client.starting import hub_runs
from petbridge.core.times import epoch, format_span
from petbridge.mail.outbound import FAR, count_unsent
from petbridge.settings import host_tables
from petbridge.settings.config import edited_config_file
from petbridge.settings.host_name import no_such_host
from petbridge.settings.hosts import Host

# Longer than the hub waits for a host to answer.
_LINKING_SECONDS = 75
_COLOURS = {"connected": "green", "unreachable": "magenta"}


@click.group()
def command() -> None:
    """Work with agents on other machines, as NAME@HOST."""


@command.command()
@click.argument("name", shell_complete=complete_host)
@click.argument("ssh", metavar="[DESTINATION]", required=False)
@click.option("--command", "program", help="How to run petbridge there. Default: petbridge.")
def add(name: str, ssh: str | None, program: str | None) -> None:
    """Link to a host, and start its hub if none runs.

    DESTINATION is what you would give `ssh`, such as me@box.example or "me@box -p 2222". It
    defaults to NAME, or to the current destination if the host is linked already.
    """
    old = configured_hosts().get(name.lower())
    try:
        host = Host(
            name=name.lower(),
            ssh=ssh or (old.ssh if old else name),
            command=program or (old.command if old else "petbridge"),
        )
    except ValueError as error:
        raise UserError(f"That cannot be a host: its {error}.") from None
    if old and old.ssh != host.ssh and (waiting := _waiting(host.label)):
        raise UserError(f"{waiting} To give the name to another machine, remove it first.")
    need_hub()
    body = {"name": host.name, "ssh": host.ssh, "command": host.command}
    client.call("POST", "/hosts/prove", body, timeout=_LINKING_SECONDS)
    file = edited_config_file(state_home(), hub_runs=True)
    host_tables.put(file, host)
    reloaded = client.call("POST", "/hosts/reload", {"wait_for": name.lower()}, timeout=45)
    standing = next(each for each in reloaded["hosts"] if each["name"] == host.label)
    click.echo(f"Linked to {host.label}, and saved it in {file}.")
    for note in _notes(standing):
        tell(note)
    click.echo(f"Next: `petbridge ls`, or `petbridge start codex --on {host.label}`.")


@command.command("ls")
@json_option
def list_command(as_json: bool) -> None:
    """List the hosts, and why one is unreachable."""
    listing = client.call("GET", "/hosts")
    if as_json:
        return print_json(listing["hosts"])
    if listing["hosts"]:
        headings = ("name", "ssh", "state", "for", "version", "agents", "queued")
        print_table(headings, map(_row, listing["hosts"]))
    else:
        click.echo("No hosts. Link one with `petbridge host add NAME me@box.example`.")
    for standing in listing["hosts"]:
        for note in _notes(standing):
            tell(note)
    names = ", ".join(listing["linkedFrom"])
    return tell(names and f"Linked to this one: {names}.")


@command.command()
@click.argument("name", shell_complete=complete_host)
@click.option("--force", is_flag=True, help="Also erase the prompts and mail that wait for it.")
def remove(name: str, force: bool) -> None:
    """Drop the link to a host. Its agents go on."""
    name, hosts, runs = name.lower(), configured_hosts(), hub_runs()
    if name not in hosts:
        raise UserError(no_such_host(name, list(hosts)))
    if not force and (waiting := _waiting(name)):
        raise UserError(f"{waiting} Wait for the link, or erase them with --force.")
    host_tables.remove(edited_config_file(state_home(), hub_runs=runs), name)
    if runs:
        client.call("POST", "/hosts/reload")
    shutil.rmtree(_folder(name), ignore_errors=True)
    click.echo(f"Removed {name}.")


def _folder(name: str) -> Path:
    return state_home() / FAR / name


def _waiting(name: str) -> str:
    count = count_unsent(_folder(name))
    return f"Prompts or messages wait for {name} ({count})." if count else ""


def _row(standing: Json) -> tuple[str | Styled, ...]:
    queued = (f"{standing[what]} {what}" for what in ("prompts", "messages") if standing[what])
    return (
        standing["name"],
        standing["ssh"],
        Styled(standing["state"], _COLOURS.get(standing["state"], "dim")),
        format_span(time.time() - epoch(standing["since"])),
        standing["version"],
        str(standing["agents"]),
        ", ".join(queued).replace("1 prompts", "1 prompt").replace("1 messages", "1 message"),
    )


def _notes(standing: Json) -> list[str]:
    name, notes = standing["name"], []
    if standing["error"]:
        notes.append(f"{name} is unreachable: {standing['error']}")
    return notes
