"""Making a worktree, reading the work in it, and removing it."""

import contextlib
import secrets
import shutil
from pathlib import Path

import trio
from msgspec import Struct

from petbridge.worktrees.git import Git, GitError, printable
from petbridge.worktrees.trees import SUBMODULE_MODE, changed_files, tree_of_checkout


class Worktree(Struct, frozen=True):
    """One that petbridge makes. Tasks store this: rename no field."""

    path: str
    branch: str


class Work(Struct, frozen=True):
    """What was done, committed or not, is the difference between `before` and `after`."""

    before: str
    after: str
    # What is in neither: ignored files, and repositories inside the worktree.
    ignored: list[str] = []
    repositories: list[str] = []


async def plan(workspace: str, state_folder: Path, name: str) -> tuple[Worktree, str]:
    """A worktree to `add`, and the folder in it that stands for `workspace`."""
    git = await Git.open(workspace)
    if not await git.commit_of("HEAD"):
        raise GitError("the repository has no commit")
    # A name can be used again while its earlier worktree is still there.
    unique = f"{name}-{secrets.token_hex(2)}"
    top = Path(await trio.Path(state_folder).resolve(), "worktrees", unique)
    return Worktree(str(top), f"petbridge/{unique}"), str(top / git.prefix)


async def add(workspace: str, worktree: Worktree) -> None:
    """Make it at HEAD, unless it is there. If only its folder has gone, check its branch out."""
    if await trio.Path(worktree.path, ".git").exists():
        return
    git = await Git.open(workspace)
    if await _tip(git, worktree):
        await git.run("worktree", "add", "--force", worktree.path, worktree.branch)
    else:
        await git.run("worktree", "add", "-b", worktree.branch, worktree.path)


async def is_worktree_of(folder: str, workspace: str) -> bool:
    """Whether the two are the same folder of one repository, in any of its checkouts."""
    try:
        one, other = await Git.open(folder), await Git.open(workspace)
        return one.prefix == other.prefix and await one.shares_repository(other)
    except GitError:
        return False


async def read_work(workspace: str, worktree: Worktree, start: str | None = None) -> Work | None:
    """None if both its folder and its branch have gone. `start` is the commit it was made at."""
    git = await Git.open(workspace)
    tip = await _tip(git, worktree)
    if not await trio.Path(worktree.path).exists():
        return Work(await _base(git, tip, start), tip) if tip else None
    inside = await Git.open(worktree.path)
    head = await inside.commit_of("HEAD")
    if not head or inside.top != worktree.path or not await inside.shares_repository(git):
        raise GitError(f"{worktree.path} is no longer a worktree of {workspace}")
    if tip and not (await _reaches(git, head, tip) or await _reaches(git, "HEAD", tip)):
        raise GitError(
            f"{worktree.path} has left its branch {worktree.branch}, and lacks commits of it. "
            "Merge that branch there, or delete it"
        )
    tree = await tree_of_checkout(inside, untracked=True)
    others = ("--others", "--ignored", "--exclude-standard", "--directory")
    ignored = await inside.names("ls-files", "-z", *others)
    entries = await git.names("ls-tree", "-r", "-z", tree)
    links = [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE_MODE)]
    return Work(
        await _base(git, head, start),
        await git.commit(tree, head),
        [printable(path) for path in ignored],
        [printable(p) for p in links if await trio.Path(worktree.path, p, ".git").exists()],
    )


async def paths_of(workspace: str, work: Work) -> list[str]:
    """All that would be lost with the worktree."""
    files = await changed_files(await Git.open(workspace), work.before, work.after)
    return [*(file.path for file in files), *work.ignored, *work.repositories]


async def is_unused(worktree: Worktree, start: str) -> bool:
    """Whether it is still at `start`, with no file changed or added, even an ignored one."""
    try:
        git = await Git.open(worktree.path)
        tips = {await git.commit_of("HEAD"), await _tip(git, worktree)}
        status = ("status", "--porcelain", "--ignored", "--untracked-files=normal")
        return tips == {start} and not await git.run(*status, "--ignore-submodules=none")
    except GitError:
        return False


async def remove(workspace: str, worktree: Worktree) -> None:
    """Delete its folder and branch, whatever they hold. Calling it again is harmless."""
    try:
        if await trio.Path(worktree.path).exists():
            await trio.to_thread.run_sync(shutil.rmtree, worktree.path)
    except OSError as error:
        raise GitError(f"cannot delete {worktree.path}: {error.strerror or error}") from None
    # The repository, git's record and the branch may each be gone already. And git keeps a
    # branch that the user has checked out somewhere else.
    with contextlib.suppress(GitError):
        git = await Git.open(workspace)
        with contextlib.suppress(GitError):
            await git.run("worktree", "remove", "--force", worktree.path)
        await git.run("branch", "--delete", "--force", worktree.branch)


async def _tip(git: Git, worktree: Worktree) -> str | None:
    return await git.commit_of(f"refs/heads/{worktree.branch}")


async def _reaches(git: Git, commit: str, ancestor: str) -> bool:
    return await git.ask("merge-base", "--is-ancestor", ancestor, commit) is not None


async def _base(git: Git, head: str, start: str | None) -> str:
    """Where the work begins: at `start`, or at a later commit that the workspace has too.

    An earlier one would count the user's own commits as work, after an amend or a reset.
    """
    shared = await git.ask("merge-base", "HEAD", head)
    if shared and (start is None or await _reaches(git, shared, start)):
        return shared
    if start is None:
        raise GitError("the worktree and the workspace have no commit in common")
    return start
