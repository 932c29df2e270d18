"""Bringing work into a workspace, as uncommitted changes to its files.

The merge is worked out in git's object store, against the files as they are on disk, so a
conflict changes nothing. HEAD and the index are left alone: the user commits, with their own
identity and hooks. The outcome is noted before any file is replaced, so that merging again
finishes a merge that was cut short.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

import trio

from petbridge.worktrees.git import Git, GitError, printable
from petbridge.worktrees.trees import (
    ChangedFile,
    Difference,
    changed_files,
    differences,
    scratch_index,
    tree_of_checkout,
    tree_with,
)
from petbridge.worktrees.worktree import Work

_USAGE_ERROR = 129


class Conflict(Exception):
    """Nothing was changed."""

    def __init__(self, paths: Collection[str]) -> None:
        self.paths = sorted({printable(path) for path in paths})
        super().__init__(", ".join(self.paths))


async def merge(workspace: str, work: Work) -> list[ChangedFile]:
    """The workspace's files that changed. Raises Conflict or GitError.

    Record that the work is merged before removing its worktree: one that is half removed looks
    like work that deletes files.
    """
    git = await Git.open(workspace)
    touched = await differences(git, work.before, work.after)
    await _check_mergeable(git, work, touched)
    tree = await git.line("rev-parse", f"{work.after}^{{tree}}")
    name = f"petbridge-merge-{work.before[:12]}-{tree[:12]}"
    note, staging = trio.Path(await git.own_file(name)), Path(git.top, f".{name}")
    try:
        trees = (await note.read_text()).split() if await note.exists() else []
        if len(trees) != 2 or not await _finish(git, trees[0], trees[1], staging):
            trees = await _work_out(git, work.before, tree, touched)
            await note.write_text(" ".join(trees))
            await _apply(git, trees[0], trees[1], staging)
    except Conflict:
        await note.unlink(missing_ok=True)
        raise
    except OSError as error:
        raise GitError(f"{error}. Mend that, and merge again to finish") from None
    await note.unlink()
    return await changed_files(git, *trees)


async def _check_mergeable(git: Git, work: Work, touched: Sequence[Difference]) -> None:
    if await git.run("ls-files", "--unmerged"):
        raise GitError(f"{git.top} has conflicts of its own. Resolve or abort those first")
    if inner := [*work.repositories, *(printable(d.path) for d in touched if d.is_submodule)]:
        raise GitError(f"{inner[0]} is a submodule or a repository of its own. Merge by hand")
    paths = [difference.path for difference in touched]
    words = await git.names("check-attr", "-z", "--stdin", "filter", paths=paths)
    for path, name in zip(words[::3], words[2::3], strict=True):
        if name in git.disabled_filters:
            raise GitError(
                f"{printable(path)} needs the repository's filter {printable(name)}, "
                "which petbridge never runs. Merge by hand"
            )


async def _work_out(git: Git, base: str, theirs: str, touched: Sequence[Difference]) -> list[str]:
    """The workspace's tree as it is, and as it will be."""
    tracked = await tree_of_checkout(git, untracked=False)
    ours = await tree_with(git, tracked, [difference.path for difference in touched])
    # A common parent of our own makes `base` the merge base, wherever HEAD has moved.
    parent = await git.commit(f"{base}^{{tree}}")
    sides = [await git.commit(tree, parent) for tree in (ours, theirs)]
    flags = ("--write-tree", "--name-only", "--no-messages", "-z")
    try:
        [merged] = await git.names("merge-tree", *flags, *sides)
    except GitError as error:
        if error.status == _USAGE_ERROR:
            raise GitError("merging needs git 2.38 or later") from None
        if error.status != 1:
            raise
        # Where a file meets a folder, git names it PATH~COMMIT.
        paths = error.output.split("\0")[1:-1] or [difference.path for difference in touched]
        own = [p.removesuffix(f"~{sides[0]}").removesuffix(f"~{sides[1]}") for p in paths]
        raise Conflict(own) from None
    return [ours, merged]


async def _finish(git: Git, before: str, after: str, staging: Path) -> bool:
    """Go on with a merge that was cut short, unless its files have been edited since."""
    try:
        await _apply(git, before, after, staging)
    except Conflict:
        return False
    return True


async def _apply(git: Git, before: str, after: str, staging: Path) -> None:
    """Each file must be as in `before`, or already as in `after`."""
    planned = await differences(git, before, after)
    # Staged inside the workspace, so that each file can be renamed into place whole.
    await trio.to_thread.run_sync(shutil.rmtree, staging, True)
    try:
        with scratch_index(git) as (scratch, _):
            await scratch.run("read-tree", after)
            kept = [each.path for each in planned if each.how != "deleted"]
            await scratch.run("checkout-index", f"--prefix={staging}/", "-z", "--stdin", paths=kept)
        paths = {each.path for each in planned}
        now = await tree_with(git, before, paths)
        to_do = [each for each in await differences(git, now, after) if each.path in paths]
        edited = {each.path for each in await differences(git, before, now) if each.in_content}
        if conflicts := edited & {each.path for each in to_do if each.in_content}:
            raise Conflict(conflicts)
        await trio.to_thread.run_sync(_replace_files, Path(git.top), staging, to_do)
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(shutil.rmtree, staging, True)


def _replace_files(top: Path, staging: Path, to_do: Sequence[Difference]) -> None:
    deleted = {top / each.path for each in to_do if each.how == "deleted"}
    added = (each.path for each in to_do if each.how == "added")
    if blocked := [path for path in added if _is_blocked(top, path, deleted)]:
        raise Conflict(blocked)
    for file in deleted:
        file.unlink()
    for each in to_do:
        if each.how != "deleted":
            _put(staging / each.path, top / each.path)
    for file in deleted:
        with contextlib.suppress(OSError):
            # As git does, drop the folders that this emptied. It stops at the first that is not.
            os.removedirs(file.parent)


def _is_blocked(top: Path, path: str, deleted: Collection[Path]) -> bool:
    """Whether something that git does not track stands where a new file or its folder goes."""
    for folder in reversed(Path(path).parents[:-1]):
        if not _is_folder(top / folder):
            return os.path.lexists(top / folder) and top / folder not in deleted
    if _is_folder(top / path):
        return any(not (_is_folder(p) or p in deleted) for p in (top / path).rglob("*"))
    return os.path.lexists(top / path)


def _put(staged: Path, target: Path) -> None:
    if _is_folder(target):
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    if not staged.is_symlink():
        # The worktree's copy is deleted next, so this one must survive a power cut.
        with staged.open("rb") as file:
            os.fsync(file.fileno())
    target.parent.mkdir(parents=True, exist_ok=True)
    os.replace(staged, target)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
