"""Bringing a worktree's work into the user's checkout, as uncommitted changes to its files.

A merge is decided once its plan is on the disk. If the hub is killed after that, the next hub
finishes the merge.
"""

import msgspec
import trio
from msgspec.structs import replace

from ding.files import write_atomically
from ding.paths import private_folder
from petbridge.core.worktrees import Phase, Worktree
from petbridge.store.connection import StorageError
from petbridge.work import kept
from petbridge.work.files import delete_folder
from petbridge.work.git import Git
from petbridge.work.ledger import Ledger
from petbridge.work.places import Places
from petbridge.work.reading import Work
from petbridge.work.replacing import Edited, Plan, carry_out
from petbridge.work.staging import Conflict, stage
from petbridge.work.trees import Difference
from petbridge.work.wording import unrecorded

# How many times a merge is tried, if the user keeps saving one of its files meanwhile.
_TRIES = 3


async def merge(ledger: Ledger, worktree: Worktree, work: Work) -> list[Difference]:
    """Returns the checkout's files that changed. Hold the project's lock to call this."""
    places = ledger.places(worktree)
    if settles := work.settles:
        await kept.keep(work.git, settles.upstream, settles.tree, places.pack(settles.tree))
    await trio.Path(places.plan).unlink(missing_ok=True)
    worktree = await ledger.move(replace(worktree, settling=settles), Phase.MERGING)
    try:
        changes = await _apply(await Git.open(worktree.checkout, worktree), work, places)
    except Exception:
        await _conclude(ledger, worktree, is_merged=False)
        raise
    try:
        await _conclude(ledger, worktree, is_merged=True)
    except StorageError as error:
        raise unrecorded(worktree.checkout, error) from None
    return changes


async def _apply(git: Git, work: Work, places: Places) -> list[Difference]:
    """Raises Conflict, GitError or OSError, in which case no file has changed."""
    for _ in range(_TRIES):
        try:
            plan, changes = await stage(git, work, places.staging)
            await trio.to_thread.run_sync(_decide, plan, places)
            await trio.to_thread.run_sync(carry_out, plan)
        except Edited as error:
            in_the_way = error.path
            await trio.Path(places.plan).unlink(missing_ok=True)
        else:
            return changes
    raise Conflict([in_the_way])


async def finish(ledger: Ledger, worktree: Worktree) -> None:
    """Go on with a merge that was cut short, or put its files back if the user has edited one."""
    await ledger.end_programs(worktree)
    try:
        kept_plan = await trio.Path(ledger.places(worktree).plan).read_bytes()
        await trio.to_thread.run_sync(carry_out, msgspec.msgpack.decode(kept_plan, type=Plan))
    except (Edited, OSError):
        await _conclude(ledger, worktree, is_merged=False)
    else:
        await _conclude(ledger, worktree, is_merged=True)


def clear(places: Places, worktree: Worktree) -> None:
    """Delete the plan, the staging folder and the unneeded packs that merges have left.

    Blocking.
    """
    places.plan.unlink(missing_ok=True)
    delete_folder(places.staging)
    wanted = worktree.settled and places.pack(worktree.settled.tree)
    for pack in places.notes.glob("*.pack"):
        if pack != wanted:
            pack.unlink()


def _decide(plan: Plan, places: Places) -> None:
    private_folder(places.notes)
    write_atomically(places.plan, msgspec.msgpack.encode(plan), durable=True)


async def _conclude(ledger: Ledger, worktree: Worktree, *, is_merged: bool) -> None:
    settled = worktree.settling if is_merged else worktree.settled
    worktree = await ledger.move(replace(worktree, settled=settled), Phase.READY)
    await trio.to_thread.run_sync(clear, ledger.places(worktree), worktree)
