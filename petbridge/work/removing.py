"""Removing a worktree, unless that would lose something."""

import os
from collections.abc import Collection
from contextlib import suppress

import trio
from msgspec.structs import replace

from petbridge.core.worktrees import Phase, Worktree
from petbridge.store.connection import StorageError
from petbridge.work import commands
from petbridge.work.commands import CommandFailed
from petbridge.work.files import delete_folder
from petbridge.work.git import Git, GitError, printable
from petbridge.work.ledger import Ledger
from petbridge.work.places import Places
from petbridge.work.progress import Progress
from petbridge.work.projects import project_at
from petbridge.work.reading import read_work
from petbridge.work.trees import differences
from petbridge.work.wording import some_of


class RemovalRefused(Exception):
    """The worktree was not removed. The message says why."""


class HoldsWork(RemovalRefused):
    def __init__(self, paths: Collection[str]) -> None:
        super().__init__(f"it has work that is not merged: {some_of(paths)}")
        self.paths = paths


class Occupied(RemovalRefused):
    def __init__(self, names: Collection[str]) -> None:
        super().__init__(f"{some_of(names)} still runs in it")
        self.names = names


async def remove(
    ledger: Ledger, worktree: Worktree, *, force: bool, is_merged: bool = False, leaving: str = ""
) -> None:
    """Raises RemovalRefused. Hold the project's lock to call this.

    `force` deletes work, but never overrules a live agent or `git worktree lock`. Nor does it
    delete what was written while a merge ran. `leaving` names a task that is ending, which does not
    count as an occupant.
    """
    await _require_free(ledger, worktree, leaving)
    changed, strays = await holdings(worktree, ledger.places(worktree))
    held = [*changed, *strays]
    if (held and not force) or (changed and is_merged):
        raise HoldsWork(held)
    worktree = await ledger.move(replace(worktree, doomed=tuple(held)), Phase.REMOVING)
    await _go_on(ledger, worktree, force=force, leaving=leaving)


async def finish(ledger: Ledger, worktree: Worktree) -> None:
    """Go on with a removal that was cut short, unless someone has worked there since."""
    await ledger.end_programs(worktree)
    if await trio.Path(worktree.path).exists():
        changed, strays = await holdings(worktree, ledger.places(worktree))
        if {*changed, *strays}.difference(worktree.doomed):
            await ledger.move(worktree, Phase.READY)
            return
    with suppress(RemovalRefused):
        await _go_on(ledger, worktree, force=bool(worktree.doomed), leaving="")


async def delete(worktree: Worktree, places: Places, *, keep_branch: bool = False) -> None:
    """Delete the worktree's folder and branch, whatever they hold. Safe to repeat."""
    if await trio.Path(worktree.path).exists():
        await trio.to_thread.run_sync(delete_folder, places.trash)
        await trio.Path(worktree.path).rename(places.trash)
    # Errors are expected: the repository may be gone, or the branch checked out somewhere else.
    with suppress(GitError):
        git = await Git.open(worktree.project or worktree.workspace, worktree)
        await forget_folder(git, worktree)
        if worktree.owns_branch and not keep_branch:
            await git.run("branch", "--delete", "--force", worktree.branch)
    await trio.to_thread.run_sync(delete_folder, places.trash)
    await trio.Path(places.manifest).unlink(missing_ok=True)


async def forget_folder(git: Git, worktree: Worktree) -> None:
    """Drop git's own record of a folder that has gone."""
    is_listed = any(each.path == worktree.path for each in await git.checkouts())
    if is_listed and not await trio.Path(worktree.path).exists():
        await git.run("worktree", "remove", "--force", worktree.path)


async def unlock(git: Git, worktree: Worktree) -> None:
    """Remove the lock that git leaves if it is killed while it makes a worktree."""
    if await _is_locked(git, worktree):
        await git.run("worktree", "unlock", worktree.path)


async def _go_on(ledger: Ledger, worktree: Worktree, *, force: bool, leaving: str) -> None:
    try:
        if await trio.Path(worktree.path).exists():
            await _tear_down(ledger, worktree, force=force)
            await _require_free(ledger, worktree, leaving)
    except Exception:
        await ledger.move(worktree, Phase.READY)
        raise
    await delete(worktree, ledger.places(worktree))
    # The worktree is gone, so a full disk must not report a failure. Its next use saves the phase.
    with suppress(StorageError):
        await ledger.move(worktree, Phase.ABSENT)


async def _tear_down(ledger: Ledger, worktree: Worktree, *, force: bool) -> None:
    project = await project_at(ledger.home, worktree.project)
    if not project.teardown:
        return
    given = {**os.environ, "PATH": worktree.search_path or os.environ.get("PATH", os.defpath)}
    command, env = ["/bin/sh", "-c", project.teardown], commands.environment(worktree, given)
    try:
        await commands.run("teardown", command, worktree.path, env, project.timeout, Progress())
    except CommandFailed as error:
        if not force:
            raise RemovalRefused(f"{error}\nAdd --force to remove it anyway.") from None
    # Teardown can take minutes, so look for new work. New ignored files count as teardown's own.
    if not force and (new := await _new_files(ledger, worktree)):
        raise HoldsWork(new)


async def _new_files(ledger: Ledger, worktree: Worktree) -> list[str]:
    work = await read_work(worktree, ledger.places(worktree))
    found = await differences(work.git, work.before, work.after)
    return [printable(each.path) for each in found if each.how != "deleted"]


async def holdings(worktree: Worktree, places: Places) -> tuple[list[str], list[str]]:
    """Returns what removal would lose: the paths that a merge would bring, and the strays."""
    if worktree.is_scratch:
        return [], []
    try:
        work = await read_work(worktree, places)
        return await work.paths(), list(work.strays)
    except GitError as error:
        is_there = await trio.Path(worktree.path).exists()
        has_project = await trio.Path(worktree.project or worktree.workspace).exists()
        return [
            f"unknown changes (git cannot read it: {error})"
        ] if is_there or has_project else [], []


async def _require_free(ledger: Ledger, worktree: Worktree, leaving: str) -> None:
    if names := [each.name for each in await ledger.occupants(worktree) if each.name != leaving]:
        raise Occupied(names)
    with suppress(GitError):
        if await _is_locked(await Git.open(worktree.project or worktree.workspace), worktree):
            raise RemovalRefused(f"it is locked. `git worktree unlock {worktree.path}` frees it")


async def _is_locked(git: Git, worktree: Worktree) -> bool:
    return any(each.is_locked and each.path == worktree.path for each in await git.checkouts())
