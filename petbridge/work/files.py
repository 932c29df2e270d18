"""Looking at a checkout's files on the disk, without git. Every function blocks: use a thread."""

import contextlib
import functools
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from petbridge.core.worktrees import CACHE_FILES, CACHE_FOLDERS


class Stamp(NamedTuple):
    """Identifies a file's version. A write or a replacement changes it, and a rename does not."""

    inode: int
    mode: int
    size: int
    modified: int


def stamp(path: str | Path) -> Stamp | None:
    """None if no file or link is there."""
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(found.st_mode):
        return None
    return Stamp(found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns)


def files_among(top: str, paths: Collection[str]) -> set[str]:
    """Returns the `paths` that are files or links, in this exact case and not behind a link."""

    @functools.cache
    def listing(folder: str) -> dict[str, bool]:
        """Maps each name in `folder` to whether it is a folder."""
        parent, name = os.path.split(folder)
        if folder and not listing(parent).get(name):
            return {}
        with os.scandir(os.path.join(top, folder)) as entries:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}

    return {p for p in paths if listing(os.path.dirname(p)).get(os.path.basename(p)) is False}


def cache_test(top: str) -> Callable[[str], bool]:
    """Returns a test of whether a path is a cache or inside one, memoized for each folder."""

    @functools.cache
    def is_cache_folder(folder: str) -> bool:
        parent, name = os.path.split(folder)
        return bool(folder) and (is_cache_folder(parent) or _is_cache(top, folder, name))

    return lambda path: (
        os.path.basename(path) in CACHE_FILES or is_cache_folder(os.path.dirname(path))
    )


def walk(top: str, skipped: Collection[str] = (), folder: str = "") -> Iterator[str]:
    """Yields every file and link under `top`, except caches and the `skipped` paths.

    A folder that cannot be read is yielded itself, with a "/" at its end.
    """
    try:
        with os.scandir(os.path.join(top, folder)) as found:
            entries = list(found)
    except PermissionError:
        yield folder
        return
    for entry in entries:
        if (path := folder + entry.name) in skipped:
            continue
        if entry.is_dir(follow_symlinks=False):
            if not _is_cache(top, path, entry.name):
                yield from walk(top, skipped, f"{path}/")
        # Sockets and pipes hold no data, so they are skipped.
        elif entry.name not in CACHE_FILES and (entry.is_symlink() or entry.is_file()):
            yield path


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def delete_folder(folder: Path) -> None:
    """Delete a folder if it exists, even with read-only subfolders, as in Go's module cache."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    for parent, names, _ in os.walk(folder):
        for inner in filter(is_folder, (Path(parent, name) for name in names)):
            with contextlib.suppress(OSError):
                inner.chmod(0o700)
    shutil.rmtree(folder)


def _is_cache(top: str, folder: str, name: str) -> bool:
    return name in CACHE_FOLDERS or os.path.isfile(f"{top}/{folder}/CACHEDIR.TAG")
