"""Ending an agent, so that it can be resumed."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.session import control, folder
from petbridge.agents.directory import Named
from petbridge.agents.runs import Runs
from petbridge.core.access import refused
from petbridge.core.witnesses import Exited
from petbridge.witness.processes import Process
from petbridge.witness.roster import Roster
from petbridge.witness.waiting import exit_of

# How long an agent has to save its conversation before it is killed.
GRACE_SECONDS = 5


async def stop(named: Named, home: Path, roster: Roster, runs: Runs) -> None:
    """If the agent has already ended, this only keeps `resume --all` from bringing it back."""
    record, run = named.record, named.run
    if record is None:
        if run is None:
            raise refused(f"{named.name} is not an agent that runs here, so it cannot be stopped.")
        return runs.mark_stopped(run)
    origin = record.origin
    process = origin.process if origin.own_pid and not (run and run.is_session) else None
    if not (process or origin.session):
        raise refused(f"{named.name} has no process of its own here. Quit it in its terminal.")
    if run:
        runs.mark_stopped(run)
    with trio.CancelScope(shield=True):
        if process:
            # Record the stop first, or an exit in the middle of a turn would be reported as a
            # crash.
            roster.add_evidence(record.key, Exited("stopped", on_purpose=True), "exit")
            await _end(process)
        else:
            roster.amend(record.key, is_being_stopped=True)
            try:
                await trio.to_thread.run_sync(_end_session, home, origin.session)
            except (UserError, OSError):
                roster.amend(record.key, is_being_stopped=False)
                raise
    with trio.move_on_after(GRACE_SECONDS):
        async for _ in roster.changed:
            if (now := roster.records.get(record.key)) is None or now.first != record.first:
                break
    return None


async def _end(process: Process) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError), trio.move_on_after(GRACE_SECONDS):
            if process.is_running():
                os.kill(process.pid, number)
                await exit_of(process)


def _end_session(home: Path, name: str) -> None:
    """Kill the session and erase its last screen, which shows prompts and replies."""
    control.kill(home, name)
    # Ignore errors: a new session may have the name already, and a full disk does not undo the
    # stop.
    with suppress(UserError, OSError):
        lock = folder.lock_name(home, name)
        try:
            if kept := folder.read_record(home, name):
                folder.write_record(home, replace(kept, screen=""))
        finally:
            os.close(lock)
