"""One hub per state folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ding.errors import UserError
from ding.paths import private_folder


@contextmanager
def hub_lock(home: Path) -> Iterator[None]:
    """The kernel lets go of it however the hub ends, so it is never stale."""
    path = private_folder(home) / "hub.lock"
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"A hub is already running on {home} (pid {lock.read(20).decode().strip()}). "
                "Stop it first, or give this one its own folder with PETBRIDGE_HOME."
            ) from None
        lock.write(f"{os.getpid():<10}\n".encode())
        yield
