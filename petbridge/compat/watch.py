"""`petbridge sync --watch`: scans the transcripts whenever one grows."""

from collections.abc import Callable

import trio

from ding.watch import Watcher
from petbridge.compat.sync import Follower
from petbridge.flow.signals import Signal

# This delay merges a burst of writes into one scan, and lets an agent's own hook arrive first.
SETTLE = 1.0


async def watch(follower: Follower, look: Callable[[], None], interval: float) -> None:
    """Call `look` after each change, and also every `interval` seconds.

    The periodic call finds folders that did not exist yet, and retries queued events.
    """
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
