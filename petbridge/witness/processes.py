"""Naming a process so that a reused pid is not mistaken for it."""

import sys

import psutil
from msgspec import Struct

# Seconds. Start times are reckoned from clock ticks, in floating point.
_SAME_START = 0.02


class Process(Struct, frozen=True):
    pid: int
    started: float

    @classmethod
    def of(cls, pid: int) -> "Process | None":
        """None unless it is running."""
        try:
            # Linux counts from boot, whose date moves when the clock is set.
            boot = psutil.boot_time() if sys.platform == "linux" else 0
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            return cls(pid, round(process.create_time() - boot, 2))
        except psutil.Error:
            return None

    def is_running(self) -> bool:
        now = Process.of(self.pid)
        return now is not None and abs(now.started - self.started) < _SAME_START
