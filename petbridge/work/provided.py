"""The files that hooks, `.worktreeinclude` and `setup` put in a worktree, or changed there.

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


async def added_to(git: Git) -> set[str]:
    """Returns the worktree's untracked and modified files. A large worktree takes a second."""
    tracked = await git.run("ls-files", "-z")
    modified = await git.names("ls-files", "-z", "--modified")
    return await trio.to_thread.run_sync(
        lambda: {*walk(git.top, {".git"})}.difference(tracked.split("\0")).union(modified)
    )


async def record(top: str, paths: Iterable[str], file: Path) -> None:
    """Write the manifest of `paths`. Call this after setup, and before the agent starts."""

    def write() -> None:
        stamps = {os.fsencode(path): stamp(f"{top}/{path}") for path in paths}
        manifest = {path: (s.size, s.modified) for path, s in stamps.items() if s}
        write_atomically(file, msgspec.msgpack.encode(manifest))

    await trio.to_thread.run_sync(write)


async def unchanged(top: str, file: Path) -> set[str]:
    def read() -> set[str]:
        if not file.exists():
            return set()
        manifest = msgspec.msgpack.decode(file.read_bytes(), type=_Manifest)
        paths = {os.fsdecode(path): then for path, then in manifest.items()}
        stamps = ((path, stamp(f"{top}/{path}")) for path in paths)
        return {path for path, s in stamps if s and (s.size, s.modified) == paths[path]}

    return await trio.to_thread.run_sync(read)
