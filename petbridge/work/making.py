"""Making a worktree that is ready to run: its checkout, its included files and its `setup`."""

import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from ding.paths import private_folder
from petbridge.core.worktrees import PORTS_EACH, Phase, Settled, Worktree, free_ports
from petbridge.settings.projects import Project
from petbridge.work import commands, include, kept, provided, removing, trees
from petbridge.work.files import files_among
from petbridge.work.git import Git, GitError
from petbridge.work.ledger import Ledger
from petbridge.work.progress import Progress

HOOKS_OFF = (
    "An agent asked for this worktree, so it was checked out without the repository's hooks and "
    "filters."
)


class Requester(NamedTuple):
    """Who asks for a worktree."""

    is_person: bool
    env: Mapping[str, str]
    progress: Progress


async def begin(ledger: Ledger, worktree: Worktree, maker: Requester) -> Worktree:
    """Record the worktree that is about to be made. Hold the project's lock to call this."""
    git = await Git.open(worktree.project)
    if worktree.phase is Phase.ABSENT and worktree.changed_at:
        worktree = await _started_afresh(git, worktree)
    worktree = replace(
        worktree,
        trusted=git.programs if maker.is_person else (),
        search_path=maker.env.get("PATH", "") if maker.is_person else "",
        port=_free_port(ledger, worktree),
    )
    return await ledger.move(worktree, Phase.MAKING)


async def check_out(worktree: Worktree, maker: Requester, project: Project) -> None:
    """Run `git worktree add`, with the repository's hooks and filters only if a person asked.

    Hold the project's lock to call this.
    """
    git = await Git.open(worktree.project, worktree)
    await removing.forget_folder(git, worktree)
    private_folder(Path(worktree.path).parent)
    where = ["--", worktree.path, worktree.branch]
    if not await git.tip_of(worktree.branch):
        where = ["-b", worktree.branch, "--", worktree.path, worktree.start]
    env = commands.environment(worktree, maker.env)
    if not maker.is_person:
        env = git.environment() | worktree.variables()
    maker.progress.say(f"Checking out {worktree.branch}")
    command = ["git", "worktree", "add", "--quiet", *where]
    await commands.run("`git worktree add`", command, git.top, env, project.timeout, maker.progress)


async def furnish(
    ledger: Ledger, worktree: Worktree, maker: Requester, project: Project
) -> Worktree:
    """Restore merged work, copy included files and run `setup`.

    This can take minutes, and needs no lock.
    """
    git, progress = await Git.open(worktree.path, worktree), maker.progress
    private_folder(ledger.places(worktree).notes)
    restored: set[str] = set()
    if worktree.settled:
        worktree, restored = await _with_merged_work(ledger, git, worktree, worktree.settled)
    # Git does not create the caller's folder if it holds no committed file.
    await trio.Path(worktree.cwd).mkdir(parents=True, exist_ok=True)
    main = await Git.open(worktree.project)
    if paths := await include.included(main):
        progress.say(f"Copying what {include.NAME} lists: {len(paths)} in all")
        await trio.to_thread.run_sync(include.copy, main.top, paths, worktree.path)
    if project.setup:
        progress.say(f"Running setup: {project.setup}")
        command, env = ["/bin/sh", "-c", project.setup], commands.environment(worktree, maker.env)
        await commands.run("setup", command, worktree.path, env, project.timeout, progress)
    if progress.cancelled.is_set():
        raise commands.CommandFailed("it was cancelled")
    given = set(paths)
    if project.setup or await main.has_hook("post-checkout"):
        given = await provided.added_to(git)
    # Files restored from an earlier merge are the agent's work, so a snapshot must read them.
    given -= restored
    await provided.record(git.top, given, ledger.places(worktree).manifest)
    return await ledger.move(worktree, Phase.STARTING)


async def roll_back(ledger: Ledger, worktree: Worktree) -> Worktree:
    """Delete a half-made worktree, which no agent has been in.

    If only a missing folder was being made again, the branch may have work, and then it is kept.
    """
    await ledger.end_programs(worktree)
    has_work = False
    with suppress(GitError):
        git = await Git.open(worktree.project)
        tip = await git.tip_of(worktree.branch)
        has_work = tip not in (None, worktree.start)
        await removing.unlock(git, worktree)
    await removing.delete(worktree, ledger.places(worktree), keep_branch=has_work)
    return await ledger.move(worktree, Phase.READY if has_work else Phase.ABSENT)


async def _started_afresh(git: Git, worktree: Worktree) -> Worktree:
    """Choose a new start for a removed worktree.

    That is its branch if it still exists, or else the user's checkout, where its work went.
    """
    if not await trio.Path(worktree.checkout).is_dir():
        worktree = replace(worktree, checkout=worktree.project, workspace=worktree.project)
    if tip := await git.tip_of(worktree.branch):
        return replace(worktree, start=tip, owns_branch=False, inherited=None)
    checkout = await Git.open(worktree.checkout)
    target = await checkout.branch() if worktree.settled else worktree.target
    if not (start := await git.tip_of(target) or await checkout.commit_of("HEAD")):
        raise GitError("the repository has no commit")
    return replace(worktree, start=start, target=target, owns_branch=True, inherited=None)


async def _with_merged_work(
    ledger: Ledger, git: Git, worktree: Worktree, old: Settled
) -> tuple[Worktree, set[str]]:
    """Restore the files that the agent merged, as the user's checkout has them, committed or not.

    Returns the worktree, and the paths that were written or deleted.
    """
    places, head = ledger.places(worktree), await git.line("rev-parse", "HEAD")
    await kept.restore(git, places.pack(old.tree))
    upstream = tree = await git.tree_of(head)
    if head == worktree.start:
        paths = await _paths_to_restore(git, worktree, old)
        tree = await trees.tree_with(await Git.open(worktree.checkout, worktree), tree, paths)
        settled = Settled(upstream, tree, head)
    else:  # Only its folder was deleted, and its branch has gone on.
        tree = await trees.three_way_or_theirs(git, await git.tree_of(old.head), old.tree, tree)
        settled = old
    changes = await trees.differences(git, upstream, tree)
    deleted = [each.path for each in changes if each.how == "deleted"]
    for path in await trio.to_thread.run_sync(files_among, git.top, deleted):
        await trio.Path(git.top, path).unlink()
    written = [each.path for each in changes if each.how != "deleted"]
    await trees.write_files(git, tree, written, git.top)
    await kept.keep(git, settled.upstream, settled.tree, places.pack(settled.tree))
    return await ledger.save(replace(worktree, settled=settled)), {*written, *deleted}


async def _paths_to_restore(git: Git, worktree: Worktree, old: Settled) -> set[str]:
    async def changed(before: str, after: str) -> set[str]:
        return {each.path for each in await trees.differences(git, before, after)}

    if worktree.owns_branch:
        return await changed(old.upstream, old.tree)
    # A branch that outlived the worktree still has its commits, and later ones must not be undone.
    if not await git.commit_of(old.head):
        return set()
    return await changed(old.head, old.tree) - await changed(old.head, worktree.start)


def _free_port(ledger: Ledger, worktree: Worktree) -> int:
    taken = {other.port for other in ledger.table.present() if other.id != worktree.id}
    for port in free_ports(taken, worktree.port):
        with suppress(OSError), ExitStack() as stack:
            for each in range(port, port + PORTS_EACH):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", each))
            return port
    raise GitError("no ports are left for it. Merge or discard some worktrees")
