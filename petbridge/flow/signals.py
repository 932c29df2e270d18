"""Waking a task when something has changed."""

from collections.abc import AsyncIterator, Iterable

import trio


class Signal:
    """`async for _ in signal` runs its body at once, then after each `fire`.

    Fires during the body are merged into one more round, so none is missed and none queue up.
    """

    def __init__(self) -> None:
        self._fired = trio.Event()

    def fire(self) -> None:
        self._fired.set()
        self._fired = trio.Event()

    def next(self) -> trio.Event:
        """Returns the event that the next `fire` sets. Get it before reading the state."""
        return self._fired

    def __aiter__(self) -> AsyncIterator[None]:
        return _Rounds(self)


class _Rounds(AsyncIterator[None]):
    def __init__(self, signal: Signal) -> None:
        self._signal = signal
        self._due = trio.Event()
        self._due.set()

    async def __anext__(self) -> None:
        await self._due.wait()
        self._due = self._signal.next()


async def any_of(events: Iterable[trio.Event]) -> None:
    async def wait(event: trio.Event) -> None:
        await event.wait()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for event in events:
            nursery.start_soon(wait, event)
