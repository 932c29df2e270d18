"""`petbridge start`."""

import os
import sys
from urllib.parse import quote

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client
from petbridge.cli.far import complete_host
from petbridge.cli.named import SLOW_SECONDS, Json, tell
from petbridge.cli.output import json_option, print_json
from petbridge.cli.prompt import prompt_text
from petbridge.client.starting import ensure_hub

detach_option = click.option("-d", "--detach", is_flag=True, help="Do not attach to it.")


def _complete_vendor(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    from petbridge.connectors import registry

    return [name for name in registry.startable() if name.startswith(begun)]


@click.command()
@click.argument("vendor", shell_complete=_complete_vendor)
@click.option("--name", help="What to call it. Default: the program's name and this folder's.")
@detach_option
@click.option("--cwd", metavar="DIR", type=click.Path(file_okay=False), help="Where it starts.")
@click.option("--worktree", is_flag=True, help="In a git worktree of its own. See `merge`.")
@click.option("--prompt", metavar="TEXT|-", help="Its first prompt.")
@click.option(
    "--on", "host", metavar="HOST", shell_complete=complete_host, help="On a linked host."
)
@json_option
@click.argument("arguments", metavar="[-- ARGS...]", nargs=-1)
def command(
    vendor: str,
    name: str | None,
    detach: bool,
    cwd: str | None,
    worktree: bool,
    prompt: str | None,
    host: str | None,
    as_json: bool,
    arguments: tuple[str, ...],
) -> None:
    """Start claude, codex, opencode or another agent in a session, and the hub if none runs.

    The agent's own settings are not edited. ARGS go to the agent. Ctrl-\\ detaches.
    """
    attach = will_attach(detach or as_json)
    body = {
        "vendor": vendor,
        "name": name,
        "cwd": (cwd or "~") if host else os.path.abspath(cwd or "."),
        "worktree": worktree,
        "prompt": None if prompt is None else prompt_text(prompt),
        "arguments": arguments,
    }
    need_hub()
    started = launch(
        f"/hosts/{quote(host, safe='')}/agents" if host else "/agents", body, attach=attach
    )
    print_json(started) if as_json else show("Started", started, attach=attach)


def will_attach(detach: bool) -> bool:
    """Asked before anything is started."""
    if not (detach or (sys.stdin.isatty() and sys.stdout.isatty())):
        raise UserError("There is no terminal to attach to. Add -d.")
    return not detach


def need_hub() -> None:
    if ensure_hub():
        tell("Started the hub. `petbridge stop --hub` ends it.")


def launch(path: str, body: Json, *, attach: bool) -> Json:
    """The agent gets this environment. Someone who attaches sees it start for themselves."""
    body = body | {"env": dict(os.environ), "wait": not attach}
    started: Json = client.call("POST", path, body, timeout=SLOW_SECONDS)
    return started


def show(verb: str, started: Json, *, attach: bool) -> None:
    name = started["name"]
    for note in started["notes"]:
        tell(note)
    if attach:
        from petbridge.cli import pty

        click.get_current_context().invoke(pty.attach, name=name)
    else:
        where = f" in {started['cwd']}" if started["branch"] else ""
        click.echo(visible(f"{verb} {name}{where}. `petbridge pty attach {name}` joins it."))
