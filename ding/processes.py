"""Asking psutil about a process, in the ways that hold on macOS too."""

import psutil

# On macOS, psutil 7.2 raises SystemError for some processes whose command or environment it may
# not read.
DENIED = (psutil.AccessDenied, SystemError)
UNREADABLE = (psutil.Error, *DENIED)


def created_at(process: psutil.Process) -> float:
    """When it began, in seconds since the epoch.

    On macOS `create_time` shifts once the boot time has moved, as it does in sleep, and the same
    process then looks like another. The kernel's own figure, which psutil's `==` uses, stays put.
    """
    if psutil.MACOS:
        return float(process._proc.create_time(monotonic=True))  # type: ignore[attr-defined]
    return process.create_time()


def terminal_of(process: psutil.Process) -> str | None:
    """Its controlling terminal. psutil lists them once, and would miss any that opened later."""
    psutil._psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]
    return process.terminal()
