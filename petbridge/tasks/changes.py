"""Separating a task's changes from what was already uncommitted in its folder.

Paths here are relative to the task's folder, and printable.
"""

import contextlib
import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Iterable
from pathlib import Path, PurePath

import trio
from msgspec.structs import replace

from petbridge.tasks.records import Attempt, Baseline, Task
from petbridge.tasks.store import Store
from petbridge.work.git import Git, GitError, printable
from petbridge.work.trees import tree_with

PACKS = "task-diffs"
MAX_DIRTY_FILES = 20_000
# The most bytes of the user's uncommitted files to copy into git's object store for a later diff.
MAX_COPIED_BYTES = 64 << 20
_HASHED_BYTES = 1 << 20


async def baseline_for(store: Store, task: Task) -> Baseline | None:
    """Returns the baseline that the attempt now starting will be compared with."""
    old = store.baseline(task.id)
    now = await _snapshot(task.folder, old.commit if old else None)
    if now is None:
        return old and replace(old, after=None)
    old = old or Baseline(now.commit, {})
    earlier = (attempt.changed for attempt in reversed(store.attempts(task.id)))
    ours = set(next((changed for changed in earlier if changed is not None), ()))
    # Files that the task has already changed keep their original baseline. Others get a new one.
    files = {path: mark for path, mark in now.files.items() if path not in ours}
    files |= {path: mark for path, mark in old.files.items() if path in ours}
    others = {*now.files, *old.files} - ours
    before = await _tree(task, old.before or old.commit, others, MAX_COPIED_BYTES)
    return Baseline(old.commit, files, before)


async def changes_so_far(
    store: Store, task: Task, attempt: Attempt
) -> tuple[list[str], Baseline] | None:
    """Returns the changed paths and the baseline with `after` set, or None if git cannot tell."""
    baseline = store.baseline(task.id)
    if not (baseline and (now := await _snapshot(task.folder, baseline.commit))):
        return None
    neighbours = {store.slot(other.task).folder for other in store.ran_beside(attempt)}

    def is_a_neighbours(path: str) -> bool:
        real = PurePath(os.path.normpath(f"{task.folder}/{path}"))
        return path.startswith("../") and any(map(real.is_relative_to, neighbours))

    differing = {path for path, _ in baseline.files.items() ^ now.files.items()}
    changed = sorted(path for path in differing if not is_a_neighbours(path))
    after = await _tree(task, baseline.before or baseline.commit, changed)
    return changed, replace(baseline, after=after)


def pack_of(home: Path, task: str) -> Path:
    """The pack file that keeps the git objects of a task's diff, which `git gc` would drop."""
    return home / PACKS / f"{task}.pack"


async def drop_unused_packs(home: Path, store: Store) -> None:
    """Delete the packs of tasks that the store has dropped to make room for newer ones."""
    for pack in await trio.Path(home, PACKS).glob("*.pack"):
        if not store.has(pack.stem):
            await pack.unlink(missing_ok=True)


def from_folder(git: Git, name: str) -> str:
    """Convert a git path, relative to the checkout's top, to one relative to the task's folder."""
    return printable(posixpath.relpath(f"/{name}", f"/{git.prefix}"))


def _from_top(git: Git, path: str) -> str:
    raw = re.sub(rb"\\x([89a-f][0-9a-f])", lambda match: bytes([int(match[1], 16)]), path.encode())
    return posixpath.normpath(git.prefix + os.fsdecode(raw))


async def _snapshot(folder: str, commit: str | None) -> Baseline | None:
    """Fingerprint every file in the checkout that differs from `commit` (by default, HEAD)."""
    try:
        git = await Git.open(folder)
        commit = commit or await git.commit_of("HEAD")
        commit = commit or await git.line("hash-object", "-t", "tree", os.devnull)
        diff = ("--name-only", "--no-renames", "--ignore-submodules=dirty")
        names = set(await git.names("diff", "-z", *diff, commit, "--"))
        names.update(await git.names("ls-files", "-z", "--others", "--exclude-standard"))
    except GitError:
        return None
    if len(names) > MAX_DIRTY_FILES:
        return None

    def read() -> dict[str, str]:
        return {from_folder(git, name): _fingerprint(Path(git.top, name)) for name in names}

    return Baseline(commit, await trio.to_thread.run_sync(read, abandon_on_cancel=True))


async def _tree(task: Task, tree: str, paths: Iterable[str], room: int | None = None) -> str | None:
    """Returns `tree` updated with the current contents of `paths`, or None if that fails.

    Also returns None for a task with its own worktree, whose diff is read on demand instead.
    """
    if task.worktree:
        return None
    try:
        git = await Git.open(task.folder)
        names = [_from_top(git, path) for path in paths]
        if room:
            names = await trio.to_thread.run_sync(_smallest, git.top, names, room)
        return await tree_with(git, tree, names) if names else tree
    except (GitError, OSError):
        return None


def _smallest(top: str, names: list[str], room: int) -> list[str]:
    """Returns as many of the files as fit in `room` bytes, smallest first."""
    sizes, fitting = dict.fromkeys(names, 0), []
    for name in names:
        with contextlib.suppress(OSError):
            sizes[name] = Path(top, name).lstat().st_size
    for name in sorted(names, key=sizes.__getitem__):
        if (room := room - sizes[name]) >= 0:
            fitting.append(name)
    return fitting


def _fingerprint(path: Path) -> str:
    try:
        found = path.lstat()
        if stat.S_ISREG(found.st_mode) and found.st_size <= _HASHED_BYTES:
            return f"{found.st_mode} {hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"
    except OSError:
        return "gone"
    return f"{found.st_mode} {found.st_size} {found.st_mtime_ns}"
