"""A state folder's worktrees and the work in them, for `uninstall`, which has no hub to ask."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import trio

from petbridge.core.worktrees import Worktree
from petbridge.store.database import DATABASE_NAME
from petbridge.work import removing
from petbridge.work.git import Git, GitError
from petbridge.work.places import WORKTREES, Places


class Leftover(NamedTuple):
    worktree: Worktree
    # The files that exist only in this worktree, or the reason that git cannot tell.
    unmerged: list[str]


async def find(home: Path) -> list[Leftover]:
    folder = await trio.Path(home, WORKTREES).resolve()
    paths = sorted(await folder.iterdir()) if await folder.is_dir() else []
    records = await trio.to_thread.run_sync(_records, home)
    found = []
    for path in paths:
        if await path.is_dir():
            worktree = records.get(path.name) or await _by_git_alone(str(path))
            found.append(Leftover(worktree, await _unmerged(home, worktree)))
    return found


async def remove(home: Path, leftovers: list[Leftover]) -> None:
    """Delete the worktrees that hold no work, checking each one again first."""
    for worktree, _ in leftovers:
        if not await _unmerged(home, worktree):
            await removing.delete(worktree, Places.of(home, worktree))


async def _unmerged(home: Path, worktree: Worktree) -> list[str]:
    if worktree.project == worktree.path:
        return ["unknown changes (it is not a worktree of another repository)"]
    changed, strays = await removing.holdings(worktree, Places.of(home, worktree))
    return [*changed, *strays]


def _records(home: Path) -> dict[str, Worktree]:
    """Read the worktree records without writing. Empty if the database is missing or damaged."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{(home / DATABASE_NAME).as_uri()}?mode=ro", uri=True)) as db,
    ):
        rows = db.execute("SELECT record FROM worktrees").fetchall()
        records = (msgspec.json.decode(record, type=Worktree) for (record,) in rows)
        return {record.id: record for record in records if record.project}
    return {}


async def _by_git_alone(path: str) -> Worktree:
    id, project = Path(path).name, path
    with suppress(GitError):
        project = await (await Git.open(path)).project()
    return Worktree(
        id=id,
        owner=id,
        project=project,
        checkout=project,
        workspace=project,
        path=path,
        cwd=path,
        branch=f"petbridge/{id}",
    )
