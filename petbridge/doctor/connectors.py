"""Checks that each connector is installed, trusted, and able to reach the hub."""

import json
import os
import re
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from petbridge import client
from petbridge.connectors import installer
from petbridge.connectors.checkouts import repository_of
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.installer import Installation
from petbridge.doctor.finding import Finding, error, ok, warning
from petbridge.hooks.reduce import PROBE

PATIENCE = 20
_VERSION = re.compile(r"\d+(?:\.\d+)+")


def check_connectors(home: Path, hub_is_up: bool) -> Iterator[Finding]:
    project = repository_of(Path.cwd())
    found = False
    for connector in installer.installable():
        status, flag = installer.status(connector, Setup(home)), ""
        if not (status.installed or status.error) and connector.per_project:
            local = installer.status(connector, Setup(home, project))
            status, flag = (local, " --project") if local.installed else (status, "")
        if status.found or status.installed:
            found = True
            yield from _check(
                connector, status, f"`petbridge agent add {status.name}{flag}`", hub_is_up
            )
            yield from _check_version(status)
    if not found:
        fix = "Install one that `petbridge agent list` names, then run `petbridge init`."
        yield warning("connectors", "no coding agent was found", fix)


def _check(
    connector: Connector, status: Installation, add: str, hub_is_up: bool
) -> Iterator[Finding]:
    name = status.name
    for text in status.warnings:
        summary, _, fix = text.partition(". ")
        yield warning(name, summary, fix or f"Change that, then run {add}.")
    if status.error:
        yield error(name, status.error, f"Repair that file, then run {add}.")
    elif not status.installed:
        yield ok(name, f"`petbridge start` connects it. To follow it elsewhere too, run {add}")
    elif status.disabled:
        yield warning(name, "its hooks are disabled", f"Run {add}.")
    elif status.outdated:
        yield error(name, "part of its connector is missing or out of date", f"Run {add}.")
    elif not status.command:
        yield ok(name, "installed")
    else:
        if status.trusted is False:
            yield error(name, "its hooks are not trusted, so none runs", connector.next_step)
        yield from _check_path(connector, status, add) if hub_is_up else [ok(name, "installed")]


def _check_path(connector: Connector, status: Installation, add: str) -> Iterator[Finding]:
    """Run the same hook command that the agent runs, and check that the hub receives it."""
    name, nonce = status.name, secrets.token_hex(8)
    if os.environ.get("PET_BRIDGE_URL"):
        summary = "PET_BRIDGE_URL sends its hooks on as plain events: no true state or approvals"
        yield warning(name, summary, "Unset it, unless the hub is on another machine.")
        return
    payload = json.dumps({"hook_event_name": PROBE, "session_id": nonce}).encode()
    with suppress(subprocess.TimeoutExpired):
        shell = ["/bin/sh", "-c", status.command]
        subprocess.run(shell, input=payload, capture_output=True, timeout=PATIENCE)
    hooks = client.call("GET", "/hooks")
    if hooks["probed"].get(name) != nonce:
        yield error(name, "its hook command ran, but nothing reached the hub", f"Run {add}.")
    elif fired := hooks["fired"].get(name):
        yield ok(name, f"its hook command reaches the hub; last fired at {fired}")
    else:
        summary = f"its hook command reaches the hub, but {status.title} has never fired it"
        yield warning(name, summary, f"Give it a prompt. {connector.next_step}")


def _check_version(status: Installation) -> Iterator[Finding]:
    check = f"{status.name} version"
    if not status.program:
        return
    try:
        asked = [status.program, "--version"]
        said = subprocess.run(asked, input=b"", capture_output=True, timeout=PATIENCE).stdout
    except (OSError, subprocess.TimeoutExpired):
        said = b""
    match = _VERSION.search(said.decode(errors="replace"))
    if not match:
        yield warning(check, f"{status.program} gave no version", "Check that it runs.")
    elif match[0] == status.tested:
        yield ok(check, f"{match[0]}, as tested")
    else:
        tested = f"tested with {status.tested}" if status.tested else "built from its documentation"
        fix = "Nothing, unless its state looks wrong: then see `petbridge explain NAME`."
        yield warning(check, f"{match[0]}; the connector was {tested}", fix)
