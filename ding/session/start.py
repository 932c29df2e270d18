"""Starting a session host, and starting a session again. Blocking: from Trio, use a thread."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path

import msgspec

from ding.errors import UserError
from ding.file_limit import restore_file_limit
from ding.launch import module_command
from ding.mail.inbox import Inbox
from ding.session import folder, wire
from ding.session.control import Connection, NotRunning, not_running
from ding.session.info import FAMILY_VARIABLE, HOST_MODULE, SessionInfo, SessionSpec
from ding.terminal.profiles import PLAIN, Profile, check_profile
from ding.text import visible

# The shell exits at once, which detaches the session host: the caller need not reap it, and it is
# not killed with the caller's children.
_DETACH = ["/bin/sh", "-c", '"$@" &', "sh"]
_START_PATIENCE = 60


class HostConfig(msgspec.Struct):
    """What a new session host is told, beside the program's environment."""

    home: str
    spec: SessionSpec
    attach: wire.Attach | None
    lock: int  # the inherited descriptor that locks the session's name


def start(home: Path, spec: SessionSpec, *, env: Mapping[str, str] | None = None) -> SessionInfo:
    """Returns once the program runs, in `env` (by default this process's)."""
    with launch(home, spec, env=env) as connection:
        return connection.ask(wire.Describe(), wire.Info).info


def launch(
    home: Path,
    spec: SessionSpec,
    *,
    attach: wire.Attach | None = None,
    env: Mapping[str, str] | None = None,
) -> Connection:
    """Starts a session host. Connects before the program starts, so even a quick exit is seen."""
    env = os.environ if env is None else env
    _check(spec, env)
    folder.socket_file(home, spec.name)  # Raises if the path is too long for a socket.
    folder.forget_old(home)
    log_file = folder.log_file(home, spec.name)
    with contextlib.ExitStack() as ours_to_close:
        lock = folder.lock_name(home, spec.name)
        ours_to_close.callback(os.close, lock)
        Inbox(Path(spec.root), spec.inbox).create()
        log = folder.open_log(home, spec.name)
        ours_to_close.callback(os.close, log)
        near, far = socket.socketpair()
        ours_to_close.enter_context(far)
        subprocess.run(
            [*_DETACH, *module_command(HOST_MODULE)],
            stdin=subprocess.DEVNULL,
            stdout=far.fileno(),
            stderr=log,
            pass_fds=[lock],
            # Or ending the session that started this one would end this one too.
            env={key: value for key, value in os.environ.items() if key != FAMILY_VARIABLE},
            start_new_session=True,
            preexec_fn=restore_file_limit,
        )
    order = msgspec.to_builtins(HostConfig(str(home), spec, attach, lock))
    try:
        # Not msgspec: an environment may hold bytes that are not UTF-8.
        near.sendall(json.dumps([order, dict(env)]).encode() + b"\n")
        return Connection(home, spec.name, _START_PATIENCE, near)
    except (NotRunning, ConnectionError):
        near.close()
        raise UserError(f"Session {spec.name} did not start. {log_file} says why.") from None


def restart(home: Path, name: str, profiles: tuple[Profile, ...]) -> SessionInfo:
    """A live session keeps its clients and environment. An ended one gets the caller's.

    An ended one also gets `profiles`, since its record may be from a release that stored none.
    """
    with contextlib.suppress(NotRunning), Connection(home, name) as connection:
        if not (info := connection.ask(wire.Restart(), wire.Info).info).exit:
            return info
    if record := folder.read_record(home, name):
        return start(home, msgspec.structs.replace(record.spec, profiles=profiles))
    raise not_running(home, name)


def find_program(spec: SessionSpec, env: Mapping[str, str]) -> str:
    program = spec.command[0]
    path = os.path.join(spec.cwd, program) if os.sep in program else program
    if found := shutil.which(path, path=env.get("PATH", os.defpath)):
        return os.path.abspath(found)
    problem = "it is not executable" if os.path.exists(path) else "command not found"
    raise UserError(f"Cannot run {visible(program)}: {problem}.")


def _check(spec: SessionSpec, env: Mapping[str, str]) -> None:
    if not spec.command:
        raise UserError(f"Session {spec.name} has no command.")
    names = [profile.name for profile in (*spec.profiles, PLAIN)]
    if spec.profile is not None and spec.profile not in names:
        raise UserError(f"There is no profile {spec.profile}. There are: {', '.join(names)}.")
    for profile in spec.profiles:
        check_profile(profile)
    if not os.path.isdir(spec.cwd):
        raise UserError(f"Cannot start in {visible(spec.cwd)}: there is no such folder.")
    try:
        msgspec.json.encode(spec)
    except UnicodeEncodeError:
        raise UserError("A session's command and folder must be valid UTF-8.") from None
    find_program(spec, env)
