"""The files that hooks, `.worktreeinclude` and `setup` add, change or delete in a worktree.

They do not count as the agent's work while they stay unchanged.
"""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
import trio

from ding.files import write_atomically
from petbridge.work.files import stamp, walk
from petbridge.work.git import Git

# Each path's size and modification time. Not its inode, which restoring a backup would change.
_Manifest = dict[bytes, tuple[int, int]]
_DELETED = (-1, 0)


async def added_to(git: Git) -> set[str]:
    """Returns the worktree's untracked, modified and deleted files. It can take a second."""
    tracked = await git.run("ls-files", "-z")
    modified = await git.names("ls-files", "-z", "--modified")
    return await trio.to_thread.run_sync(
        lambda: {*walk(git.top, {".git"})}.difference(tracked.split("\0")).union(modified)
    )


async def record(top: str, paths: Iterable[str], file: Path) -> None:
    """Write the manifest of `paths`. Call this after setup, and before the agent starts."""

    def write() -> None:
        manifest = {os.fsencode(p): now for p in paths if (now := _version(f"{top}/{p}"))}
        write_atomically(file, msgspec.msgpack.encode(manifest))

    await trio.to_thread.run_sync(write)


async def unchanged(top: str, file: Path) -> set[str]:
    def read() -> set[str]:
        if not file.exists():
            return set()
        manifest = msgspec.msgpack.decode(file.read_bytes(), type=_Manifest)
        paths = {os.fsdecode(path): then for path, then in manifest.items()}
        return {path for path, then in paths.items() if _version(f"{top}/{path}") == then}

    return await trio.to_thread.run_sync(read)


def _version(path: str) -> tuple[int, int] | None:
    """None for a folder."""
    if found := stamp(path):
        return found.size, found.modified
    return None if os.path.isdir(path) else _DELETED
