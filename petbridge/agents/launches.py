"""Reading how an agent was launched, from its session's record and its process."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec.structs import replace

from ding.processes import UNREADABLE
from ding.session import folder
from ding.session.info import SessionSpec
from ding.terminal.profiles import program_name, program_part
from petbridge.agents.accounts import account_in, without_secrets
from petbridge.agents.run import Run
from petbridge.connectors import registry
from petbridge.connectors.connector import Connector
from petbridge.connectors.environment import agent_marks
from petbridge.witness.record import AgentRecord

_SHELLS = ("sh", "bash", "dash", "zsh", "fish", "ksh", "csh", "tcsh", "nu", "tmux", "screen")
_SCRIPT_BYTES = 64 * 1024


def with_launch(home: Path, run: Run) -> Run:
    """Returns `run` with how it was launched filled in, or unchanged if that cannot be read."""
    origin, connector = run.origin, registry.find(run.source)
    if not (connector and (line := connector.command_line())):
        return run
    with suppress(OSError):
        kept = folder.read_record(home, origin.session) if origin.session else None
        spec = kept.spec if kept and kept.info.pid == origin.session_pid else None
        # The session's host has the environment of whoever launched it. Variables that a wrapper
        # adds are not needed, since the wrapper adds them again on a resume.
        env = _environment(kept.info.host_pid) if kept and spec else None
        if spec and (program := _program_of(spec, connector, env or {})):
            return replace(
                run,
                program=without_secrets(program),
                arguments=without_secrets(line.without_prompt(spec.command[len(program) :])),
                account=account_in(env, connector) if env else run.account,
                cwd=spec.cwd,
                profile=spec.profile or (None if _is_own(program, connector) else connector.name),
                channel=spec.channel,
                is_session=True,
            )
    if origin.shared:
        return replace(run, program=connector.programs[:1])
    with suppress(*UNREADABLE):
        if origin.process and (found := registry.program_of(_command_line(origin.process.pid))):
            env = _environment(origin.process.pid)
            return replace(
                run,
                program=connector.programs[:1],
                arguments=without_secrets(line.without_prompt(found.arguments)),
                account=account_in(env, connector) if env else run.account,
            )
    return run


def last_mode(home: Path, run: Run) -> str:
    """Returns the permission mode that the run's screen last showed, or "" if none is known."""
    with suppress(OSError):
        kept = folder.read_record(home, run.origin.session) if run.is_session else None
        if kept and kept.info.pid == run.origin.session_pid:
            return kept.info.mode or run.mode
    return run.mode


def environment_of(record: AgentRecord) -> Mapping[str, str]:
    """Returns the environment that the agent was launched with, or else the hub's own.

    The variables that mark a process as an agent are removed.
    """
    process = record.origin.process
    found = _environment(record.origin.session_pid or (process.pid if process else 0)) or os.environ
    marks = {*agent_marks(), "PETBRIDGE_SESSION", "ST_AGENT"}
    return {name: value for name, value in found.items() if name not in marks}


def _program_of(spec: SessionSpec, connector: Connector, env: dict[str, str]) -> tuple[str, ...]:
    """Returns the start of the command, which runs the agent or a wrapper of it.

    Empty if the session runs something else, such as a shell in which the agent was started.
    """
    program = tuple(program_part(spec.command))
    if _is_own(program, connector):
        return program
    if program_name(program[-1]) in _SHELLS:
        return ()
    path = os.path.join(spec.cwd, program[-1]) if "/" in program[-1] else program[-1]
    found = shutil.which(path, path=env.get("PATH"))
    is_wrapper = found and (spec.profile == connector.name or _passes_arguments_on(found))
    return (*program[:-1], os.path.normpath(found)) if found and is_wrapper else ()


def _is_own(program: tuple[str, ...], connector: Connector) -> bool:
    return program_name(program[-1]) in connector.programs or connector.name in registry.described()


def _passes_arguments_on(script: str) -> bool:
    """A wrapper without `$@` would drop the resume flag, and open a blank conversation."""
    with open(script, "rb") as file:
        text = file.read(_SCRIPT_BYTES)
    return text.startswith(b"#!") and b"$@" in text


def _environment(pid: int) -> dict[str, str] | None:
    with suppress(*UNREADABLE):
        return {name: _valid(value) for name, value in psutil.Process(pid).environ().items()}
    return None


def _command_line(pid: int) -> list[str]:
    return [_valid(word) for word in psutil.Process(pid).cmdline()]


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
