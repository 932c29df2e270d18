"""Identifies a process by pid and start time, so that a reused pid is not mistaken for it."""

import os
import sys
import time
from contextlib import suppress

import psutil
from msgspec import Struct

from ding.processes import UNREADABLE, created_at

# Seconds by which psutil's start time for one process may vary as the clock is adjusted.
_SAME_DATE = 5
# There is no such process, or it is another user's.
_NOT_OURS = (FileNotFoundError, ProcessLookupError, PermissionError)


class Process(Struct, frozen=True):
    pid: int
    # The start time: clock ticks since boot on Linux, and Unix seconds elsewhere.
    started: float

    @classmethod
    def of(cls, pid: int) -> "Process | None":
        """Returns the running process with this pid, or None. Raises OSError if it cannot tell."""
        with suppress(*_NOT_OURS, *UNREADABLE, ValueError):
            if sys.platform != "linux":
                process = psutil.Process(pid)
                ended = process.status() == psutil.STATUS_ZOMBIE
                return None if ended else cls(pid, created_at(process))
            # In ticks since boot. psutil adds the date of the boot, which moves with the clock.
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, *fields = file.read().rpartition(b")")[2].split()
            return None if state == b"Z" else cls(pid, int(fields[18]))
        return None

    @classmethod
    def begun_at(cls, pid: int, created: float) -> "Process | None":
        """Returns the running process with this pid if it started at `created`, or else None."""
        with suppress(*UNREADABLE):
            if abs(created_at(psutil.Process(pid)) - created) < _SAME_DATE:
                return cls.of(pid)
        return None

    def is_running(self) -> bool:
        """True unless the process is known to have ended. With no free descriptors, it is True."""
        try:
            return Process.of(self.pid) == self
        except OSError:
            return True

    def age(self) -> float:
        """Seconds since it began."""
        if sys.platform != "linux":
            return time.time() - self.started
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.started / os.sysconf("SC_CLK_TCK")
