"""Ending a session whose session host is dead, stopped or has lost its socket. Blocking."""

import contextlib
import os
import signal
import time
from pathlib import Path

import psutil
import trio
from msgspec.structs import replace

from ding import family
from ding.errors import UserError
from ding.processes import UNREADABLE
from ding.session import folder
from ding.session.info import FAMILY_VARIABLE, GRACE_SECONDS, HOST_MODULE, Exit, SessionInfo

# Enough for a session host to end its program in the usual way.
_HOST_SECONDS = 2 * (GRACE_SECONDS + family.KILL_SECONDS)


def force_kill(home: Path, record: folder.Record) -> SessionInfo:
    return trio.run(_force_kill, home, record)


async def _force_kill(home: Path, record: folder.Record) -> SessionInfo:
    name, info = record.spec.name, record.info
    program = family.Family(info.pid, info.started, FAMILY_VARIABLE, record.mark)
    # An older release's record has no mark, so only the leader's session id finds its members.
    members = program.members(by_session=program.leader_runs())
    if host := _session_host(home, info):
        family.send({host}, signal.SIGTERM, signal.SIGCONT)
        await family.wait_for_exit({host}, _HOST_SECONDS)
        family.send({host}, signal.SIGKILL)
        await family.wait_for_exit({host}, family.KILL_SECONDS)
    elif not members:
        return replace(info, exit=Exit(at=time.time()))
    if survivors := await program.end(members, GRACE_SECONDS, by_session=False):
        pids = ", ".join(str(process.pid) for process in survivors)
        raise UserError(f"Session {name} has processes that could not be killed: {pids}.")

    killed = replace(info, exit=Exit(at=time.time(), killed=True))
    with contextlib.suppress(UserError):  # a new session has the name already
        lock = folder.lock_name(home, name)
        try:
            # The session host may have recorded our SIGTERM as a machine shutdown.
            now = folder.read_record(home, name)
            if now and (now.info.pid, now.info.started) == (info.pid, info.started):
                folder.write_record(home, replace(now, info=killed))
        finally:
            os.close(lock)
    return killed


def _session_host(home: Path, info: SessionInfo) -> psutil.Process | None:
    """The session host's process, or None if it has exited. Its pid may have been reused."""
    if folder.is_locked(home, info.name):
        with contextlib.suppress(*UNREADABLE):
            if HOST_MODULE in (process := psutil.Process(info.host_pid)).cmdline():
                return process
    return None
