"""The hub's side of the spool: what hooks and clients left while the hub could not take it.

A hook that gets no reply from the hub answers its agent itself, and spools what it did. The spooled
copy is authoritative, and older than anything that arrives later, so the spool is always read
first.
"""

import logging
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from ding.paths import private_folder
from ding.watch import Watcher
from petbridge.client.spool import MAX_ITEMS, Item, hub_spool
from petbridge.flow.signals import Signal
from petbridge.store.database import StorageError
from petbridge.witness.arrival import Arrival
from petbridge.witness.processes import Process
from petbridge.witness.service import Witnesses

# Items read in one go, and so the most that are committed without a pause.
BATCH = 50
MAX_WAITING = 10_000
# Seconds between tries while the disk is full, or while a late hook is still running.
RETRY = 0.25

log = logging.getLogger("petbridge")


class Backlog:
    def __init__(
        self,
        home: Path,
        witnesses: Witnesses,
        *,
        note: Callable[[Arrival], None],
        post: Callable[[list[Any]], object],
    ) -> None:
        """`note` is called with each spooled hook, and `post` with spooled events."""
        self._spool = hub_spool(home)
        self._witnesses, self._note, self._post = witnesses, note, post
        # Hooks that are answering their agents themselves, each with its process.
        self._late: deque[tuple[Arrival, Process | None]] = deque(maxlen=MAX_WAITING)
        self._afterwards: deque[Callable[[], None]] = deque(maxlen=MAX_WAITING)
        # The marks of the latest spooled hooks, whose other copies may still be in the socket.
        self._taken: deque[int] = deque(maxlen=MAX_ITEMS)
        self._stuck = False
        self._turn = trio.StrictFIFOLock()
        self._changed = Signal()
        self._watcher = Watcher(lambda folder: self._changed.fire())

    def has_taken(self, arrival: Arrival) -> bool:
        return arrival.mark in self._taken

    def expect(self, arrival: Arrival, hook: Process | None) -> None:
        """Takes `arrival` once its hook has exited, unless the hook has spooled its own copy."""
        self._late.append((arrival, hook))
        self._changed.fire()

    def then(self, action: Callable[[], None]) -> None:
        """Runs `action` after the spool has been drained, or at once if the spool is empty."""
        if self._afterwards or self._turn.locked() or not self._spool.is_empty():
            self._afterwards.append(action)
            self._changed.fire()
        else:
            action()

    async def drain(self) -> None:
        if self._turn.locked() or self._late or self._afterwards or not self._spool.is_empty():
            async with self._turn:
                # Check before reading the spool: a hook that has exited has nothing more to spool.
                ended = [late for late in self._late if not (late[1] and late[1].is_running())]
                self._stuck = not await self._take_all()
                for late in ended:
                    self._late.remove(late)
                    if not self.has_taken(late[0]):
                        self._witnesses.hear(late[0])
                while self._afterwards:
                    self._afterwards.popleft()()

    async def run(self) -> None:
        folder = self._spool.folder
        async with trio.open_nursery() as nursery:
            self._watcher.watch([private_folder(folder)])
            nursery.start_soon(self._watcher.run)
            while True:
                changed = self._changed.next()
                if not folder.exists():
                    self._watcher.watch([private_folder(folder)])
                await self.drain()
                with trio.move_on_after(RETRY if self._late or self._stuck else float("inf")):
                    await changed.wait()

    async def _take_all(self) -> bool:
        """Takes every spooled item. False if some remain because a read or a commit failed."""
        items = iter(self._spool)
        try:
            while batch := await trio.to_thread.run_sync(lambda: list(islice(items, BATCH))):
                for item in batch:
                    if not self._witnesses.roster.commit():
                        return False
                    self._take(item)
                    if not self._witnesses.roster.commit():
                        return False
                    item.remove()
        except (StorageError, OSError):
            return False
        return True

    def _take(self, item: Item) -> None:
        try:
            if item.kind == "event":
                self._post([item.body])
                return
            arrival = msgspec.convert(item.body, Arrival)
            arrival = replace(arrival, at=min(arrival.at, self._witnesses.roster.now()))
            self._taken.append(arrival.mark)
            self._note(arrival)
            self._witnesses.hear(arrival, spooled=True)
        except (ValueError, OverflowError, msgspec.ValidationError) as error:
            log.warning("Dropped %s from the spool: %s", item.path.name, error)
