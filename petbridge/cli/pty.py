"""`petbridge pty`: run programs in named sessions, and reach them."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NoReturn, get_args

import click

from ding.errors import UserError
from ding.mail.inbox import Inbox, name_from
from ding.paths import state_home
from ding.session import control, folder, start, wire
from ding.session.attach import Attachment, Parting
from ding.session.console import borrow_console
from ding.session.info import Channel, SessionInfo, SessionSpec
from ding.terminal.profiles import PLAIN
from ding.text import shorten
from petbridge.cli import listing
from petbridge.cli.far import also_far, run_there
from petbridge.cli.output import Styled, json_option, print_json, print_table
from petbridge.connectors import registry
from petbridge.connectors.environment import inside_agent
from petbridge.core.times import format_span, iso
from petbridge.mail.far_names import session_address
from petbridge.mail.reached import require_unreserved
from petbridge.sessions.attached import noted_as_attached
from petbridge.settings.mail import mail_root


def _complete_profile(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return [each.name for each in (*registry.profiles(), PLAIN) if each.name.startswith(begun)]


def _complete_name(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return [name for name in folder.session_names(state_home()) if name.startswith(begun)]


name_argument = click.argument("name", shell_complete=_complete_name)
_also_far = also_far("name", bare=session_address)


@click.group()
def command() -> None:
    """Run agents in named sessions, which outlive the terminal and can be told of mail."""


@command.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The session's name. Default: the program's and this folder's.")
@click.option("-d", "--detach", is_flag=True, help="Start it and do not attach.")
@click.option("--agent", help="Its inbox. Default: its name.")
@click.option(
    "--profile",
    shell_complete=_complete_profile,
    help="How notices are typed: a connector's name, or plain.",
)
@click.option("--cwd", type=click.Path(exists=True, file_okay=False), help="Where it starts.")
@click.option(
    "--channel",
    type=click.Choice(get_args(Channel)),
    default="auto",
    help="With keys, reach the agent by typing alone. Default: by its best channel.",
)
@click.option("--as-is", is_flag=True, help="Add nothing to COMMAND, and start nothing beside it.")
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True)
def run(
    name: str | None,
    detach: bool,
    agent: str | None,
    profile: str | None,
    cwd: str | None,
    channel: Channel,
    as_is: bool,
    program: tuple[str, ...],
) -> None:
    """Start COMMAND in a new session. Ctrl-\\ detaches."""
    home, cwd = state_home(), os.path.abspath(cwd or ".")
    name = folder.check_name(_default_name(home, program[0], cwd) if name is None else name)
    inbox = Inbox(
        mail_root(),
        agent or name_from(name),
    )
    require_unreserved(inbox.agent)
    spec = SessionSpec(
        name, program, cwd, inbox.agent, str(inbox.root), profile, registry.profiles(), channel
    )
    if not as_is:
        from petbridge.connectors.planning import plan_launch  # Slow to import.

        spec, note = plan_launch(home, spec)
        if note:
            click.echo(note, err=True)
    if detach:
        start.start(home, spec)
        click.echo(f"Started {name}. `petbridge pty attach {name}` joins it.")
        return
    with borrow_console() as console:
        request = wire.Attach(console.display(), by_agent=bool(inside_agent()))
        with start.launch(home, spec, attach=request) as host, _mark_attached(name):
            parting = Attachment(console, host).run()
    leave(name, parting)


@command.command("ls")
@json_option
def list_command(as_json: bool) -> None:
    """List the sessions, running and ended."""
    sessions = control.list_sessions(state_home())
    if as_json:
        print_json([_as_object(info) for info in sessions])
    elif sessions:
        headings = ("name", "state", "for", "clients", "profile", "command", "mail")
        print_table(headings, map(_as_row, sessions))
    else:
        click.echo("No sessions. Start one with `petbridge pty run -- COMMAND`.")


@command.command()
@name_argument
@also_far("name", bare=session_address, terminal=lambda _: True)
def attach(name: str) -> None:
    """Join a session. Ctrl-\\ detaches; pressed twice, it goes to the program."""
    leave(name, join(name))


@command.command()
@name_argument
@click.option("-f", "--follow", is_flag=True, help="Keep showing it, read-only. Ctrl-C stops.")
@click.option("--scrollback", is_flag=True, help="Also print what has scrolled away.")
@also_far("name", bare=session_address, terminal=lambda given: given["follow"])
def peek(name: str, follow: bool, scrollback: bool) -> None:
    """Print a session's screen; for one that has ended, its last."""
    info = control.find_session(state_home(), name) if follow else None
    if info and not info.exit:
        parting = join(name, watch_only=True)
        click.echo(f"\n[{name} {parting.exit.describe()}]" if parting.exit else "", err=True)
    else:
        click.echo(control.peek(state_home(), name, scrollback=scrollback).rstrip("\n"))


