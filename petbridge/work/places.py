"""Where a worktree's own files are, apart from its checkout."""

from pathlib import Path
from typing import NamedTuple

from petbridge.core.worktrees import Worktree

WORKTREES = "worktrees"
NOTES = "worktree-notes"


class Places(NamedTuple):
    # A folder in the state folder, which no sandboxed agent can write.
    notes: Path
    # Where a merge stages files. It is on the checkout's file system, so that they can be renamed.
    staging: Path
    # The worktree is renamed to this before it is deleted, so that it is never seen half gone.
    trash: Path

    @classmethod
    def of(cls, home: Path, worktree: Worktree) -> "Places":
        staging = Path(worktree.checkout or worktree.workspace, f".petbridge-merge-{worktree.id}")
        trash = Path(worktree.path).with_name(f".removing-{worktree.id}")
        return cls(home / NOTES / worktree.id, staging, trash)

    @property
    def manifest(self) -> Path:
        return self.notes / "provided"

    @property
    def plan(self) -> Path:
        return self.notes / "merge"

    @property
    def inheritance(self) -> Path:
        return self.notes / "inherited"

    def pack(self, tree: str) -> Path:
        return self.notes / f"{tree}.pack"
