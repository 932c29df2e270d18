"""A hook as the witnesses take it: what it said, whose it is, and when. The spool stores these."""

import zlib

from msgspec import Struct

from petbridge.core.hooks import Hook
from petbridge.witness.processes import Process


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
    # The name of another machine, for a hook that came through PET_BRIDGE_URL.
    machine: str = ""

    @property
    def own_pid(self) -> int:
        """Of the process that is this agent alone, or 0."""
        return self.process.pid if self.process and not self.shared else 0


class Arrival(Struct, frozen=True):
    hook: Hook
    origin: Origin
    at: float
    # The hook's own process. 0 for what a channel reports.
    pid: int = 0
    # How long the transcript was by then.
    transcript_size: int = 0

    @property
    def mark(self) -> int:
        """The same for one run of a hook, whichever way it comes and however it was answered."""
        hook = self.hook
        return zlib.crc32(f"{self.pid} {hook.name} {hook.turn} {hook.request}".encode())
