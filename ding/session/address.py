"""The files by which a session is found: its lock, socket and record. Deleted ones are restored."""

import contextlib
import logging
import os
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.session import folder

# The files are polled, since a user has only 128 inotify instances and may have as many sessions.
CHECK_SECONDS = 3.0
log = logging.getLogger(__name__)


class SessionFiles:
    """`lock` is the descriptor that locks the name. `restored` is called after each repair."""

    def __init__(
        self, home: Path, name: str, lock: int, backlog: int, restored: Callable[[], None]
    ) -> None:
        self._home, self._name, self._lock, self._backlog = home, name, lock, backlog
        self._restored = restored
        self._path = folder.socket_file(home, name)
        self._record: folder.Record | None = None
        self._mode_changed = trio.Event()
        self._failure = ""
        self._listener = self._listen()

    def write(self, record: folder.Record) -> None:
        self._record = record
        if self._has_name():  # else `_repair` writes it, unless another session took the name
            folder.write_record(self._home, record)

    def note_mode(self, mode: str) -> None:
        if self._record:
            self._record = replace(self._record, info=replace(self._record.info, mode=mode))
            self._mode_changed.set()

    async def save_modes(self) -> None:
        """Saves each new mode at once, since a power cut leaves no last screen to read it from."""
        while True:
            await self._mode_changed.wait()
            self._mode_changed = trio.Event()
            if self._record and self._has_name():
                save = partial(folder.write_record, self._home, self._record, durable=True)
                with contextlib.suppress(UserError, OSError):  # a full disk must not end a session
                    await trio.to_thread.run_sync(save)

    async def accept(self) -> socket.socket:
        while True:
            with trio.move_on_after(CHECK_SECONDS):
                await trio.lowlevel.wait_readable(self._listener)
            with contextlib.suppress(BlockingIOError, ConnectionError):
                return self._listener.accept()[0]
            try:
                self._repair()
            except (UserError, OSError) as error:
                if self._failure != str(error):
                    log.error("Cannot restore the session's files: %s", error)
                self._failure = str(error)

    def stop_listening(self) -> None:
        if self._has_socket():
            self._path.unlink(missing_ok=True)
        self._listener.close()

    def close(self) -> None:
        """Stops listening, and releases the session's name."""
        self.stop_listening()
        os.close(self._lock)

    def _repair(self) -> None:
        has_record = folder.record_file(self._home, self._name).exists()
        if self._has_socket() and has_record and self._has_name():
            return
        self._hold_name()
        if not self._has_socket():
            old, self._listener = self._listener, self._listen()
            old.close()
        if not os.fstat(2).st_nlink:
            errors = folder.open_log(self._home, self._name)
            os.dup2(errors, 2)
            os.close(errors)
        if self._record:
            folder.write_record(self._home, self._record)
        self._restored()

    def _hold_name(self) -> None:
        """Raises UserError if another session has taken the name while its lock was missing."""
        if not self._has_name():
            old, self._lock = self._lock, folder.lock_name(self._home, self._name)
            os.close(old)

    def _has_name(self) -> bool:
        return _identity(folder.lock_file(self._home, self._name)) == _identity(self._lock)

    def _has_socket(self) -> bool:
        return _identity(self._path) == self._bound

    def _listen(self) -> socket.socket:
        self._path.unlink(missing_ok=True)
        with contextlib.ExitStack() as on_failure:
            listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(self._path))
            listener.listen(self._backlog)
            listener.setblocking(False)
            on_failure.pop_all()
        self._bound = _identity(self._path)
        return listener


def _identity(file: Path | int) -> tuple[int, int] | None:
    try:
        stat = os.stat(file)
    except OSError:
        return None
    return stat.st_dev, stat.st_ino
