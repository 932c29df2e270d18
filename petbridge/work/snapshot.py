"""A checkout's files as a git tree, as they are on the disk.

`git add --all` would pass over a file outside a sparse cone, and one that is marked as unchanged.
"""

import contextlib
import shutil
from collections.abc import Collection
from typing import NamedTuple

import trio

from petbridge.core.checkpoints import is_within
from petbridge.work.files import cache_test, files_among
from petbridge.work.git import Git
from petbridge.work.trees import SUBMODULE_MODE, scratch_index


class Snapshot(NamedTuple):
    tree: str
    # Files that a sparse checkout leaves off the disk. The tree has them as the index does.
    not_checked_out: frozenset[str]
    # Files that git has marked as in conflict.
    unmerged: list[str]


async def snapshot(git: Git, *, untracked: bool, unread: Collection[str] = ()) -> Snapshot:
    """Submodules and the `unread` files stay as the index has them.

    With `untracked`, new files are added, except ignored files, caches and nested repositories.
    """
    with scratch_index(git) as (scratch, file):
        # A copy of the real index knows which files are unchanged, which saves reading them.
        with contextlib.suppress(FileNotFoundError):
            await trio.to_thread.run_sync(shutil.copy2, await git.own_file("index"), file)
        listed = await scratch.run("ls-files", "-z", "-v", "--stage")
        index = await trio.to_thread.run_sync(_read_index, git.top, listed)
        as_indexed = index.submodules | index.paths.intersection(unread)
        for flag, paths in (
            ("--no-assume-unchanged", index.assumed_unchanged),
            ("--no-skip-worktree", index.skipped - index.not_checked_out),
            ("--skip-worktree", as_indexed - index.unmerged),
        ):
            if paths:
                await scratch.run("update-index", flag, "-z", "--stdin", paths=paths)
        await scratch.run("add", "--update")
        if untracked:
            others = await scratch.names("ls-files", "-z", "--others", "--exclude-standard")
            new = await trio.to_thread.run_sync(_work_among, git.top, others, unread)
            flags = ("--add", "--remove", "--replace", "-z", "--stdin")
            await scratch.run("update-index", *flags, paths=new)
        tree = await scratch.line("write-tree")
    return Snapshot(tree, frozenset(index.not_checked_out), sorted(index.unmerged))


class _Index(NamedTuple):
    paths: set[str]
    submodules: set[str]
    unmerged: set[str]
    assumed_unchanged: set[str]
    skipped: set[str]
    not_checked_out: set[str]


def _read_index(top: str, listed: str) -> _Index:
    index = _Index(set(), set(), set(), set(), set(), set())
    for line in listed.split("\0")[:-1]:
        facts, _, path = line.partition("\t")
        tag, mode, _, stage = facts.split()
        index.paths.add(path)
        if mode == SUBMODULE_MODE:
            index.submodules.add(path)
        if stage != "0":
            index.unmerged.add(path)
        elif tag.islower():
            index.assumed_unchanged.add(path)
        if tag in "Ss":
            index.skipped.add(path)
    index.not_checked_out.update(index.skipped - files_among(top, index.skipped))
    return index


def _work_among(top: str, others: list[str], unread: Collection[str]) -> list[str]:
    is_cache = cache_test(top)
    # Git lists a nested repository as its folder.
    return [p for p in others if not (p.endswith("/") or is_within(p, unread) or is_cache(p))]
