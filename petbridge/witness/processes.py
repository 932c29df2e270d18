"""Naming a process so that a reused pid is not mistaken for it."""

import sys
from contextlib import suppress

import psutil
from msgspec import Struct

# Seconds by which psutil's date for one process may differ as the clock is adjusted.
_SAME_DATE = 5


class Process(Struct, frozen=True):
    pid: int
    # When it began, in the system's own unit.
    started: float

    @classmethod
    def of(cls, pid: int) -> "Process | None":
        """None unless it is running."""
        with suppress(OSError, ValueError, psutil.Error):
            if sys.platform != "linux":
                process = psutil.Process(pid)
                ended = process.status() == psutil.STATUS_ZOMBIE
                return None if ended else cls(pid, process.create_time())
            # In ticks since boot. psutil adds the date of the boot, which moves with the clock.
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, *fields = file.read().rpartition(b")")[2].split()
            return None if state == b"Z" else cls(pid, int(fields[18]))
        return None

    @classmethod
    def begun_at(cls, pid: int, created: float) -> "Process | None":
        """None unless it is running, and psutil dates it as it once did."""
        with suppress(psutil.Error):
            if abs(psutil.Process(pid).create_time() - created) < _SAME_DATE:
                return cls.of(pid)
        return None

    def is_running(self) -> bool:
        return Process.of(self.pid) == self
