"""The work in a worktree: what its agent changed, and has not merged yet."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import trio

from petbridge.core.worktrees import Settled, Worktree
from petbridge.work import kept, provided, trees
from petbridge.work.files import files_among
from petbridge.work.git import Git, GitError, printable
from petbridge.work.places import Places
from petbridge.work.snapshot import snapshot
from petbridge.work.strays import strays_in
from petbridge.work.wording import some_of

# Maps a file that git keeps while a command waits for the user to that command.
_UNFINISHED = {"MERGE_HEAD": "merge", "rebase-merge": "rebase", "rebase-apply": "rebase"}


class Work(NamedTuple):
    """Committed or not, the work is the difference between the trees `before` and `after`."""

    git: Git
    before: str
    after: str
    # What is in neither tree and exists nowhere else, such as ignored files. A merge omits these.
    strays: Collection[str] = ()
    # The unresolved conflict or unfinished git command that prevents a merge, if any.
    unfinished: str = ""
    # What the worktree's `settled` becomes when this is merged.
    settles: Settled | None = None
    # Another agent's work that this worktree started from. The merge's target may have it already.
    inherited: Settled | None = None
    # Notes for the reader of the diff, and the number of the last turn that it covers.
    notes: Sequence[str] = ()
    through: int = 0

    async def onto(self, git: Git, ours: str) -> trees.ThreeWay:
        """This work, merged into the tree `ours`.

        If `ours` has all that was inherited, only what has changed since is merged.
        """
        base = self.before
        if inherited := self.inherited:
            with_it = await trees.three_way(git, inherited.upstream, ours, inherited.tree)
            if with_it == (ours, []):
                base = await trees.three_way_or_theirs(
                    git, inherited.upstream, base, inherited.tree
                )
        return await trees.three_way(git, base, ours, self.after)

    async def paths(self) -> list[str]:
        found = await trees.differences(self.git, self.before, self.after)
        return [printable(each.path) for each in found]


async def read_work(
    worktree: Worktree, places: Places, *, find_strays: bool = True, unread: Collection[str] = ()
) -> Work:
    """Raises GitError. If the worktree's folder was deleted, only its commits are read.

    Finding the strays walks the whole folder, and a removal must do that. Only a forecast may leave
    paths `unread`.
    """
    git = await Git.open(worktree.project or worktree.workspace, worktree)
    if worktree.settled:
        await kept.restore(git, places.pack(worktree.settled.tree))
    if worktree.inherited:
        await kept.restore(git, places.inheritance)
    if not await trio.Path(worktree.path).exists():
        return await _committed_work(git, worktree)
    inside = await Git.open(worktree.path, worktree)
    head = await inside.commit_of("HEAD")
    if not head or inside.top != worktree.path or not await inside.shares_repository(git):
        raise GitError(f"{worktree.path} is no longer a worktree of {git.top}")
    upstream = await _upstream(git, worktree, head)
    before = await _before(git, worktree, upstream)
    given = await provided.unchanged(worktree.path, places.manifest)
    found = await snapshot(inside, untracked=True, unread={*given, *unread})
    after = await _with_files_that_remain(inside, before, found.tree)
    strays = await strays_in(inside, after, given, worktree.checkout) if find_strays else []
    if find_strays and await _has_left_commits(git, worktree, head):
        strays.append(f"commits on the branch {worktree.branch}")
    unfinished = await _unfinished(inside, found.unmerged)
    return Work(
        git, before, after, strays, unfinished, Settled(upstream, after, head), worktree.inherited
    )


async def _committed_work(git: Git, worktree: Worktree) -> Work:
    listed = [each.head for each in await git.checkouts() if each.path == worktree.path]
    head = await git.tip_of(worktree.branch) or (listed and await git.commit_of(listed[0]))
    if not head:
        nothing = await git.empty_tree()
        return Work(git, nothing, nothing)
    upstream, after = await _upstream(git, worktree, head), await git.tree_of(head)
    if settled := worktree.settled:
        # Files that were merged but never committed vanished with the folder. They must not count
        # as deletions.
        then = await git.tree_of(settled.head)
        after = await trees.three_way_or_theirs(git, then, settled.tree, after)
    before = await _before(git, worktree, upstream)
    return Work(git, before, after, settles=Settled(upstream, after, head))


async def _upstream(git: Git, worktree: Worktree, head: str) -> str:
    """Returns a tree of what `head` got from its starting commit and from the user's branches."""
    others = await other_tips(git, worktree)
    bases = (await git.ask("merge-base", "--all", head, *others) or "").split() if others else []
    if not bases:
        if not worktree.start:
            raise GitError("the worktree and its project have no commit in common")
        return await git.tree_of(worktree.start)
    tree = await git.tree_of(bases[0])
    for other in bases[1:]:
        shared = await git.ask("merge-base", bases[0], other)
        base = await git.tree_of(shared) if shared else await git.empty_tree()
        tree = await trees.three_way_or_theirs(git, base, tree, await git.tree_of(other))
    return tree


