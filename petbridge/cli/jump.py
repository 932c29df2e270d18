"""`petbridge jump`."""

import os
import shutil
import subprocess
import sys
from typing import TYPE_CHECKING

import click

from ding.errors import UserError
from ding.launch import module_command
from ding.paths import state_home
from petbridge import client
from petbridge.cli import listing
from petbridge.cli.listing import Json
from petbridge.cli.named import agent_path, complete_running, tell
from petbridge.cli.output import json_option, print_json
from petbridge.core.keys import POSTED

if TYPE_CHECKING:
    from ding.session.attach import Parting

# Seconds for tmux to answer.
PATIENCE = 5


@click.command()
@click.argument("name", required=False, shell_complete=complete_running)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """Go to an agent's tmux pane or session; by default, the first that needs you.

    Its notifications are marked read. With --json it prints the place, and goes nowhere.
    """
    agent = (
        listing.find(name) if name else next(filter(_needs_you, listing.read_hub().agents), None)
    )
    if as_json:
        return print_json(agent and _place(agent))
    if agent is None:
        return tell("No agent needs you.")
    if parting := jump(agent, in_new_window=not sys.stdin.isatty()):
        from petbridge.cli.pty import leave

        leave(agent["session"], parting)
    return None


def jump(agent: Json, *, in_new_window: bool) -> "Parting | None":
    """Switch to the agent's tmux pane, or else attach to its session.

    Inside tmux, `in_new_window` attaches in a new window. Returns how the attachment ended if the
    session was attached in this terminal, and otherwise None.
    """
    own_server = os.environ.get("TMUX", "").rsplit(",", 2)[0]
    pane = _pane_of(agent)
    if pane and pane["socket"] == own_server:
        _tmux(own_server, "switch-client", "-t", pane["id"])
        listing.mark_seen(agent["key"])
    elif not listing.has_session(agent):
        _attach_tmux(agent, pane)
    elif own_server and in_new_window:
        attach = [*module_command("petbridge"), "pty", "attach", agent["session"]]
        _tmux(own_server, "new-window", "-e", f"PETBRIDGE_HOME={state_home()}", "--", *attach)
    else:
        from petbridge.cli.pty import join  # Slow to import.

        return join(agent["session"])
    return None


def _place(agent: Json) -> Json:
    return {"name": agent["name"], "session": agent["session"], "pane": _pane_of(agent)}


def _needs_you(agent: Json) -> bool:
    """Whether the agent waits or has unread notifications, and may have a session or a pane.

    An agent that only posts events has neither.
    """
    wants = agent["state"] == "waiting" or agent["unread"]
    has_place = listing.has_session(agent) or agent["key"].startswith("hook:")
    return bool(wants and has_place)


def _pane_of(agent: Json) -> Json | None:
    if not listing.is_here(agent) or agent["key"].startswith(POSTED) or not shutil.which("tmux"):
        return None
    for pane in client.call("GET", agent_path(agent["key"], "/place"))["panes"]:
        try:
            listed = _tmux(pane["socket"], "list-panes", "-a", "-F", "#{pane_tty} #{pane_id}")
        except UserError:  # That tmux server has exited.
            continue
        for tty, _, id in (line.partition(" ") for line in listed.splitlines()):
            if tty == pane["tty"]:
                return {"socket": pane["socket"], "id": id}
    return None


def _attach_tmux(agent: Json, pane: Json | None) -> None:
    if pane is None:
        folder = f" It works in {agent['workspace']}." if agent["workspace"] else ""
        raise UserError(f"{agent['name']} is in no session, and in no tmux pane here.{folder}")
    if not sys.stdin.isatty():
        raise UserError(f"{agent['name']} is in another tmux server. Run `jump` in a terminal.")
    listing.mark_seen(agent["key"])
    outside = {name: value for name, value in os.environ.items() if name != "TMUX"}
    if subprocess.call(["tmux", "-S", pane["socket"], "attach", "-t", pane["id"]], env=outside):
        raise UserError(f"tmux could not attach to pane {pane['id']}.")


def _tmux(socket: str, *arguments: str) -> str:
    try:
        result = subprocess.run(
            ["tmux", "-S", socket, *arguments], capture_output=True, text=True, timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"The tmux server at {socket} does not answer.") from None
    if result.returncode:
        raise UserError(f"tmux could not {arguments[0]}: {result.stderr.strip()}.")
    return result.stdout
