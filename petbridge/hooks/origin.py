"""Whose hook this is: which process, which session and which inbox."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ding.errors import UserError
from ding.mail.inbox import is_name
from ding.processes import DENIED, UNREADABLE
from ding.session.control import Connection
from ding.session.folder import read_record
from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.hooks.envelope import Sender
from petbridge.witness.arrival import Origin
from petbridge.witness.processes import Process

MAX_ANCESTORS = 32
# Seconds that a hook waits for its session host to write the session's record.
RECORD_PATIENCE = 2.0
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish")


class _Lineage(NamedTuple):
    # The pids of the hook's ancestors, nearest first.
    pids: tuple[int, ...] = ()
    process: Process | None = None
    shared: bool = False
    # The agents that started this one: each one's place in `pids`, and its ST_AGENT.
    starters: tuple[tuple[int, str | None], ...] = ()


def trace(home: Path, source: str, sender: Sender) -> Origin:
    """Finds a running hook's origin. Raises OSError if its ancestors cannot be inspected."""
    parent = Process.of(sender.parent)
    detached = _session_of(sender.pid) not in (None, _session_of(sender.parent))
    pids, process, shared, starters = (
        _lineage(parent, source, sender.home, detached) if parent else _Lineage()
    )
    if shared:
        return Origin(process, shared=True)
    # What a nested agent has inherited, a session or an inbox, is not its own.
    session = _named_session(home, sender.session, pids)
    # A companion runs the program's hooks. It is also the host's child, but not the agent itself.
    top = session.host_pid if session and session.has_companion else session and session.pid
    if session and top in pids and all(n > pids.index(top) for n, _ in starters):
        process = process if session.pid in pids else None
        return Origin(process, False, session.name, session.pid, session.inbox, session.root)
    taken = {inbox for _, inbox in starters} | {session.inbox if session else None}
    if not is_name(sender.inbox) or sender.inbox in taken:
        return Origin(process)
    return Origin(process, inbox=sender.inbox, root=sender.root)


@functools.lru_cache(maxsize=256)
def _lineage(parent: Process, source: str, users_home: str, detached: bool) -> _Lineage:
    """Cached, since an agent waits for each hook and all of its hooks have the same parent."""
    ancestors = list(ancestors_of(parent.pid))
    pids = tuple(process.pid for process, _ in ancestors)
    agents = [
        (place, program)
        for place, program in registry.programs_among(line for _, line in ancestors)
        # An agent with another HOME belongs to another account, and merely started this one.
        if variable_of(ancestors[place][0], "HOME") in (None, users_home)
    ]
    process, shared = None, False
    if agents and agents[0][1].connector.name == source:
        place, program = agents.pop(0)
        process, shared = Process.of(pids[place]), program.shared
    elif (place := _caller(ancestors, detached)) >= 0 and (connector := registry.find(source)):
        command_line = ancestors[place][1]
        if registry.program_of(command_line) is None:
            process, shared = Process.of(pids[place]), connector.is_shared(command_line[1:])
    starters = tuple((place, variable_of(ancestors[place][0], "ST_AGENT")) for place, _ in agents)
    return _Lineage(pids, process, shared, starters)


def _caller(ancestors: list[tuple[psutil.Process, list[str]]], detached: bool) -> int:
    """Returns the index of the program that ran the hook, whatever its name, or -1 if unclear.

    Agents run a hook through a shell, in a process session of its own. `detached` says that the
    hook's session is not its parent's. A script that only wraps the hook shares its session.
    """
    for place, (process, command_line) in enumerate(ancestors):
        if os.path.basename("".join(command_line[:1])) not in _SHELLS:
            apart = detached or _session_of(process.pid) != _session_of(ancestors[0][0].pid)
            return place if apart else -1
    return -1


def _session_of(pid: int) -> int | None:
    with suppress(OSError, OverflowError):
        return os.getsid(pid)
    return None


def ancestors_of(pid: int) -> Iterator[tuple[psutil.Process, list[str]]]:
    with suppress(*UNREADABLE):
        for _ in range(MAX_ANCESTORS):
            if pid == 0:
                return
            process = psutil.Process(pid)
            pid = process.ppid()
            try:
                yield process, process.cmdline()
            except DENIED:  # macOS, at `login` or `sudo`
                yield process, []


def variable_of(process: psutil.Process, name: str) -> str | None:
    try:
        return os.fsencode(process.environ()[name]).decode(errors="replace")
    except (*UNREADABLE, KeyError):
        return None


def _named_session(home: Path, name: str, ancestors: tuple[int, ...]) -> SessionInfo | None:
    """Returns the live session of this name, waiting for its record if that is missing or stale.

    A quick program can fire a hook before the record is written. A session host listens before it
    starts the program, but greets nobody until it has written the record, so its greeting means
    that the record is up to date.
    """
    session = _live_session(home, name)
    if not name or (session and session.host_pid in ancestors):
        return session
    with suppress(UserError, OSError), Connection(home, name, RECORD_PATIENCE):
        pass
    return _live_session(home, name)


def _live_session(home: Path, name: str) -> SessionInfo | None:
    with suppress(UserError, NotADirectoryError, PermissionError):
        if name and (record := read_record(home, name)) and not record.info.exit:
            return record.info
    return None
