"""The progress of each launch, under an id that its caller chose, so that they can follow it."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from petbridge.flow.signals import Signal
from petbridge.work.progress import Progress

# How many finished launches are kept. A caller reads the last lines after its launch has replied.
_KEPT = 20


class Setups:
    def __init__(self) -> None:
        self._by_id: dict[str, Progress] = {}
        self._begun = Signal()

    @contextmanager
    def reporting(self, id: str | None) -> Iterator[Progress]:
        progress = Progress()
        if id:
            for old in [old for old, each in self._by_id.items() if each.is_over][:-_KEPT]:
                del self._by_id[old]
            self._by_id[id] = progress
            self._begun.fire()
        try:
            yield progress
        finally:
            progress.end()

    async def beyond(self, id: str, count: int, seconds: float) -> Progress | None:
        """Wait until the launch has more than `count` lines, or is over. It may not have begun."""
        with trio.move_on_after(seconds):
            async for _ in self._begun:
                if progress := self._by_id.get(id):
                    async for _ in progress.changed:
                        if progress.count > count or progress.is_over:
                            return progress
        return self._by_id.get(id)

    def cancel(self, id: str) -> None:
        if progress := self._by_id.get(id):
            progress.cancelled.set()
