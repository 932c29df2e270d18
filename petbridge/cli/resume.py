"""`petbridge resume`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import click

from petbridge import client
from petbridge.cli import start
from petbridge.cli.named import Json, agent_path, complete_ended, tell
from petbridge.cli.output import json_option, print_json, printable

_AT_ONCE = 3


@click.command()
@click.argument("name", required=False, shell_complete=complete_ended)
@click.option("--all", "every", is_flag=True, help="All that a crash or a reboot ended, detached.")
@click.option("--cwd", metavar="DIR", help="Where it resumes, if its folder has moved.")
@start.detach_option
@json_option
def command(name: str | None, every: bool, cwd: str | None, detach: bool, as_json: bool) -> None:
    """Bring an agent back with its conversation, folder, name, inbox, account and flags."""
    if every == (name is not None):
        raise click.UsageError("Give either a NAME or --all.")
    if every and cwd:
        raise click.UsageError("--cwd is for one agent. Give its NAME.")
    attach = start.will_attach(detach or as_json or every)
    start.need_hub()
    if name is None:
        return _resume_all(as_json)
    host = name.partition("@")[2]
    asked = {"cwd": os.path.abspath(cwd) if cwd and not host else cwd}
    started = start.launch(agent_path(name, "/resume"), asked, attach=attach, host=host)
    return print_json(started) if as_json else start.show("Resumed", started, attach=attach)


def _resume_all(as_json: bool) -> None:
    ended = client.call("GET", "/resumable", timeout=60)["agents"]
    lost = [agent["name"] for agent in reversed(ended) if agent["ending"] == "lost"]
    cut_off = {agent["name"] for agent in ended if agent["wasInTurn"]}
    results = []
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for result in pool.map(_try_to_resume, lost):
            results.append(result)
            if not result["ok"]:
                click.echo(f"Error: {printable(result['message'])}", err=True)
            elif not as_json:
                start.show("Resumed", result, attach=False)
                if result["name"] in cut_off:
                    tell(f"{result['name']} was in the middle of a turn. Prompt it to go on.")
    if as_json:
        print_json(results)
    elif not lost:
        others = ", ".join(agent["name"] for agent in ended[:20])
        hint = f" These can be resumed by name: {others}." if others else ""
        tell(f"No agent was ended by a crash or a reboot.{hint}")
    sys.exit(not all(result["ok"] for result in results))


def _try_to_resume(name: str) -> Json:
    try:
        return start.launch(agent_path(name, "/resume"), {}, attach=False)
    except client.HubRefused as error:
        message = f"{error} `petbridge stop {name}` leaves it out of --all."
        return {"ok": False, "name": name, "message": message}
