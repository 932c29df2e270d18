"""Copying the ignored files that `.worktreeinclude` lists into a new worktree."""

import contextlib
import fcntl
import os
import shutil
import stat
import sys
from pathlib import Path

import trio

from petbridge.work.files import stamp
from petbridge.work.git import Git, GitError

NAME = ".worktreeinclude"
MAX_BYTES = 256 * 1024
# Linux's request to share a file's blocks, from <linux/fs.h>.
_FICLONE = 0x40049409


async def included(git: Git) -> list[str]:
    """Returns the checkout's files that `.worktreeinclude` matches and that git ignores."""
    file = trio.Path(git.top, NAME)
    if not await file.is_file():
        return []
    if (await file.stat()).st_size > MAX_BYTES:
        raise GitError(f"{file} is over the limit of {MAX_BYTES // 1024} KiB")
    flags = ("-z", "--others", "--ignored")
    listed = await git.names("ls-files", *flags, f"--exclude-from={await file.resolve()}")
    ignored = set(await git.names("ls-files", *flags, "--exclude-standard")) if listed else ()
    # Git lists a nested repository as its folder.
    return [path for path in listed if path in ignored and not path.endswith("/")]


def copy(source: str, paths: list[str], target: str) -> None:
    """Never replaces a file or writes through a link: either could write outside the worktree."""
    usable: dict[Path, bool] = {Path(): True}

    def make(folder: Path) -> bool:
        if folder not in usable:
            usable[folder] = make(folder.parent) and not stamp(target / folder)
            if usable[folder]:
                (target / folder).mkdir(exist_ok=True)
        return usable[folder]

    for path in map(Path, paths):
        if make(path.parent) and not os.path.lexists(target / path):
            with contextlib.suppress(FileNotFoundError):  # It was deleted since it was listed.
                _copy_file(source / path, target / path)


def _copy_file(source: Path, target: Path) -> None:
    mode = source.lstat().st_mode
    if stat.S_ISLNK(mode):
        target.symlink_to(os.readlink(source))
    elif stat.S_ISREG(mode):
        if not _share_blocks(source, target):
            shutil.copyfile(source, target)
        shutil.copystat(source, target)


def _share_blocks(source: Path, target: Path) -> bool:
    """Make a reflink, which takes no time or space. Returns False if the file system cannot."""
    if sys.platform == "darwin":
        import ctypes

        return bool(ctypes.CDLL(None).clonefile(bytes(source), bytes(target), 0) == 0)
    target.touch(mode=0o600)
    with source.open("rb") as old, target.open("wb") as new, contextlib.suppress(OSError):
        fcntl.ioctl(new, _FICLONE, old.fileno())
        return True
    return False
