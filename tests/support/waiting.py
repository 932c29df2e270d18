"""Waiting on a condition that another process makes true."""

import time

import trio

# Generous: it is reached only when a test fails, and CI machines are small and busy.
PATIENCE = 45
_INTERVAL = 0.05
_LONG_WAITS_INTERVAL = 0.15
_LONGEST_INTERVAL = 0.5


def wait_until(condition, what="the condition", *, timeout=PATIENCE):
    """Return `condition()` once it is true. `what` may be a function, called only on failure."""
    began = time.monotonic()
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        if asked > began + timeout:
            raise AssertionError(f"timed out waiting for {what() if callable(what) else what}")
        # A long wait, or a condition that runs a command, must leave the processor to others.
        cost, pause = time.monotonic() - asked, min((asked - began) / 10, _LONG_WAITS_INTERVAL)
        time.sleep(max(_INTERVAL, pause, min(cost, _LONGEST_INTERVAL)))


async def eventually(condition):
    """`wait_until`, for a test that runs Trio tasks meanwhile."""
    with trio.fail_after(PATIENCE):
        while not (value := condition()):  # noqa: ASYNC110
            await trio.sleep(_INTERVAL)
    return value
