"""Choosing a new worktree's folder, branch and first commit. It changes nothing."""

import secrets
from pathlib import Path

import trio

from ding.text import shorten
from petbridge.core.worktrees import Worktree
from petbridge.work.git import Git, GitError
from petbridge.work.places import WORKTREES


async def plan(
    home: Path, workspace: str, owner: str, *, base: str | None = None, branch: str | None = None
) -> Worktree:
    """Raises GitError. A `branch` that exists is checked out as it is."""
    git = await Git.open(workspace)
    existing = await _existing_tip(git, branch) if branch is not None else None
    if existing and base is not None:
        raise GitError(f"the branch {branch} exists, so it cannot start at --base. Drop one flag")
    start = existing or await git.commit_of("HEAD" if base is None else base)
    if not start:
        raise GitError(
            "the repository has no commit"
            if base is None
            else f"--base {shorten(base, 100)!r} names no branch, tag or commit"
        )
    # A name can be used again while its earlier worktree is still there.
    id = f"{owner}-{secrets.token_hex(2)}"
    path = Path(await trio.Path(home).resolve(), WORKTREES, id)
    # Git cannot have both a branch called petbridge and a folder of branches called that.
    own = f"petbridge{'-' if await git.tip_of('petbridge') else '/'}{id}"
    return Worktree(
        id=id,
        owner=owner,
        project=await git.project(),
        checkout=git.top,
        workspace=workspace,
        path=str(path),
        cwd=str(path / git.prefix),
        branch=branch or own,
        owns_branch=not existing,
        target=await _target(git, base),
        start=start,
    )


async def is_worktree_of(folder: str, workspace: str) -> bool:
    """Whether the two paths are the same folder of one repository, in any of its checkouts."""
    try:
        one, other = await Git.open(folder), await Git.open(workspace)
        return one.prefix == other.prefix and await one.shares_repository(other)
    except GitError:
        return False


async def _existing_tip(git: Git, branch: str) -> str | None:
    is_valid = await git.ask("check-ref-format", f"refs/heads/{branch}") is not None
    if not is_valid or branch.startswith("-") or branch in ("HEAD", "@"):
        raise GitError(f"--branch {shorten(branch, 100)!r} is no valid name for a branch")
    for checkout in await git.checkouts():
        if checkout.branch == branch:
            raise GitError(
                f"the branch {branch} is checked out in {checkout.path}. Choose another name, or "
                f"start from it with --base {branch}"
            )
    return await git.tip_of(branch)


async def _target(git: Git, base: str | None) -> str:
    return base if base and await git.tip_of(base) else await git.branch()
