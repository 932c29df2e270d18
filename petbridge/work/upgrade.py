"""Completing the records that migration 8 made. It could not ask git or look at the disk."""

from contextlib import suppress

import trio
from msgspec.structs import replace

from petbridge.core.worktrees import Phase, Settled, Worktree
from petbridge.work.git import Git, GitError
from petbridge.work.ledger import Ledger
from petbridge.work.reading import read_work


async def complete(ledger: Ledger, worktree: Worktree) -> Worktree:
    """Leaves the record unchanged if the repository cannot be opened, as on an unplugged disk."""
    try:
        git = await Git.open(worktree.workspace)
        project, target = await git.project(), await git.branch()
        tip = await git.tip_of(worktree.branch)
    except GitError:
        return worktree
    was_merged = worktree.phase is Phase.REMOVING
    is_there = tip or await trio.Path(worktree.path).exists()
    worktree = replace(
        worktree,
        project=project,
        checkout=git.top,
        target=target,
        start=worktree.start or ("" if is_there else await git.commit_of("HEAD") or ""),
        phase=Phase.READY if is_there else Phase.ABSENT,
        changed_at=ledger.now(),
    )
    if was_merged and is_there:
        with suppress(GitError):
            worktree = replace(worktree, settled=await _half_removed(ledger, worktree))
    return await ledger.save(worktree)


async def _half_removed(ledger: Ledger, worktree: Worktree) -> Settled | None:
    """Restore the files that an unfinished removal deleted.

    The worktree is kept, since it may hold later work. If its folder is gone, returns what counts
    as merged.
    """
    if await trio.Path(worktree.path).exists():
        git = await Git.open(worktree.path)
        if git.top == worktree.path:
            missing = await git.names("ls-files", "-z", "--deleted")
            await git.run("checkout-index", "-z", "--stdin", paths=missing)
        return None
    return (await read_work(worktree, ledger.places(worktree))).settles
