"""A checkout's files as git trees, and the differences between trees.

All of it uses a scratch index, so the user's own index and files are never touched.
"""

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import trio
from msgspec import Struct

from petbridge.worktrees.git import Git, printable

MAX_PATCH_BYTES = 4 << 20
SUBMODULE_MODE = "160000"

How = Literal["added", "modified", "deleted"]
_HOW: dict[str, How] = {"A": "added", "D": "deleted"}


class Difference(NamedTuple):
    path: str
    how: How
    is_submodule: bool
    # False where only the file's mode differs.
    in_content: bool


class ChangedFile(Struct, frozen=True):
    path: str
    change: How


class Diff(Struct, frozen=True):
    """`git diff BEFORE AFTER` in the repository gives the whole patch."""

    before: str
    after: str
    files: list[ChangedFile]
    patch: str
    truncated: bool
    # Files and folders of a worktree that git ignores, and that no merge brings.
    ignored: list[str] = []


@contextlib.contextmanager
def scratch_index(git: Git) -> Iterator[tuple[Git, Path]]:
    with tempfile.TemporaryDirectory(prefix="petbridge-index-") as folder:
        file = Path(folder, "index")
        yield git.with_index(file), file


async def tree_of_checkout(git: Git, *, untracked: bool) -> str:
    """Its files as they are on disk. Ignored files are left out."""
    with scratch_index(git) as (scratch, file):
        # A copy knows which files are unchanged, which saves reading them.
        with contextlib.suppress(FileNotFoundError):
            await trio.to_thread.run_sync(shutil.copy2, await git.own_file("index"), file)
        await scratch.run("add", "--all" if untracked else "--update")
        return await scratch.line("write-tree")


async def tree_with(git: Git, tree: str, paths: Collection[str]) -> str:
    """`tree`, with each of `paths` as it is on disk, even if it is ignored or missing."""
    files = await trio.to_thread.run_sync(_files_among, git.top, paths)
    with scratch_index(git) as (scratch, _):
        await scratch.run("read-tree", tree)
        await scratch.run("update-index", "--force-remove", "-z", "--stdin", paths={*paths} - files)
        await scratch.run("update-index", "--add", "--replace", "-z", "--stdin", paths=files)
        return await scratch.line("write-tree")


async def differences(git: Git, before: str, after: str) -> list[Difference]:
    """A rename is a deletion and an addition."""
    words = await git.names("diff-tree", "-r", "-z", "--no-renames", before, after)
    found = []
    for record, path in zip(words[::2], words[1::2], strict=True):
        *modes, old, new, letter = record.removeprefix(":").split()
        how = _HOW.get(letter, "modified")
        found.append(Difference(path, how, SUBMODULE_MODE in modes, old != new))
    return found


async def changed_files(git: Git, before: str, after: str) -> list[ChangedFile]:
    return [ChangedFile(printable(d.path), d.how) for d in await differences(git, before, after)]


async def diff(git: Git, before: str, after: str) -> Diff:
    with tempfile.NamedTemporaryFile(prefix="petbridge-patch-") as file:
        flags = ("--patch", "--find-renames", "--no-ext-diff", "--no-textconv")
        await git.run("diff-tree", *flags, f"--output={file.name}", before, after)
        patch = await trio.to_thread.run_sync(file.read, MAX_PATCH_BYTES + 1)
    text = patch[:MAX_PATCH_BYTES].decode(errors="backslashreplace")
    files = await changed_files(git, before, after)
    return Diff(before, after, files, text, len(patch) > MAX_PATCH_BYTES)


def _files_among(top: str, paths: Collection[str]) -> set[str]:
    """Those that are files or links, in this exact letter case, and not behind a link."""

    @functools.cache
    def listing(folder: str) -> dict[str, bool]:
        """Whether each name in it is a folder."""
        parent, name = os.path.split(folder)
        if folder and not listing(parent).get(name):
            return {}
        with os.scandir(os.path.join(top, folder)) as entries:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}

    return {p for p in paths if listing(os.path.dirname(p)).get(os.path.basename(p)) is False}
