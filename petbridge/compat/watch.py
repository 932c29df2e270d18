"""`petbridge sync --watch`: a look whenever a transcript grows."""

from collections.abc import Callable

import trio

from ding.watch import Watcher
from petbridge.compat.sync import Follower
from petbridge.flow.signals import Signal

# Gathers a run of writes into one look, and lets a hooked agent's own word arrive first.
SETTLE = 1.0


async def watch(follower: Follower, look: Callable[[], None], interval: float) -> None:
    """`interval` covers a folder that does not exist yet, and retries what is queued."""
    changed = Signal()
    watcher = Watcher(lambda folder: changed.fire())
    watched = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(watcher.run)
        while True:
            next_change = changed.next()
            look()
            if follower.folders != watched:
                watched = follower.folders
                watcher.watch(watched)
            with trio.move_on_after(interval):
                await next_change.wait()
            await trio.sleep(min(SETTLE, interval))
