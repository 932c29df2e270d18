"""A hook as the witnesses receive it: its content, origin and time. The spool stores these."""

import zlib

from msgspec import Struct

from petbridge.core.hooks import Hook
from petbridge.witness.processes import Process


class Origin(Struct, frozen=True, omit_defaults=True):
    # The agent's program, if it is among the hook's ancestors.
    process: Process | None = None
    # That process serves many agents, as Codex's daemon does.
    shared: bool = False
    # The session whose main agent this is, and the pid of the program that the session runs.
    session: str = ""
    session_pid: int = 0
    # The agent's own inbox, and the mail root if its environment names one.
    inbox: str = ""
    root: str = ""
    # The name of another machine, for a hook that came through PET_BRIDGE_URL.
    machine: str = ""

    @property
    def own_pid(self) -> int:
        """The pid of the agent's process, or 0 if that is unknown or shared with other agents."""
        return self.process.pid if self.process and not self.shared else 0


class Arrival(Struct, frozen=True):
    hook: Hook
    origin: Origin
    at: float
    # The pid of the hook's own process. 0 for what a channel reports.
    pid: int = 0
    # The transcript's size in bytes when the hook fired.
    transcript_size: int = 0

    @property
    def mark(self) -> int:
        """A checksum that identifies one run of a hook, whatever its route and its reply."""
        hook = self.hook
        return zlib.crc32(f"{self.pid} {hook.name} {hook.turn} {hook.request}".encode())
