"""Watching folders for changes.

watchfiles looks at its queue on a timer, which costs either idle CPU or latency. So Linux reads
inotify directly, and other systems use watchfiles. A folder that cannot be watched is polled.
"""

import contextlib
import logging
import math
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import trio

from ding.files import is_draft

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
# A change is reported after one to two of these.
_WATCHFILES_STEP_MS = 30


class Watcher:
    """Calls `changed(folder)` after each change, and once when it has begun to watch the folder.

    A missing folder is picked up when it appears in a watched one, or at the next `watch`. Without
    `writes`, only the creation and removal of files is sure to be reported. With `open_files`,
    appends to a file that its writer keeps open are reported too.
    """

    def __init__(
        self, changed: Callable[[Path], None], *, writes: bool = True, open_files: bool = False
    ) -> None:
        # Why some folders are polled, with the fix. For the hub's health.
        self.problem: str | None = None
        self._changed, self._writes, self._open_files = changed, writes, open_files
        self._folders: set[Path] = set()
        self._current = trio.CancelScope()

    def watch(self, folders: Iterable[Path]) -> None:
        """Replace the set of watched folders. Their subfolders are not watched."""
        self._folders = set(folders)
        self._current.cancel()

    async def run(self) -> None:
        if sys.platform == "linux":
            await self.run_on_inotify()
        else:
            await self.run_on_watchfiles()

    async def run_on_inotify(self) -> None:
        from inotify_simple import INotify

        while True:
            try:
                inotify = INotify()
                break
            except OSError as error:
                self._polling_because(error, "max_user_instances")
                self._report(self._folders)
                await trio.sleep(POLL_SECONDS)
        with inotify:
            await self._follow(_InotifyWatches(inotify, self._writes))

    async def _follow(self, watches: "_InotifyWatches") -> None:
        known: set[Path] = set()
        while True:
            self._current = trio.CancelScope()
            wanted = self._folders
            added, refusals = watches.update(wanted)
            self._polling_because(next(iter(refusals.values()), None), "max_user_watches")
            self._report(added | refusals.keys() | (wanted - known))
            known = wanted
            self._current.deadline = trio.current_time() + (POLL_SECONDS if refusals else math.inf)
            with self._current:
                reshaped = False
                while not reshaped:
                    await trio.lowlevel.wait_readable(watches.inotify)
                    changed, reshaped = watches.read()
                    self._report(changed)

    async def run_on_watchfiles(self) -> None:
        while True:
            self._current = trio.CancelScope()
            folders = [folder for folder in self._folders if os.path.isdir(folder)]  # noqa: ASYNC240
            stop = trio.Event()
            with self._current:
                async with trio.open_nursery() as nursery:
                    if folders:
                        nursery.start_soon(self._relay, folders, stop)
                    try:
                        # FSEvents reports an append only when the file is closed.
                        while self._open_files:
                            await trio.sleep(POLL_SECONDS)
                            self._report(folders)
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

        async def report_once_watching() -> None:
            self._report(self._folders)

        async with trio.open_nursery() as nursery:
            # `awatch` sets its watches when it is first iterated, before this task next yields.
            nursery.start_soon(report_once_watching)
            with contextlib.suppress(FileNotFoundError):
                async with contextlib.aclosing(batches):
                    async for batch in batches:
                        paths = {path for _, path in batch}
                        if paths.intersection(real.values()):
                            break
                        parents = set(map(os.path.dirname, paths))
                        self._report(folder for folder in folders if real[folder] in parents)
        if not stop.is_set():
            self._current.cancel()

    def _report(self, folders: Iterable[Path]) -> None:
        for folder in folders:
            self._changed(folder)

    def _polling_because(self, error: OSError | None, limit: str) -> None:
        problem = error and (
            f"Folders cannot be watched ({error.strerror}), so they are polled every "
            f"{POLL_SECONDS:g} s. Raise fs.inotify.{limit}."
        )
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem or None


class _InotifyWatches:
    """The folders that one inotify instance watches. An update leaves unchanged watches alone."""

    def __init__(self, inotify: Any, writes: bool) -> None:
        from inotify_simple import flags

        self.inotify, self._flags = inotify, flags
        entries = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.MOVE_SELF
        self._mask = entries | flags.ONLYDIR | (flags.MODIFY | flags.CLOSE_WRITE if writes else 0)
        self._descriptors: dict[Path, int] = {}
        # Two spellings of one folder share a descriptor.
        self._folders: dict[int, set[Path]] = {}

    def update(self, wanted: set[Path]) -> tuple[set[Path], dict[Path, OSError]]:
        """Watches `wanted`. Returns the newly watched folders, and those the system refused."""
        for folder in self._descriptors.keys() - wanted:
            self._drop(folder)
        added, refusals = set(), {}
        # Parents first, so that a parent's watch reports a folder that is created meanwhile.
        for folder in sorted(wanted - self._descriptors.keys()):
            try:
                descriptor = self.inotify.add_watch(folder, self._mask)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                refusals[folder] = error
            else:
                self._descriptors[folder] = descriptor
                self._folders.setdefault(descriptor, set()).add(folder)
                added.add(folder)
        return added, refusals

    def read(self) -> tuple[set[Path], bool]:
        """Returns the changed folders, and whether a folder came or went (so call `update`)."""
        flags = self._flags
        changed: set[Path] = set()
        moved: set[Path] = set()
        for event in self.inotify.read(timeout=0):
            folders = self._folders.get(event.wd, set())
            # Skip temporary files: reporting one would delay the report of its rename.
            changed |= set() if is_draft(event.name) else folders
            if event.mask & flags.Q_OVERFLOW:
                moved.update(self._descriptors)
            elif event.mask & (flags.IGNORED | flags.MOVE_SELF):
                moved |= folders
            elif event.mask & flags.ISDIR:
                moved.update(folder / event.name for folder in folders)
        if not moved:
            return changed, False
        # A watch moves with its folder, so the watches at or under a moved folder are stale.
        below = tuple(f"{folder}/" for folder in moved)
        stale = {folder for folder in self._descriptors if f"{folder}/".startswith(below)}
        for folder in stale:
            self._drop(folder)
        return changed | stale, True

    def _drop(self, folder: Path) -> None:
        descriptor = self._descriptors.pop(folder)
        self._folders[descriptor].remove(folder)
        if not self._folders[descriptor]:
            del self._folders[descriptor]
            with contextlib.suppress(OSError):  # The kernel removed the watch with its folder.
                self.inotify.rm_watch(descriptor)


class SharedWatcher:
    """One watcher for many listeners, each of which is called only for its own folders."""

    def __init__(self) -> None:
        self.watcher = Watcher(self._changed)
        self._listeners: dict[Path, list[Callable[[], None]]] = {}

    @contextlib.contextmanager
    def listening(self, folders: Collection[Path], changed: Callable[[], None]) -> Iterator[None]:
        for folder in folders:
            self._listeners.setdefault(folder, []).append(changed)
        self.watcher.watch(self._listeners)
        try:
            yield
        finally:
            for folder in folders:
                self._listeners[folder].remove(changed)
                if not self._listeners[folder]:
                    del self._listeners[folder]
            self.watcher.watch(self._listeners)

    def _changed(self, folder: Path) -> None:
        for listener in self._listeners.get(folder, ()):
            listener()
