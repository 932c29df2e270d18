"""Reading and replacing a user's file safely, and backing up its earlier contents."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder

MAX_SIZE = 64 * 2**20
BACKUPS_KEPT = 10


def read(path: Path) -> bytes | None:
    try:
        about = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(about.st_mode) or about.st_size > MAX_SIZE:
        raise UserError(f"{path} is not a plain file of at most {MAX_SIZE >> 20} MiB.")
    return path.read_bytes()


def check_writable(path: Path) -> None:
    """Refuses a read-only file: a rename would replace it, although it was locked on purpose."""
    target = path.resolve()
    folder = next(parent for parent in target.parents if parent.exists())
    locked = target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o200)
    if locked or not os.access(folder, os.W_OK):
        raise UserError(
            f"{target if locked else folder} is read-only. Make it writable, or make the change "
            "that --dry-run shows wherever the file comes from."
        )


def write(path: Path, content: bytes | None) -> None:
    """Writes through any symbolic link, keeping the mode and owner. None deletes the file."""
    target = path.resolve()
    if content is None:
        target.unlink()
    elif not target.exists():
        private_folder(target.parent)
        write_atomically(target, content)
    elif (old := target.stat()).st_nlink > 1:
        # Write in place: a rename would detach the file from its other hard links.
        with target.open("r+b") as file:
            file.write(content)
            file.truncate()
    else:
        write_atomically(target, content, stat.S_IMODE(old.st_mode))
        with contextlib.suppress(PermissionError):
            os.chown(target, old.st_uid, old.st_gid)


class Original(NamedTuple):
    content: bytes | None


class Backups:
    """One file's earlier contents. Kept in the state folder, since they may hold API keys."""

    def __init__(self, home: Path, path: Path) -> None:
        self._path = path
        tag = hashlib.sha256(os.fsencode(path)).hexdigest()[:8]
        self.folder = home / "backups" / f"{path.name.lstrip('.')}-{tag}"
        self._original = self.folder / "original"
        # Marks that the file did not exist. Holds how many of its parent folders were missing too.
        self._absent = self.folder / "absent"

    def save(self, content: bytes) -> None:
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.bak"
        write_atomically(private_folder(self.folder) / name, content)
        for old in sorted(self.folder.glob("*.bak"))[:-BACKUPS_KEPT]:
            old.unlink()

    def save_original(self, content: bytes | None) -> None:
        """Saves the file's content from before the first install, or None if it was missing."""
        private_folder(self.folder)
        self._original.unlink(missing_ok=True)
        self._absent.unlink(missing_ok=True)
        if content is None:
            missing = sum(not folder.exists() for folder in self._path.parents)
            write_atomically(self._absent, str(missing).encode())
        else:
            write_atomically(self._original, content)

    def original(self) -> Original | None:
        if self._absent.exists():
            return Original(None)
        return Original(self._original.read_bytes()) if self._original.exists() else None

    def made_folders(self) -> Sequence[Path]:
        """The folders that were created for the file when it was first written."""
        try:
            return self._path.parents[: int(self._absent.read_text())]
        except (OSError, ValueError):
            return ()


def remove_made_folders(home: Path, deleted: Sequence[Path]) -> None:
    """Removes the empty folders that were created for the `deleted` files.

    Deepest first, since a folder made for one file may since have held another.
    """
    for path in deleted:
        if path.suffix == ".py":
            shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
    made = {folder for path in deleted for folder in Backups(home, path).made_folders()}
    for folder in sorted(made, reverse=True):
        with contextlib.suppress(OSError):  # The folder is not empty.
            folder.rmdir()
