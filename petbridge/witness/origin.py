"""Whose hook this is: which process, which session and which inbox."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct

from ding.errors import UserError
from ding.mail.inbox import is_name
from ding.session.folder import read_record
from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.witness.envelope import Sender
from petbridge.witness.processes import Process

MAX_ANCESTORS = 32


class Origin(Struct, frozen=True, omit_defaults=True):
    # The agent's program, if it is among the hook's ancestors.
    process: Process | None = None
    # That process serves many agents, as Codex's daemon does.
    shared: bool = False
    # The session whose own agent this is, and the pid of what the session runs.
    session: str = ""
    session_pid: int = 0
    # The inbox that is its own, and the root if its environment names one.
    inbox: str = ""
    root: str = ""


def trace(home: Path, source: str, sender: Sender) -> Origin:
    """Only while the hook is running: afterwards its ancestors may be gone."""
    ancestors = list(_ancestors(sender.parent))
    pids = [process.pid for process, _ in ancestors]
    agents = [
        (place, program)
        for place, program in registry.programs_among(line for _, line in ancestors)
        # With another home it is some other account's agent, which merely started this one.
        if _variable(ancestors[place][0], "HOME") in (None, sender.home)
    ]
    process = None
    if agents and agents[0][1].connector.name == source:
        place, program = agents.pop(0)
        process = Process.of(pids[place])
        if program.shared:
            return Origin(process, shared=True)
    # The agents that are left started this one, and what it inherited from them is theirs.
    session = _live_session(home, sender.session)
    if session and session.pid in pids and all(n > pids.index(session.pid) for n, _ in agents):
        return Origin(process, False, session.name, session.pid, session.inbox, session.root)
    taken = [_variable(ancestors[place][0], "ST_AGENT") for place, _ in agents]
    if not is_name(sender.inbox) or sender.inbox in (*taken, session and session.inbox):
        return Origin(process)
    return Origin(process, inbox=sender.inbox, root=sender.root)


def _ancestors(pid: int) -> Iterator[tuple[psutil.Process, list[str]]]:
    with suppress(psutil.Error):
        for _ in range(MAX_ANCESTORS):
            if pid == 0:
                return
            process = psutil.Process(pid)
            pid = process.ppid()
            try:
                yield process, process.cmdline()
            except psutil.AccessDenied:  # macOS, at `login` or `sudo`
                yield process, []


def _variable(process: psutil.Process, name: str) -> str | None:
    try:
        return os.fsencode(process.environ()[name]).decode(errors="replace")
    except (psutil.Error, KeyError):
        return None


def _live_session(home: Path, name: str) -> SessionInfo | None:
    with suppress(UserError, OSError):
        if name and (record := read_record(home, name)) and not record.info.exit:
            return record.info
    return None
