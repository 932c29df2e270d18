"""A state folder's worktrees and the work in them, by git alone: their records may be gone."""

from pathlib import Path
from typing import NamedTuple

import trio

from petbridge.worktrees import trees, worktree
from petbridge.worktrees.git import Git, GitError
from petbridge.worktrees.worktree import Worktree

FOLDER = "worktrees"


class Leftover(NamedTuple):
    path: str
    # The repository's main checkout. Empty if git cannot tell.
    workspace: str
    # The files that only it has, or why that is not known.
    unmerged: list[str]


async def find(state_folder: Path) -> list[Leftover]:
    folder = await trio.Path(state_folder, FOLDER).resolve()
    paths = sorted(await folder.iterdir()) if await folder.is_dir() else []
    return [await _examine(str(path)) for path in paths if await path.is_dir()]


async def remove(leftovers: list[Leftover]) -> None:
    """Only those that hold no work, as they are now."""
    for path, _, _ in leftovers:
        if not (now := await _examine(path)).unmerged:
            await worktree.remove(now.workspace, _worktree(path))


async def _examine(path: str) -> Leftover:
    try:
        listed = await (await Git.open(path)).run("worktree", "list", "--porcelain")
        workspace = listed.partition("\n")[0].removeprefix("worktree ")
        if workspace == path:
            raise GitError("it is a repository of its own")
        if (work := await worktree.read_work(workspace, _worktree(path))) is None:
            return Leftover(path, workspace, [])
        files = await trees.changed_files(await Git.open(workspace), work.before, work.after)
    except GitError as error:
        return Leftover(path, "", [f"git cannot tell what ({error})"])
    return Leftover(path, workspace, [*(f.path for f in files), *work.ignored, *work.repositories])


def _worktree(path: str) -> Worktree:
    return Worktree(path, f"petbridge/{Path(path).name}")
