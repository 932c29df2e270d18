"""Waiting on a condition that another process makes true."""

import time

import trio

# Generous: it is reached only when a test fails, and CI machines are small and busy.
PATIENCE = 45
_INTERVAL = 0.03


def wait_until(condition, what="the condition", *, timeout=PATIENCE):
    """Return `condition()` once it is true. `what` may be a function, called only on failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what() if callable(what) else what}")
        time.sleep(_INTERVAL)
    return value


async def eventually(condition):
    """`wait_until`, for a test that runs Trio tasks meanwhile."""
    with trio.fail_after(PATIENCE):
        while not (value := condition()):  # noqa: ASYNC110
            await trio.sleep(_INTERVAL)
    return value
