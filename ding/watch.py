"""Hearing that something in a folder has changed.

watchfiles looks at its queue on a timer, which costs either idle CPU or latency. So Linux reads
inotify directly, and other systems use watchfiles.
"""

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import trio

from ding.errors import UserError

log = logging.getLogger(__name__)

# A change is reported after one to two of these.
_WATCHFILES_STEP_MS = 30


class Watcher:
    """Calls `changed(folder)` after each change, and once when it starts to watch the folder.

    A folder that is missing is picked up when it appears in a watched one, or at the next `watch`.
    """

    def __init__(self, changed: Callable[[Path], None]) -> None:
        self._changed = changed
        self._folders: set[Path] = set()
        self._current = trio.CancelScope()

    def watch(self, folders: Iterable[Path]) -> None:
        """Replace the set of folders. What is below them is not watched."""
        self._folders = set(folders)
        self._current.cancel()

    async def run(self) -> None:
        if sys.platform == "linux":
            await self.run_on_inotify()
        else:
            await self.run_on_watchfiles()

    async def run_on_inotify(self) -> None:
        from inotify_simple import INotify, flags

        entries = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        mask = entries | flags.MODIFY | flags.CLOSE_WRITE | flags.MOVE_SELF
        reshaped = flags.ISDIR | flags.IGNORED | flags.MOVE_SELF | flags.Q_OVERFLOW
        # Two spellings of one folder share a descriptor.
        watched: dict[int, list[Path]] = {}
        try:
            inotify = INotify()
        except OSError as error:
            raise UserError(
                f"Cannot watch folders: {error.strerror}. Raise fs.inotify.max_user_instances."
            ) from None
        with inotify:
            while True:
                before, watched = watched, {}
                for folder in self._start_over():
                    try:
                        watched.setdefault(inotify.add_watch(folder, mask), []).append(folder)
                    except OSError as error:
                        log.warning("Cannot watch %s: %s", folder, error.strerror)
                for descriptor in before.keys() - watched.keys():
                    with contextlib.suppress(OSError):  # It went with its folder.
                        inotify.rm_watch(descriptor)
                self._report_all()
                with self._current:
                    while True:
                        await trio.lowlevel.wait_readable(inotify)
                        events = inotify.read(timeout=0)
                        if any(event.mask & reshaped for event in events):
                            break
                        for descriptor in {event.wd for event in events}:
                            for folder in watched.get(descriptor, ()):
                                self._changed(folder)

    async def run_on_watchfiles(self) -> None:
        while True:
            folders = self._start_over()
            stop = trio.Event()
            with self._current:
                async with trio.open_nursery() as nursery:
                    if folders:
                        nursery.start_soon(self._relay, folders, stop)
                    try:
                        await trio.sleep_forever()
                    finally:
                        stop.set()  # Cancelling does not reach watchfiles' thread.

    async def _relay(self, folders: list[Path], stop: trio.Event) -> None:
        from watchfiles import awatch

        real = {folder: os.path.realpath(folder) for folder in self._folders}  # noqa: ASYNC240
        batches = awatch(
            *(real[folder] for folder in folders),
            watch_filter=None,
            debounce=0,
            step=_WATCHFILES_STEP_MS,
            stop_event=stop,
            recursive=False,
        )
        self._report_all()
        with contextlib.suppress(FileNotFoundError):
            async with contextlib.aclosing(batches):
                async for batch in batches:
                    paths = {path for _, path in batch}
                    if paths.intersection(real.values()):
                        break
                    parents = set(map(os.path.dirname, paths))
                    for folder in folders:
                        if real[folder] in parents:
                            self._changed(folder)
        if not stop.is_set():
            self._current.cancel()

    def _start_over(self) -> list[Path]:
        """The folders that exist now."""
        self._current = trio.CancelScope()
        return [folder for folder in self._folders if os.path.isdir(folder)]

    def _report_all(self) -> None:
        """Covers what happened while nothing watched. Those woken run once the watches are set."""
        for folder in self._folders:
            self._changed(folder)


class SharedWatcher:
    """One watcher for many listeners, each of which hears of its own folders only."""

    def __init__(self) -> None:
        self._listeners: dict[Path, list[Callable[[], None]]] = {}
        self._watcher = Watcher(self._changed)

    async def run(self) -> None:
        await self._watcher.run()

    @contextlib.contextmanager
    def listening(self, folders: Collection[Path], changed: Callable[[], None]) -> Iterator[None]:
        for folder in folders:
            self._listeners.setdefault(folder, []).append(changed)
        self._update()
        try:
            yield
        finally:
            for folder in folders:
                self._listeners[folder].remove(changed)
                if not self._listeners[folder]:
                    del self._listeners[folder]
            self._update()

    def _update(self) -> None:
        # A folder's parent tells when the folder is made again.
        self._watcher.watch({*self._listeners, *(folder.parent for folder in self._listeners)})

    def _changed(self, folder: Path) -> None:
        for listener in self._listeners.get(folder, ()):
            listener()
