"""Finding the pane of the user's own tmux that shows an agent. Every function blocks."""

from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct

from ding.processes import UNREADABLE, terminal_of
from petbridge.connectors import registry
from petbridge.sessions.attached import attached_to
from petbridge.witness.record import AgentRecord


class Pane(Struct, frozen=True):
    """A program that tmux started may have left it since, so only tmux can tell if this is one."""

    # The path of the tmux server's socket.
    socket: str
    tty: str


def panes_of(home: Path, record: AgentRecord) -> list[Pane]:
    if record.origin.session:
        pids = list(attached_to(home, record.origin.session))
    else:
        pids = [record.origin.own_pid] if record.origin.own_pid else _only_one_in_folder(record)
    return [pane for pid in pids if (pane := _pane_of(pid))]


def _only_one_in_folder(record: AgentRecord) -> list[int]:
    """Returns the pid of the only such program with a terminal in the agent's folder, if any.

    Hooks from a shared daemon do not identify their terminal, so the folder is the only clue.
    """
    by_tty = {}
    for pid in psutil.pids():
        with suppress(*UNREADABLE):
            process = psutil.Process(pid)
            program = registry.program_of(process.cmdline())
            is_alike = program and not program.shared and program.connector.name == record.source
            if is_alike and process.cwd() == record.workspace and (tty := terminal_of(process)):
                by_tty[tty] = pid
    return list(by_tty.values()) if len(by_tty) == 1 else []


def _pane_of(pid: int) -> Pane | None:
    with suppress(*UNREADABLE):
        process = psutil.Process(pid)
        # $TMUX is "socket,server pid,session number".
        socket = process.environ().get("TMUX", "").rsplit(",", 2)[0]
        if socket and (tty := terminal_of(process)):
            return Pane(socket, tty)
    return None
