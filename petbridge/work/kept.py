"""Protecting trees that are on no branch from `git gc`.

A ref would keep them too, but `git log --all` would show it and `git push --mirror` would send
it. So the objects that differ between two trees are packed in the state folder instead.
"""

import os
from pathlib import Path

import trio

from ding.files import sync
from ding.paths import private_folder
from petbridge.work.git import Git


async def keep(git: Git, before: str, after: str, file: Path) -> None:
    before, after = await git.tree_of(before), await git.tree_of(after)
    listed = await git.run("rev-list", "--objects", "--no-object-names", after, f"^{before}")
    listed += await git.run("rev-list", "--objects", "--no-object-names", before, f"^{after}")
    listed += f"{before}\n{after}\n"
    partial = private_folder(file.parent) / f".{file.name}"
    with partial.open("wb") as pack:
        await git.run("pack-objects", "--quiet", "--stdout", stdin=listed.encode(), stdout=pack)

    def put_in_place() -> None:
        sync(partial)
        os.replace(partial, file)
        sync(file.parent)

    await trio.to_thread.run_sync(put_in_place)


async def restore(git: Git, file: Path) -> None:
    """Unpack `file` to restore any objects that git has pruned. Git skips those that it has."""
    try:
        pack = await trio.to_thread.run_sync(lambda: file.open("rb"))
    except FileNotFoundError:
        return
    with pack:
        await git.run("unpack-objects", "-q", stdin=pack)
