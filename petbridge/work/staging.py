"""Working out a merge into the user's checkout, and staging its files.

The merge is worked out in git's object store, against the files as they are on disk, so a
conflict changes nothing. HEAD and the index are left alone: the user commits, with their own
identity and hooks.
"""

import os
import stat
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import trio

from ding.files import sync
from petbridge.work import trees
from petbridge.work.files import Stamp, delete_folder, stamp
from petbridge.work.git import Git, GitError, printable
from petbridge.work.reading import Work
from petbridge.work.replacing import Edited, Plan, Step
from petbridge.work.snapshot import snapshot
from petbridge.work.trees import Difference
from petbridge.work.wording import some_of


class Conflict(Exception):
    """These paths conflict. No file was changed."""

    def __init__(self, paths: Collection[str]) -> None:
        self.paths = sorted({printable(path) for path in paths})
        super().__init__(", ".join(self.paths))


async def stage(git: Git, work: Work, staging: Path) -> tuple[Plan, list[Difference]]:
    """Raises Conflict, GitError, or Edited if the user saved one of the files meanwhile."""
    touched = await trees.differences(git, work.before, work.after)
    await _check_mergeable(git, touched)
    found = await snapshot(git, untracked=False)
    if found.unmerged:
        raise GitError(f"{git.top} has conflicts of its own. Resolve or abort those first")
    absent = found.not_checked_out
    ours = await trees.tree_with(git, found.tree, {each.path for each in touched} - absent)
    merged, conflicts = await work.onto(git, ours)
    if conflicts:
        raise Conflict(conflicts)
    changes = await trees.differences(git, ours, merged)
    if hidden := [printable(d.path) for d in changes if d.how == "deleted" and d.path in absent]:
        raise GitError(
            f"it deletes {some_of(hidden)}, outside the sparse checkout of {git.top}. "
            "Widen that with `git sparse-checkout add`, and merge again"
        )
    # The stamps are taken before the files are read again, so that no edit falls between the two.
    old = await trio.to_thread.run_sync(_stamps, git.top, changes)
    on_disk = [each.path for each in changes if old[each.path] or each.path not in absent]
    if edited := await trees.differences(git, ours, await trees.tree_with(git, ours, on_disk)):
        raise Edited(edited[0].path)
    return await plan(git, merged, changes, old, staging, {}), changes


async def plan(
    git: Git,
    tree: str,
    changes: Sequence[Difference],
    old: dict[str, Stamp | None],
    staging: Path,
    permissions: Mapping[str, int],
) -> Plan:
    """Stage the files of `tree`. A file not in `permissions` keeps those of the one it replaces."""
    await trio.to_thread.run_sync(_make_staging, staging)
    written = [each.path for each in changes if each.how != "deleted"]
    await trees.write_files(git, tree, written, f"{staging}/new")
    steps = await trio.to_thread.run_sync(_steps, staging, changes, old, permissions)
    return Plan(git.top, str(staging), steps)


async def _check_mergeable(git: Git, touched: Sequence[Difference]) -> None:
    if inner := [printable(each.path) for each in touched if each.is_submodule]:
        raise GitError(
            f"it changes which commit the submodule {inner[0]} is at. Commit that in the "
            "worktree, and take its branch with `git merge`"
        )
    paths = [difference.path for difference in touched]
    words = await git.names("check-attr", "-z", "--stdin", "filter", paths=paths)
    for path, name in zip(words[::3], words[2::3], strict=True):
        if name in git.disabled_filters:
            raise GitError(
                f"{printable(path)} needs the repository's filter {printable(name)}. petbridge "
                "runs only those that were set when a person made the worktree. Merge by hand"
            )


def _stamps(top: str, changes: Sequence[Difference]) -> dict[str, Stamp | None]:
    """An added file gets None, so that an existing file in its place is noticed."""
    return {d.path: None if d.how == "added" else stamp(f"{top}/{d.path}") for d in changes}


def _make_staging(staging: Path) -> None:
    delete_folder(staging)
    staging.mkdir(mode=0o700)
    (staging / ".gitignore").write_text("*\n")
    (staging / "old").mkdir()
    (staging / "going").touch()


def _steps(
    staging: Path,
    changes: Sequence[Difference],
    old: dict[str, Stamp | None],
    permissions: Mapping[str, int],
) -> list[Step]:
    steps, folders = [], {staging, staging.parent}
    for each in sorted(changes, key=lambda each: each.how != "deleted"):
        staged, is_written = staging / "new" / each.path, each.how != "deleted"
        if is_written and not staged.is_symlink():
            _keep_permissions(staged, old[each.path])
            if each.path in permissions:
                staged.chmod(permissions[each.path])
            # The worktree's copy is deleted next, so this one must survive a power cut.
            sync(staged)
        if is_written:
            folders.update(staging / "new" / parent for parent in Path(each.path).parents)
        new = stamp(staged) if is_written else None
        steps.append(Step(os.fsencode(each.path), old[each.path], new))
    for folder in folders:
        sync(folder)
    return steps


def _keep_permissions(staged: Path, old: Stamp | None) -> None:
    """Keep the old file's permissions.

    Git tracks only the executable bit, and would make a private file readable by everyone.
    """
    if old and stat.S_ISREG(old.mode):
        readable = old.mode & 0o666
        is_executable = staged.stat().st_mode & stat.S_IXUSR
        staged.chmod(readable | ((readable & 0o444) >> 2 if is_executable else 0))