@command.command()
@name_argument
@click.argument("text", required=False)
@click.option(
    "--seq",
    "sequence",
    multiple=True,
    metavar="TEXT|key:NAME",
    help="One part of several: text, or a key such as key:return, key:escape, key:ctrl+u, key:up.",
)
@click.option(
    "--delay",
    type=click.FloatRange(0, 60),
    default=0.3,
    show_default=True,
    help="Seconds between parts.",
)
@_also_far
def send(name: str, text: str | None, sequence: tuple[str, ...], delay: float) -> None:
    """Type into a session as a person would. Nothing is checked, and no Enter is added."""
    if (text is None) == (not sequence):
        raise click.UsageError("Give either TEXT or one or more --seq.")
    parts = [("key", part[4:]) if part.startswith("key:") else ("text", part) for part in sequence]
    parts = parts if text is None else [("text", text)]
    control.send(state_home(), name, parts, delay=delay, by_agent=bool(inside_agent()))


@command.command()
@name_argument
@_also_far
def restart(name: str) -> None:
    """End a session's program, if it runs, and run it again. Clients stay attached."""
    start.restart(state_home(), name, registry.profiles())
    click.echo(f"Restarted {name}.")


@command.command()
@name_argument
@_also_far
def kill(name: str) -> None:
    """End a session's program and every process that it started."""
    ending = control.kill(state_home(), name).exit
    earlier = ending and not ending.killed and ending.describe()
    click.echo(f"{name} had already ended ({earlier})." if earlier else f"Killed {name}.")


@command.command()
@name_argument
@_also_far
def rm(name: str) -> None:
    """Forget an ended session and its last screen."""
    home = state_home()
    if folder.check_name(name) not in folder.session_names(home):
        raise control.not_running(home, name)
    folder.forget(home, name)
    click.echo(f"Forgot {name}.")


def join(name: str, *, watch_only: bool = False) -> Parting:
    """Attach this terminal until the person detaches or the program ends."""
    session, at, far_host = name.partition("@")
    if at:
        run_there(far_host, ["pty", "attach", "--", session], terminal=True)
        return Parting()
    with control.Connection(state_home(), name) as host:
        if os.environ.get("PETBRIDGE_SESSION") == name:
            raise UserError(
                f"This terminal is inside session {name}, which would show itself for ever. "
                "Attach from another one."
            )
        with borrow_console() as console:
            ssh_agent = os.environ.get("SSH_AUTH_SOCK", "")
            host.send(wire.Attach(console.display(), watch_only, bool(inside_agent()), ssh_agent))
            with nullcontext() if watch_only else _mark_attached(name):
                return Attachment(console, host, watch_only=watch_only).run()


@contextmanager
def _mark_attached(name: str) -> Iterator[None]:
    """Note the session as attached. If a person attaches, mark its notifications read."""
    if not inside_agent():
        listing.mark_seen(f"session:{name}")
    with noted_as_attached(state_home(), name):
        yield


def leave(name: str, parting: Parting) -> NoReturn:
    """Exit with the program's status. Print a closing note unless the program exited by itself."""
    ending = parting.exit
    if parting.signal:
        sys.exit(128 + parting.signal)
    if ending is None or ending.code is None or ending.killed:
        came_by = click.get_current_context().find_root().invoked_subcommand
        returns_by = "pty attach" if came_by == "pty" else "jump"
        rejoin = f"detached from {name}; `petbridge {returns_by} {name}` returns"
        erase_below = "\x1b[J" if sys.stderr.isatty() else ""
        what = f"{name} {ending.describe()}" if ending else rejoin
        click.echo(f"\n{erase_below}[{what}]", err=True)
    sys.exit(ending.shell_code if ending else 0)


def _default_name(home: Path, program: str, cwd: str) -> str:
    taken = {info.name for info in control.list_sessions(home) if not info.exit}
    return folder.free_name(program, cwd, taken)


def _as_object(info: SessionInfo) -> dict[str, object]:
    ending = info.exit
    return {
        "name": info.name,
        "running": ending is None,
        "command": info.command,
        "cwd": info.cwd,
        "agent": info.inbox,
        "profile": info.profile,
        "pid": info.pid,
        "hostPid": info.host_pid,
        "clients": 0 if ending else info.clients,
        "screen": info.view,
        "held": None if ending else info.held,
        "startedAt": iso(info.started),
        "exitCode": ending and ending.code,
        "signal": ending and ending.signal,
        "killed": bool(ending and ending.killed),
    }


def _as_row(info: SessionInfo) -> tuple[str | Styled, ...]:
    state, since = Styled("running", "green"), info.started
    if ending := info.exit:
        failed = ending.shell_code and not ending.killed
        state, since = Styled(ending.describe(), "red" if failed else "dim"), ending.at
    program, *arguments = info.command
    return (
        info.name,
        state,
        format_span(time.time() - since),
        "" if ending else str(info.clients),
        info.profile or "",
        shorten(shlex.join([Path(program).name, *arguments]), 32),
        "" if ending else f"held: {info.held}" if info.held else "can be typed",
    )
