"""Writing a file so that a reader, or a crash, never finds half of it."""

import fcntl
import os
from pathlib import Path


def write_atomically(path: Path, data: bytes, mode: int = 0o600, *, durable: bool = False) -> None:
    """Replace `path`. The temporary file's name starts with a dot, so folder watchers skip it.

    With `durable`, the new name also survives a power cut.
    """
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            os.fchmod(file.fileno(), mode)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        sync(path.parent)


def is_draft(name: str) -> bool:
    """Whether `name` is that of a temporary file of `write_atomically`."""
    return name.startswith(".") and name.endswith(".tmp")


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk, so that a power cut keeps it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # On macOS, fsync leaves the data in the drive's own cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # type: ignore[attr-defined, unused-ignore]
    except (AttributeError, OSError):
        # Other systems have no such call, and some of macOS's file systems refuse it.
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
