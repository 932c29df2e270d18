"""The board's `time`. Its count wraps as the real one does, but a second after start-up."""

import sys
import time

_PERIOD = 1 << 30
_STILL = "still" in sys.argv
_started = time.time_ns()
skipped_ms = 0


def elapsed_ms():
    return skipped_ms + (0 if _STILL else (time.time_ns() - _started) // 1_000_000)


def ticks_ms():
    return (elapsed_ms() - 1000) % _PERIOD


def ticks_diff(later, earlier):
    return (later - earlier + _PERIOD // 2) % _PERIOD - _PERIOD // 2
