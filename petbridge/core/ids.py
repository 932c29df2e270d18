"""Identifiers."""

import os


def new_id(now: float) -> str:
    """Returns a version 7 UUID. These sort by time, so an index of them grows only at its end."""
    stamp, noise = f"{int(now * 1000):012x}", os.urandom(9).hex()
    return f"{stamp[:8]}-{stamp[8:]}-7{noise[:3]}-8{noise[3:6]}-{noise[6:]}"


def time_of(id: str) -> float:
    """Returns the time at which `new_id` made this id, to the millisecond."""
    return int(id[:13].replace("-", ""), 16) / 1000
