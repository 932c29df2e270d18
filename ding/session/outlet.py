"""Writing to a descriptor without ever waiting for its reader."""

import os
from collections import deque
from collections.abc import Callable

import trio


class Outlet:
    """Queues what the descriptor does not accept at once. Callers must limit `backlog`."""

    def __init__(self, descriptor: int, on_progress: Callable[[], None] = lambda: None) -> None:
        self.backlog = 0
        self._descriptor = descriptor
        self._on_progress = on_progress
        self._queue: deque[bytes | memoryview] = deque()
        self._filled = trio.Event()
        self._emptied = trio.Event()

    def write(self, data: bytes) -> None:
        if not data:
            return
        self._queue.append(data)
        self.backlog += len(data)
        if len(self._queue) == 1:
            self._write_some()
            if self._queue:
                self._filled.set()

    async def run(self) -> None:
        while True:
            await self._filled.wait()
            while self._queue:
                await trio.lowlevel.wait_writable(self._descriptor)
                self._write_some()
                self._on_progress()
            self._filled = trio.Event()
            self._emptied.set()
            self._emptied = trio.Event()

    async def flush(self) -> None:
        while self._queue:
            await self._emptied.wait()

    def _write_some(self) -> None:
        while self._queue:
            first = self._queue[0]
            try:
                written = os.write(self._descriptor, first)
            except BlockingIOError:
                return
            except OSError:  # the other end has closed; our reading side reports that
                written = len(first)
            self.backlog -= written
            if written < len(first):
                self._queue[0] = memoryview(first)[written:]
                return
            self._queue.popleft()
