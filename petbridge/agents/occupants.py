"""Finding the live agents whose folder is in a worktree, whoever started them."""

import os
from contextlib import suppress
from pathlib import Path

import trio

from ding.processes import UNREADABLE, every_process
from ding.session import control
from petbridge.agents import launcher
from petbridge.connectors import registry
from petbridge.core.witnesses import BUSY
from petbridge.core.worktrees import Worktree
from petbridge.flow.context import Context
from petbridge.tasks.store import Store
from petbridge.witness.roster import Roster
from petbridge.work.ledger import Occupant


async def find(context: Context, roster: Roster, worktree: Worktree) -> list[Occupant]:
    here = roster.running_here()
    busy = {record.name for record in here if record.case.state in BUSY}
    folders = [(record.name, record.workspace) for record in here if record.workspace]
    for claim in Store(context.db).claims().values():
        folders.append((claim.task, claim.folder))
        busy.add(claim.task)
    names = await trio.to_thread.run_sync(_names_in, worktree, folders, context.home)
    return [Occupant(name, name in busy) for name in names]


def _names_in(worktree: Worktree, folders: list[tuple[str, str]], home: Path) -> list[str]:
    # Sessions are asked too, since a hub that has just started has not heard from them yet.
    sessions = [(each.name, each.cwd) for each in control.list_sessions(home) if not each.exit]
    inside = [
        name for name, cwd in (*folders, *sessions) if worktree.contains(os.path.realpath(cwd))
    ]
    return list(dict.fromkeys(inside)) or _unlisted_in(worktree)


def _unlisted_in(worktree: Worktree) -> list[str]:
    """Agents that were started by hand with no connector, or whose launch outlived its hub."""
    found = []
    for process in every_process():
        with suppress(*UNREADABLE, OSError):
            command = process.cmdline()
            if launcher.__name__ in command:
                folder = process.environ().get("PETBRIDGE_WORKTREE", "")
            else:
                folder = process.cwd() if registry.program_of(command) else ""
            if worktree.contains(folder):
                found.append(f"process {process.pid}")
    return found
