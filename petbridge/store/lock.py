"""One hub per state folder."""

import fcntl
import os
from contextlib import ExitStack
from pathlib import Path

from ding.errors import UserError
from ding.paths import private_folder
from petbridge.store.files import identity


class HubLock:
    """Held until `close`. The kernel releases it however the hub ends, so it is never stale."""

    def __init__(self, home: Path) -> None:
        self.path = home / "hub.lock"
        self._held = ExitStack()
        self.take()

    def take(self) -> None:
        """Lock the file that is at the path now, making it and the state folder if need be."""
        home = private_folder(self.path.parent)
        with ExitStack() as opened:
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            opened.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                pid = os.read(descriptor, 20).decode().strip()
                raise UserError(
                    f"A hub is already running on {home} (pid {pid}). "
                    "Stop it first, or give this one its own folder with PETBRIDGE_HOME."
                ) from None
            os.write(descriptor, f"{os.getpid():<10}\n".encode())
            self.close()
            self._held, self._locked = opened.pop_all(), identity(self.path)

    def in_place(self) -> bool:
        return identity(self.path) == self._locked

    def close(self) -> None:
        self._held.close()
