"""Waiting without polling: for a non-child process to exit, and for the set of jobs to change."""

import os
import select
import sys
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import TypeVar

import trio

from petbridge.flow.signals import Signal
from petbridge.witness.processes import Process

T = TypeVar("T")
Jobs = dict[Hashable, Callable[[], Awaitable[None]]]

# Only when out of descriptors, or on a kernel with no pidfd: Linux before 5.3, WSL 1.
_POLL_SECONDS = 0.5


async def exit_of(process: Process) -> None:
    with suppress(OSError, AttributeError):
        descriptor = _open(process.pid)
        try:
            if process.is_running():  # Otherwise the pid may have been reused.
                await trio.lowlevel.wait_readable(descriptor)
            return
        finally:
            os.close(descriptor)
    while process.is_running():  # noqa: ASYNC110
        await trio.sleep(_POLL_SECONDS)


async def when_visible(look: Callable[[], T]) -> T:
    """Returns `look()`, retrying on OSError, so that a failed lookup is not mistaken for "gone"."""
    while True:
        with suppress(OSError):
            return look()
        await trio.sleep(_POLL_SECONDS)


def _open(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    if sys.platform == "linux":
        return os.pidfd_open(pid)
    queue = select.kqueue()
    queue.control([select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 0)
    return os.dup(queue.fileno())


async def keep_running(wanted: Callable[[], Jobs], changed: Signal) -> None:
    """Run each job once for as long as its key is wanted, and cancel it when it no longer is."""
    running: dict[Hashable, trio.CancelScope] = {}

    async def run(scope: trio.CancelScope, job: Callable[[], Awaitable[None]]) -> None:
        with scope:
            await job()

    async with trio.open_nursery() as nursery:
        async for _ in changed:
            jobs = wanted()
            for key in running.keys() - jobs.keys():
                running.pop(key).cancel()
            for key in [key for key in jobs if key not in running]:
                running[key] = trio.CancelScope()
                nursery.start_soon(run, running[key], jobs[key])
