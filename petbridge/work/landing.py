"""A landing's git steps: the commit that would land, moving the branch, and handing work back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import trio

from petbridge.core.worktrees import Settled, Worktree
from petbridge.work import kept, trees
from petbridge.work.git import Git, GitError, printable, without_repository
from petbridge.work.inheriting import switch_files
from petbridge.work.ledger import Ledger
from petbridge.work.reading import Work, other_tips
from petbridge.work.snapshot import snapshot

_IDENTITY = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG", "GIT_ASKPASS")
_MAX_REPLAYED = 200
_INDEX_TRIES = 20


@dataclass(frozen=True)
class UsersGit(Git):
    """Git with the user's identity, hooks and signing. `env` is its whole environment."""

    def environment(self) -> dict[str, str]:
        return self.env


def as_user(top: str, given: Mapping[str, str]) -> UsersGit:
    own = {name: value for name, value in given.items() if name.startswith(_IDENTITY)}
    return UsersGit(top, env=without_repository(given.items()) | own | {"GIT_TERMINAL_PROMPT": "0"})


class OtherSide(NamedTuple):
    """What an agent is given to fix: the tree `files` is its work merged with the tree `other`."""

    files: str
    other: str
    # A commit with both histories, for the agent's branch to move to. Without one, `other` counts
    # as work that was merged earlier.
    commit: str = ""


async def stage_all(worktree: Worktree, work: Work) -> list[str]:
    """Stage the worktree's uncommitted work. Returns the paths that were staged."""
    assert work.settles
    if not await trio.Path(worktree.path).exists():
        return []
    git = await Git.open(worktree.path, worktree)
    if found := await trees.differences(git, work.settles.head, work.after):
        await git.run("read-tree", "--reset", work.after)
    return [printable(each.path) for each in found]


async def own_commits(worktree: Worktree, work: Work, tip: str) -> list[str]:
    """Returns the worktree's commits that have not landed, oldest first."""
    assert work.settles
    known = [tip, *await other_tips(work.git, worktree)]
    if worktree.settled and await work.git.commit_of(worktree.settled.head):
        known.append(worktree.settled.head)
    listed = await work.git.run(
        "rev-list", "--reverse", "--no-merges", work.settles.head, "--not", *known
    )
    return listed.split()


async def can_merge(worktree: Worktree, work: Work, tip: str) -> bool:
    """Whether merging the worktree's branch would bring the target this work and nothing else.

    It would not if the target was rewritten, or if `petbridge merge` has taken part of the work.
    Nor if `settled.head` is not in the target: those commits may hold the user's drafts.
    """
    assert work.settles
    left = worktree.settled and await work.git.commit_of(worktree.settled.head)
    if left and not await work.git.is_ancestor(left, tip):
        return False
    base = await work.git.ask("merge-base", work.settles.head, tip)
    return bool(base) and await work.git.tree_of(str(base)) == work.before


async def commit_to_land(
    user: Git, worktree: Worktree, work: Work, tip: str, tree: str, message: str
) -> str:
    """Returns a descendant of `tip` with `tree`.

    Its history has the agent's commits, or copies of them, or else one squashed commit.
    """
    assert work.settles
    git, head = work.git, work.settles.head
    if await can_merge(worktree, work, tip):
        if await git.is_ancestor(tip, head) and await git.tree_of(head) == tree:
            return head
        return await commit(user, tree, f"Merge {worktree.branch}", tip, head)
    last, copied = tip, await git.tree_of(tip)
    for each in (await own_commits(worktree, work, tip))[:_MAX_REPLAYED]:
        sides = await git.tree_of(f"{each}^"), copied, await git.tree_of(each)
        merged, conflicts = await trees.three_way(git, *sides)
        if conflicts:
            break
        if merged != copied:
            last, copied = await _copy(user, each, merged, last), merged
    return last if copied == tree else await commit(user, tree, message, tip)


async def commit(user: Git, tree: str, message: str, *parents: str) -> str:
    signs = await user.ask("config", "--type=bool", "commit.gpgSign") == "true"
    flags = [f"-p{parent}" for parent in parents] + ["--gpg-sign"] * signs
    said = message.encode(errors="surrogateescape")
    return (await user.run("commit-tree", *flags, tree, stdin=said + b"\n")).strip()


async def _copy(user: Git, original: str, tree: str, parent: str) -> str:
    shown = ("--no-show-signature", "--no-patch", "--format=%an%x00%ae%x00%aI%x00%B", original)
    *author, message = (await user.run("show", *shown)).split("\0")
    names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
    env = user.env | dict(zip(names, author, strict=True))
    return await commit(replace(user, env=env), tree, message.strip(), parent)


async def flush_objects(git: Git, old: str, new: str) -> None:
    """Pack what `new` adds to `old`. Git flushes a pack to the disk, but not a loose object."""
    packs = await git.own_file("objects/pack")
    wanted = f"{new}\n^{old}\n".encode()
    await git.run("pack-objects", "-q", "--revs", "--window=0", f"{packs}/pack", stdin=wanted)


async def update_index(git: Git, old: str, new: str) -> None:
    """Update the index of a checkout whose branch moves. What the user staged stays staged."""
    with trees.scratch_index(git) as (scratch, file):
        await trio.Path(file).write_bytes(await trio.Path(await git.own_file("index")).read_bytes())
        staged = await scratch.line("write-tree")
    wanted = await trees.three_way_or_theirs(git, old, staged, new)
    found = await trees.differences(git, staged, wanted)
    entries = sorted(f"{each.entry}\t{each.path}" for each in found)
    for tries_left in reversed(range(_INDEX_TRIES)):
        try:
            await git.run("update-index", "-z", "--index-info", paths=entries)
            return
        except GitError:  # An editor's `git status` holds the index for a moment.
            if not tries_left:
                raise
        await trio.sleep(0.1)


async def users_side(worktree: Worktree, work: Work) -> str:
    """Returns a tree of the checkout that a merge goes into, as its files are on the disk."""
    git = await Git.open(worktree.checkout, worktree)
    found = await snapshot(git, untracked=False)
    touched = {each.path for each in await trees.differences(git, work.before, work.after)}
    return await trees.tree_with(git, found.tree, touched - found.not_checked_out)


async def on_drafts(worktree: Worktree, work: Work, tip: str, conflicts: list[str]) -> list[str]:
    """Returns the conflicts in which the agent's side may hold edits that nobody has committed.

    Only a merge gives it such edits. They show as a conflict in a file that the user is still
    editing, or that the target has not changed, as when the user has stashed them.
    """
    assert work.settles
    if not worktree.settled:
        return []
    git = await Git.open(worktree.checkout, worktree)
    edited = await trees.differences(git, "HEAD", await users_side(worktree, work))
    base = await git.ask("merge-base", work.settles.head, tip)
    committed = {each.path for each in await trees.differences(git, base or tip, tip)}
    committed -= {each.path for each in edited}
    return [printable(path) for path in conflicts if path not in committed]


async def hand_back(ledger: Ledger, worktree: Worktree, work: Work, side: OtherSide) -> None:
    """Put `side` into the worktree for its agent to fix. Hold the project's lock to call this."""
    assert work.settles
    git = await Git.open(worktree.path, worktree)
    settled = None if side.commit else Settled(work.settles.upstream, side.other, work.settles.head)
    if settled:
        await kept.keep(
            git, settled.upstream, settled.tree, ledger.places(worktree).pack(side.other)
        )
    await switch_files(git, work.after, side.files)
    await git.reset_to(side.commit or "HEAD")
    await ledger.save(msgspec.structs.replace(worktree, settled=settled))
