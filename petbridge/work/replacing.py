"""Replacing files in the user's checkout: all of them, or none if the user edits one meanwhile.

The new files wait in `new/` of a staging folder, and each old one is kept in `old/` until the end.
So a plan that was cut short can be carried out again, without git. Every function blocks.
"""

import contextlib
import os
from pathlib import Path

from msgspec import Struct

from ding.files import sync
from petbridge.work.files import Stamp, is_folder, stamp


class Step(Struct, frozen=True):
    # In bytes, since a file's name need not be UTF-8.
    name: bytes
    # The file that the plan expects to find, and its replacement. None means no file.
    old: Stamp | None
    new: Stamp | None

    @property
    def path(self) -> str:
        return os.fsdecode(self.name)


class Plan(Struct, frozen=True):
    top: str
    staging: str
    # Deletions come first, since a deleted file may make room for a folder.
    steps: list[Step]


class Edited(Exception):
    """A file is not as the plan expects. All that was replaced has been put back."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path


def carry_out(plan: Plan) -> None:
    """Raises Edited or OSError, after putting the files back."""
    top, staging = Path(plan.top), Path(plan.staging)
    try:
        if not (staging / "going").exists():
            raise Edited(staging.name)
        for number, step in enumerate(plan.steps):
            _take(step, top, staging / "new" / step.path, staging / "old" / str(number))
        # An editor that had a file open before it was replaced may have written to the old copy.
        for number, step in enumerate(plan.steps):
            if step.old and stamp(staging / "old" / str(number)) != step.old:
                raise Edited(step.path)
    except (Edited, OSError):
        _put_back(plan)
        raise
    _tidy_and_sync(top, plan.steps)


def _take(step: Step, top: Path, staged: Path, backup: Path) -> None:
    target = top / step.path
    is_done = stamp(staged) is None if step.new else stamp(backup) is not None
    if is_done:
        return
    if stamp(target) != step.old or _is_behind_a_file(top, step.path):
        raise Edited(step.path)
    if not step.new:
        target.rename(backup)
        return
    if step.old:
        backup.unlink(missing_ok=True)
        _keep(target, backup)
    elif is_folder(target):
        _remove_empty_folders(target, step.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    os.replace(staged, target)


def _keep(target: Path, backup: Path) -> None:
    """Back up with a hard link, which leaves the file in place so that no reader misses it."""
    try:
        os.link(target, backup, follow_symlinks=False)
    except PermissionError:  # The file system has no hard links, or the file is another user's.
        target.rename(backup)


def _put_back(plan: Plan) -> None:
    top, staging = Path(plan.top), Path(plan.staging)
    if not staging.exists():
        return
    # Without this marker the plan can only be rolled back, even by the next hub.
    (staging / "going").unlink(missing_ok=True)
    for number, step in reversed(list(enumerate(plan.steps))):
        target, backup = top / step.path, staging / "old" / str(number)
        # If the user has edited the new file already, it stays.
        if stamp(target) not in (step.new, None):
            continue
        if stamp(backup):
            if is_folder(target):
                _remove_empty_folders(target, step.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(backup, target)
        elif stamp(target):
            target.unlink()
    _tidy_and_sync(top, plan.steps)


def _is_behind_a_file(top: Path, path: str) -> bool:
    """Whether a file or a link stands where `path` needs a parent folder."""
    return any(stamp(top / folder) for folder in Path(path).parents[:-1])


def _remove_empty_folders(folder: Path, path: str) -> None:
    try:
        for each, _, _ in os.walk(folder, topdown=False):
            os.rmdir(each)
    except OSError:
        raise Edited(path) from None


def _tidy_and_sync(top: Path, steps: list[Step]) -> None:
    """Remove the folders that were emptied, as git does, and flush the others to the disk."""
    for folder in {(top / s.path).parent for s in steps if not os.path.lexists(top / s.path)}:
        with contextlib.suppress(OSError):
            os.removedirs(folder)
    for folder in {top / parent for step in steps for parent in Path(step.path).parents}:
        if is_folder(folder):
            sync(folder)
