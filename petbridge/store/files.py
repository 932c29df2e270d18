"""Telling whether a path still names the file that was opened through it."""

import os


def identity(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    """The device and inode at `path`. None if nothing is there."""
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_dev, found.st_ino
