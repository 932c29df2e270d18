"""Putting back what is deleted from the state folder while the hub runs."""

import inspect
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from ding.watch import Watcher
from petbridge.flow.signals import Signal

# Seconds to wait so that `rm -r` can finish. It fails if the folder refills while it works.
SETTLE = 0.25
# How long `/health` keeps reporting that a file was restored.
REPORT_FOR = 600.0

log = logging.getLogger("petbridge")


class KeptFile(NamedTuple):
    path: Path
    # Makes the file again. It may be async.
    restore: Callable[[], object]
    # An identity check, for a file that the hub holds open: another of the same name will not do.
    is_ours: Callable[[], bool] | None = None

    def in_place(self) -> bool:
        return self.is_ours() if self.is_ours else self.path.exists()


class StateFolder:
    """Restores `files` in order, and stops at the first failure. Skips any that never existed."""

    def __init__(self, home: Path, files: Sequence[KeptFile]) -> None:
        self._home = home
        self._files = files
        self._seen = {file.path for file in files if file.in_place()}
        self._restored_at: dict[str, float] = {}

    async def run(self) -> None:
        # A new watch each time: the folder may be a new one, and inotify does not report that the
        # old one has gone while a socket in it is still open.
        while True:
            await self._watch_until_restored()

    async def _watch_until_restored(self) -> None:
        changed = Signal()
        watcher = Watcher(lambda _: changed.fire(), writes=False)
        watcher.watch([self._home])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watcher.run)
            async for _ in changed:
                await trio.sleep(SETTLE)
                if await self._restore_missing():
                    nursery.cancel_scope.cancel()

    def report(self) -> dict[str, object]:
        since = trio.current_time() - REPORT_FOR
        names = ", ".join(name for name, at in self._restored_at.items() if at > since)
        problem = (
            f"The hub put back what was deleted from {self._home}: {names}. "
            "Stop the hub before you clear that folder, and keep cleaning programs out of it."
        )
        return {"problems": [problem] if names else []}

    async def _restore_missing(self) -> bool:
        restored = False
        for file in self._files:
            if file.in_place():
                self._seen.add(file.path)
            elif file.path in self._seen:
                if inspect.isawaitable(restoring := file.restore()):
                    await restoring
                log.warning("%s was deleted, and has been put back.", file.path)
                self._restored_at[file.path.name] = trio.current_time()
                restored = True
        return restored
