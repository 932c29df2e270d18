"""Forwarding a command over SSH when it names a session or an inbox as NAME@HOST."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from ding.errors import UserError
from ding.paths import state_home
from ding.text import visible
from petbridge.client.starting import hub_runs
from petbridge.mail.far_names import inbox_address
from petbridge.settings.host_name import no_such_host
from petbridge.settings.mail import mail_root

if TYPE_CHECKING:
    from petbridge.settings.hosts import Host

_Command = Callable[..., None]

_SSH_FAILED = 255
_MOST_ERRORS = 64 * 1024


def configured_hosts() -> dict[str, "Host"]:
    from petbridge.settings.config import edited_config_file, load_settings  # Slow to import.

    file = edited_config_file(state_home(), hub_runs=hub_runs())
    return {host.label: host for host in load_settings(file).host} if file.exists() else {}


def complete_host(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return [name for name in configured_hosts() if name.startswith(begun)]


def far_inbox(name: str) -> str:
    return inbox_address(mail_root(), name)


def run_there(host_name: str, words: Sequence[str], *, terminal: bool = False) -> int:
    """Run `petbridge WORDS` on a linked host, and return its exit status.

    With `terminal` the remote command takes over this terminal, as with `ssh -t`. Otherwise
    control characters are spelled out in whatever it prints to a terminal.
    """
    from petbridge.connectors.environment import inside_agent
    from petbridge.peers.ssh import ssh

    hosts = configured_hosts()
    if (host := hosts.get(host_name.lower())) is None:
        raise UserError(no_such_host(host_name, list(hosts)))
    if terminal and not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("There is no terminal to attach to.")
    # Pass the agent's marker variable on, so that the host also refuses what only a person may do.
    command = ssh.command_line(host, ssh.packed(words), terminal=terminal, mark=inside_agent())
    stdin = None if terminal else subprocess.DEVNULL
    stdout = subprocess.PIPE if sys.stdout.isatty() and not terminal else None
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command,
            executable=ssh.PROGRAM,
            stdin=stdin,
            stdout=stdout,
            stderr=errors,
            env=ssh.environment(),
        ) as process,
    ):
        while process.stdout and (line := process.stdout.readline(1 << 16)):
            click.echo(visible(line.decode(errors="replace"), keep="\n\t"), nl=False)
        status = process.wait()
        errors.seek(0)
        said = errors.read(_MOST_ERRORS).decode(errors="replace")
    if status in (_SSH_FAILED, ssh.NOT_FOUND) and said:
        raise UserError(f"Cannot reach {host.label}: {ssh.cause_of(host, status, said)}")
    if not terminal:
        click.echo(visible(said, keep="\n\t"), err=True, nl=False)
    return status


def also_far(
    parameter: str,
    *,
    bare: Callable[[str], str] = str,
    terminal: Callable[[dict[str, Any]], bool] = lambda _: False,
) -> Callable[[_Command], _Command]:
    """Decorate a command so that it runs on HOST when `parameter` is NAME@HOST.

    `bare` resolves a plain name, which may turn out to be on another host. `terminal` says, from
    the command's values, whether the remote command needs this terminal.
    """

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def here_or_there(**given: Any) -> None:
            value = given[parameter]
            typed = value[0] if isinstance(value, tuple) else value
            name, at, host = bare(typed).rpartition("@") if typed else ("", "", "")
            if not at:
                command(**given)
                return
            given[parameter] = (name, *value[1:]) if isinstance(value, tuple) else name
            context = click.get_current_context()
            # Take the name from the module, since another command may have invoked this one.
            path = dict.fromkeys((command.__module__.rpartition(".")[2], str(context.command.name)))
            words = [*path, *_words(context, given)]
            sys.exit(run_there(host, words, terminal=terminal(given)))

        return here_or_there

    return decorate


def _words(context: click.Context, given: dict[str, Any]) -> list[str]:
    """Rebuild the command-line options and arguments from the parsed values in `given`."""
    options: list[str] = []
    arguments: list[str] = []
    for parameter in context.command.params:
        value = given.get(parameter.name or "")
        values = value if isinstance(value, tuple) else () if value is None else (value,)
        if not isinstance(parameter, click.Option):
            arguments += map(str, values)
        elif parameter.is_flag:
            options += parameter.opts[-1:] if value else []
        else:
            options += [f"{parameter.opts[-1]}={each}" for each in values]
    return [*options, "--", *arguments]
