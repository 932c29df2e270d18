"""Wrappers around psutil that also work on macOS."""

from collections.abc import Iterator

import psutil

# On macOS, psutil 7.2 raises SystemError for some processes whose command or environment it may
# not read.
DENIED = (psutil.AccessDenied, SystemError)
UNREADABLE = (psutil.Error, *DENIED)


def every_process() -> Iterator[psutil.Process]:
    """Clears psutil's cache, which gives a reused pid the start time of its earlier process."""
    psutil.process_iter.cache_clear()
    return psutil.process_iter()


def created_at(process: psutil.Process) -> float:
    """When the process started, in seconds since the epoch.

    On macOS `create_time` shifts once the boot time has moved, as it does in sleep, and the same
    process then looks like another. The kernel's own figure, which psutil's `==` uses, stays put.
    """
    if psutil.MACOS:
        return float(process._proc.create_time(monotonic=True))  # type: ignore[attr-defined]
    return process.create_time()


def terminal_of(process: psutil.Process) -> str | None:
    """The process's controlling terminal. Clears psutil's cache, which misses newer terminals."""
    psutil._psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]
    return process.terminal()
