"""Starting a worktree from another agent's work: for `--after` and `fork`."""

from msgspec.structs import replace

from petbridge.core.worktrees import Settled, Worktree
from petbridge.work import kept, provided
from petbridge.work.git import Git, GitError
from petbridge.work.ledger import Ledger
from petbridge.work.snapshot import snapshot


async def inherit(ledger: Ledger, worktree: Worktree, folder: str, source: Worktree | None) -> None:
    """Give `worktree` the commits and files at `folder`.

    Uncommitted changes stay uncommitted. Calling this again is harmless. Raises GitError, and
    changes no file, if the worktree would lose a commit or an edit of its own.
    """
    other, git = await Git.open(folder, source or worktree), await Git.open(worktree.path, worktree)
    if not (await other.shares_repository(git) and (head := await other.commit_of("HEAD"))):
        raise GitError("that is another repository")
    own = await git.commit_of("HEAD") or worktree.start
    if own not in (worktree.start, await git.ask("merge-base", own, head)):
        raise GitError("it has commits of its own")
    tree = await files_of(ledger, other, source)
    base = await git.ask("merge-base", worktree.start, head) or worktree.start
    inherited = Settled(await git.tree_of(base), tree, head)
    await kept.keep(git, inherited.upstream, tree, ledger.places(worktree).inheritance)
    if await files_of(ledger, git, worktree) != tree:
        await switch_files(git, await git.tree_of(own), tree)
    await git.reset_to(head)
    if source and (settled := source.settled):
        # Copy the source's baseline, or the user's uncommitted edits in it would count as work.
        await kept.restore(git, ledger.places(source).pack(settled.tree))
        pack = ledger.places(worktree).pack(settled.tree)
        await kept.keep(git, settled.upstream, settled.tree, pack)
        worktree = replace(worktree, settled=settled)
    await ledger.save(replace(worktree, follows="", inherited=inherited))


async def files_of(ledger: Ledger, git: Git, worktree: Worktree | None) -> str:
    """Returns the checkout's files as a tree, without what petbridge copied or set up there."""
    manifest = ledger.places(worktree).manifest if worktree else None
    given = await provided.unchanged(git.top, manifest) if manifest else ()
    return (await snapshot(git, untracked=True, unread=given)).tree


async def switch_files(git: Git, old: str, new: str) -> None:
    """Change the checkout's files from the tree `old` to the tree `new`.

    Git refuses, and changes no file, if one that must change does not match `old`.
    """
    await git.run("read-tree", "--reset", old)
    await git.ask("update-index", "-q", "--refresh")
    await git.run("read-tree", "-m", "-u", old, new)
