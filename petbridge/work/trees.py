"""Git trees: comparing them, editing them, and merging them.

All of it uses a scratch index, so the user's own index and files are never touched.
"""

import contextlib
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import trio
from msgspec import Struct

from petbridge.work.files import files_among
from petbridge.work.git import Git, GitError, printable

SUBMODULE_MODE = "160000"
_USAGE_ERROR = 129

How = Literal["added", "modified", "deleted"]
_HOW: dict[str, How] = {"A": "added", "D": "deleted"}


class Difference(NamedTuple):
    path: str
    how: How
    is_submodule: bool
    # The path's mode and object in the later tree, as `git update-index --index-info` takes them.
    entry: str
    # The same in the earlier tree.
    old: str


class ChangedFile(Struct, frozen=True):
    path: str
    change: How


class ThreeWay(NamedTuple):
    # The merged tree, with conflict markers in the files that conflict.
    tree: str
    conflicts: list[str]


@contextlib.contextmanager
def scratch_index(git: Git) -> Iterator[tuple[Git, Path]]:
    with tempfile.TemporaryDirectory(prefix="petbridge-index-") as folder:
        file = Path(folder, "index")
        yield git.with_index(file), file


async def differences(git: Git, before: str, after: str) -> list[Difference]:
    """Compare two trees. A rename is listed as a deletion and an addition."""
    return await raw_differences(git, "diff-tree", "-r", "--ignore-submodules=none", before, after)


async def raw_differences(git: Git, command: str, *arguments: str) -> list[Difference]:
    return read_raw(await git.names(command, "-z", "--no-renames", *arguments))


def read_raw(words: list[str]) -> list[Difference]:
    found = []
    for record, path in zip(words[::2], words[1::2], strict=True):
        old_mode, mode, old, new, letter = record.removeprefix(":").split()
        is_submodule = SUBMODULE_MODE in (old_mode, mode)
        entries = f"{mode} {new}", f"{old_mode} {old}"
        found.append(Difference(path, _HOW.get(letter, "modified"), is_submodule, *entries))
    return found


def changed_files(found: Iterable[Difference]) -> list[ChangedFile]:
    return [ChangedFile(printable(each.path), each.how) for each in found]


async def tree_with(git: Git, tree: str, paths: Collection[str]) -> str:
    """`tree`, with each of `paths` as it is on disk, even if it is ignored or missing."""
    files = await trio.to_thread.run_sync(files_among, git.top, paths)
    with scratch_index(git) as (scratch, _):
        await scratch.run("read-tree", tree)
        await scratch.run("update-index", "--force-remove", "-z", "--stdin", paths={*paths} - files)
        await scratch.run("update-index", "--add", "--replace", "-z", "--stdin", paths=files)
        return await scratch.line("write-tree")


async def with_entries(git: Git, tree: str, entries: Mapping[str, str]) -> str:
    """`tree`, with each path set to its entry, in the format of `Difference.entry`."""
    if not entries:
        return tree
    with scratch_index(git) as (scratch, _):
        await scratch.run("read-tree", tree)
        lines = sorted(f"{entry}\t{path}" for path, entry in entries.items())
        await scratch.run("update-index", "-z", "--index-info", paths=lines)
        return await scratch.line("write-tree", "--missing-ok")


async def write_files(git: Git, tree: str, paths: Iterable[str], folder: str) -> None:
    """Check `paths` of `tree` out into `folder`, through the filters that `git` runs."""
    with scratch_index(git) as (scratch, _):
        await scratch.run("read-tree", tree)
        flags = ("--force", f"--prefix={folder}/", "-z", "--stdin")
        await scratch.run("checkout-index", *flags, paths=paths)


async def three_way(git: Git, base: str, ours: str, theirs: str) -> ThreeWay:
    """Merge the changes from `base` to `theirs` into `ours`. All three are trees."""
    if base in (ours, theirs):
        return ThreeWay(theirs if base == ours else ours, [])
    # A common parent of our own makes `base` the merge base, wherever the branches have moved.
    parent = await git.commit(base)
    sides = [await git.commit(tree, parent) for tree in (ours, theirs)]
    flags = ("--write-tree", "--name-only", "--no-messages", "-z")
    try:
        [tree] = await git.names("merge-tree", *flags, *sides)
    except GitError as error:
        if error.status == _USAGE_ERROR:
            raise GitError("merging needs git 2.38 or later") from None
        if error.status != 1 or not error.output:
            raise
        tree, *paths = error.output.split("\0")[:-1]
        # Where a file meets a folder, git names it PATH~COMMIT.
        own = {p.removesuffix(f"~{sides[0]}").removesuffix(f"~{sides[1]}") for p in paths}
        # A conflict between renamed folders names no file.
        return ThreeWay(tree, sorted(own) or [d.path for d in await differences(git, base, theirs)])
    return ThreeWay(tree, [])


async def three_way_or_theirs(git: Git, base: str, ours: str, theirs: str) -> str:
    """As `three_way`, but a file that conflicts is taken from `theirs`."""
    tree, conflicts = await three_way(git, base, ours, theirs)
    if not conflicts:
        return tree
    exact, starts = set(conflicts), tuple(f"{path}{end}" for path in conflicts for end in "/~")
    found = await differences(git, tree, theirs)
    taken = {d.path: d.entry for d in found if d.path in exact or d.path.startswith(starts)}
    return await with_entries(git, tree, taken)