async def other_tips(git: Git, worktree: Worktree) -> list[str]:
    """Returns the worktree's starting commit, and the tips of the user's branches and upstreams.

    The user may be trying out the agent's own commits. So a detached HEAD does not count, and the
    checkout's branch only up to those commits.
    """
    current = {each.branch for each in await git.checkouts() if each.path == worktree.checkout}
    branches, parts = {worktree.target, *current} - {"", worktree.branch}, set[str]()
    for branch in branches - {worktree.target}:
        if parts := await _under_own_commits(git, worktree, branch):
            branches.remove(branch)
    refs = [f"refs/heads/{branch}" for branch in sorted(branches)]
    tracking = await git.run("for-each-ref", "--format=%(upstream)", *refs) if refs else ""
    names = list(filter(None, (worktree.start, *parts, *refs, *tracking.split())))
    # This prints the id of each that exists, in one run of git.
    return (
        (await git.run("rev-list", "--no-walk=unsorted", "--ignore-missing", *names, "--")).split()
        if names
        else []
    )


async def _under_own_commits(git: Git, worktree: Worktree, branch: str) -> set[str]:
    """Returns where the history of `branch` meets commits that were made in the worktree.

    Those are its newest commits that descend from none of them. Empty if it has none of them.
    """
    tips = [await git.tip_of(name) for name in (worktree.branch, worktree.target, branch) if name]
    if len(tips) < 3 or not all(tips):
        return set()
    made = ("--walk-reflogs", "--grep-reflog=^commit", f"refs/heads/{worktree.branch}", "--")
    own, under = set((await git.run("rev-list", *made)).split()), set[str]()
    oldest_first = ("--parents", "--topo-order", "--reverse", f"{tips[1]}..{tips[2]}")
    for line in (await git.run("rev-list", *oldest_first)).splitlines():
        commit, *parents = line.split()
        if not own.isdisjoint((commit, *parents)):
            own.add(commit)
            under.update(parents)
    return under - own


async def _before(git: Git, worktree: Worktree, upstream: str) -> str:
    """Returns a tree of the work merged so far, plus all that has come from upstream since."""
    if not (settled := worktree.settled):
        return upstream
    return await trees.three_way_or_theirs(git, settled.upstream, settled.tree, upstream)


async def _with_files_that_remain(git: Git, before: str, after: str) -> str:
    """Add to `after` the files that look deleted but are on disk, as after `git rm --cached`."""
    found = await trees.differences(git, before, after)
    deleted = [each.path for each in found if each.how == "deleted"]
    remaining = await trio.to_thread.run_sync(files_among, git.top, deleted)
    return await trees.tree_with(git, after, remaining) if remaining else after


async def _has_left_commits(git: Git, worktree: Worktree, head: str) -> bool:
    """Whether the worktree's own branch has commits that `head` and the user's branches lack."""
    tip = await git.tip_of(worktree.branch)
    if tip in (None, head) or not worktree.owns_branch:
        return False
    reached = [head, *await other_tips(git, worktree)]
    return bool(await git.run("rev-list", "--max-count=1", str(tip), "--not", *reached))


async def _unfinished(git: Git, unmerged: list[str]) -> str:
    if unmerged:
        return f"a conflict in {some_of([printable(path) for path in unmerged])}"
    folder = trio.Path(await git.own_file("."))
    for name, command in _UNFINISHED.items():
        if await (folder / name).exists():
            return f"a `git {command}`"
    return ""
