"""Strays: a worktree's files that are in no git tree, found by walking its folder."""

import filecmp
import os
from collections.abc import Collection, Iterable
from pathlib import PurePath

import trio

from petbridge.work.files import walk
from petbridge.work.git import Git, GitError, printable
from petbridge.work.snapshot import snapshot
from petbridge.work.trees import SUBMODULE_MODE, differences


async def strays_in(git: Git, tree: str, provided: Collection[str], checkout: str) -> list[str]:
    """Returns the strays, except `provided` files, caches, and exact copies of `checkout`'s files.

    A folder that holds nothing of `tree` is named once, with a "/" at its end.
    """
    listed = await git.run("ls-tree", "-r", "-z", tree)
    paths, submodules = await trio.to_thread.run_sync(_read_tree, git.top, listed)

    def find() -> list[str]:
        others = (p for p in walk(git.top, {".git", *submodules}) if p not in paths)
        own = [p for p in others if p not in provided and not _has_twin(git.top, checkout, p)]
        return _collapsed(own, paths) if own else []

    found = await trio.to_thread.run_sync(find)
    for path, commit in submodules.items():
        inner = {p.removeprefix(f"{path}/") for p in provided if p.startswith(f"{path}/")}
        names = await _strays_in_submodule(f"{git.top}/{path}", commit, inner, f"{checkout}/{path}")
        found += [f"{printable(path)}/{name}" for name in names]
    return found


async def _strays_in_submodule(
    folder: str, commit: str, provided: Collection[str], checkout: str
) -> list[str]:
    """A submodule's unpublished commits count as strays too.

    Its repository is inside the worktree's git folder, and is deleted with the worktree.
    """
    try:
        git = await Git.open(folder)
        if git.top != folder:
            raise GitError("it is not a repository")
        tree = (await snapshot(git, untracked=False, unread=provided)).tree
        edited = [d.path for d in await differences(git, "HEAD", tree) if d.how != "deleted"]
        elsewhere = [*await _if_cloned_at(git, commit), *await _tagged_in(checkout)]
        flags = ("--max-count=1", "--ignore-missing", "--all", "--stdin", "--not", "--remotes")
        excluded = "".join(f"^{id}\n" for id in elsewhere).encode()
        has_commits = await git.run("rev-list", *flags, stdin=excluded)
        others = await strays_in(git, tree, provided, checkout)
    except GitError:
        return [""]
    return [*map(printable, edited), *others, *([".git (commits)"] if has_commits else [])]


async def _tagged_in(checkout: str) -> list[str]:
    """Returns the ids of the tags in the user's own copy of a submodule.

    The worktree's tags prove nothing, since git does not record which of them were fetched.
    """
    try:
        return (await (await Git.open(checkout)).run("rev-parse", "--tags")).split()
    except GitError:
        return []


async def _if_cloned_at(git: Git, commit: str) -> list[str]:
    """Returns `[commit]` if it was fetched from the remote, or else [].

    `git submodule update` fetches a commit by its id if no remote branch has it.
    """
    fetched = trio.Path(await git.own_file("FETCH_HEAD"))
    return (
        [commit] if await fetched.exists() and commit.encode() in await fetched.read_bytes() else []
    )


def _read_tree(top: str, listed: str) -> tuple[set[str], dict[str, str]]:
    """Returns the tree's paths, and the commit of each submodule that is checked out."""
    paths, submodules = set(), {}
    for line in listed.split("\0")[:-1]:
        facts, _, path = line.partition("\t")
        paths.add(path)
        if facts.startswith(SUBMODULE_MODE) and os.path.lexists(f"{top}/{path}/.git"):
            submodules[path] = facts.split()[2]
    return paths, submodules


def _has_twin(top: str, checkout: str, path: str) -> bool:
    ours, theirs = f"{top}/{path}", f"{checkout}/{path}"
    try:
        if os.path.islink(ours):
            return os.readlink(ours) == os.readlink(theirs)
        # A link from the checkout to this very file would be left dangling.
        return not os.path.samefile(ours, theirs) and filecmp.cmp(ours, theirs, shallow=False)
    except OSError:
        return False


def _collapsed(strays: Iterable[str], tracked: Iterable[str]) -> list[str]:
    parents = {os.path.dirname(path) for path in tracked}
    folders = {str(each) for path in parents for each in (path, *PurePath(path).parents)}
    # An empty submodule is a tracked folder too.
    folders.update(tracked)

    def name(path: str) -> str:
        outermost_first = map(str, reversed(PurePath(path).parents[:-1]))
        return next((f"{each}/" for each in outermost_first if each not in folders), path)

    return sorted({printable(name(path)) for path in strays})
