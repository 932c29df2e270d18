"""Paths in the state folder, private folders, and the limit on the length of a socket's path."""

import os
from contextlib import suppress
from pathlib import Path

from ding.errors import UserError
from ding.state_folder import state_folder

# macOS allows 104 bytes with the final NUL, Linux 108.
MAX_SOCKET_PATH = 103


def xdg_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def state_home() -> Path:
    """The state folder, which may not exist yet."""
    return Path(state_folder()).absolute()


def private_folder(path: Path) -> Path:
    """Create `path` and any missing parents, accessible only to their owner."""
    # Someone may be deleting a parent at this very moment.
    for _ in range(3):
        with suppress(FileNotFoundError, FileExistsError):
            if not path.parent.is_dir():
                private_folder(path.parent)
            path.mkdir(mode=0o700, exist_ok=True)
            return path
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def socket_path(path: Path) -> Path:
    """Returns `path`, or raises UserError if it is too long for a Unix socket."""
    if len(os.fsencode(path)) > MAX_SOCKET_PATH:
        raise UserError(
            f"{path} is too long for a socket (the limit is {MAX_SOCKET_PATH} bytes). "
            "Set PETBRIDGE_HOME to a shorter folder."
        )
    return path
