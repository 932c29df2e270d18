"""`petbridge start`."""

import os
import sys
from urllib.parse import quote

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client
from petbridge.cli import prompt_options, setups
from petbridge.cli.far import complete_host
from petbridge.cli.named import WORK_SECONDS, Json, tell
from petbridge.cli.output import json_option, print_json
from petbridge.cli.prompt import prompt_text
from petbridge.client.starting import ensure_hub

detach_option = click.option("-d", "--detach", is_flag=True, help="Do not attach to it.")


def complete_vendor(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    from petbridge.connectors import registry

    return [name for name in registry.startable() if name.startswith(begun)]


@click.command()
@click.argument("vendor", shell_complete=complete_vendor)
@click.option("--name", help="What to call it. Default: the program's name and this folder's.")
@detach_option
@click.option("--cwd", metavar="DIR", type=click.Path(file_okay=False), help="Where it starts.")
@click.option("--worktree", is_flag=True, help="In a git worktree of its own. See `merge`.")
@click.option("--base", metavar="REF", help="Where its worktree starts. Default: HEAD.")
@click.option("--branch", metavar="NAME", help="Its worktree's branch, new or existing.")
@click.option("--program", metavar="PATH", help="A wrapper to run in its place, also on `resume`.")
@click.option("--prompt", metavar="TEXT|-", help="Its first prompt.")
@click.option(
    "--on", "host", metavar="HOST", shell_complete=complete_host, help="On a linked host."
)
@prompt_options.waiting_options
@prompt_options.check_option
@prompt_options.file_option
@json_option
@click.argument("arguments", metavar="[-- ARGS...]", nargs=-1)
def command(
    vendor: str,
    name: str | None,
    detach: bool,
    cwd: str | None,
    worktree: bool,
    base: str | None,
    branch: str | None,
    program: str | None,
    prompt: str | None,
    host: str | None,
    as_json: bool,
    arguments: tuple[str, ...],
    files: list[Json],
    **wished: object,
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
        "program": os.path.abspath(program) if program and "/" in program and not host else program,
        "base": base,
        "branch": branch,
        "prompt": None if prompt is None else prompt_text(prompt),
        "arguments": arguments,
        "wishes": wished,
        "files": files,
    }
    need_hub()
    path = f"/hosts/{quote(host, safe='')}/agents" if host else "/agents"
    started = launch(path, body, attach=attach, host=host or "")
    print_json(started) if as_json else show("Started", started, attach=attach)


def will_attach(detach: bool) -> bool:
    """Whether to attach. Raises if there is no terminal, so call it before starting anything."""
    if not (detach or (sys.stdin.isatty() and sys.stdout.isatty())):
        raise UserError("There is no terminal to attach to. Add -d.")
    return not detach


def need_hub() -> None:
    if ensure_hub():
        tell("Started the hub. `petbridge stop --hub` ends it.")


def launch(path: str, body: Json, *, attach: bool, host: str = "") -> Json:
    """Have the hub launch an agent with this environment.

    The hub replies once the agent is ready, unless the person will attach and watch it start.
    """
    body = body | {"env": dict(os.environ), "wait": not attach}
    with setups.followed(host) as setup_id:
        return dict(client.call("POST", path, body | {"setupId": setup_id}, timeout=WORK_SECONDS))


def show(verb: str, started: Json, *, attach: bool) -> None:
    name = started["name"]
    for note in started["notes"]:
        tell(note)
    if attach:
        from petbridge.cli import pty

        click.get_current_context().invoke(pty.attach, name=name)
    else:
        where = f" in {started['cwd']}" if started["branch"] else ""
        click.echo(visible(f"{verb} {name}{where}. `petbridge jump {name}` joins it."))
