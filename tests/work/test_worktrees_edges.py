"""Rarer ways in which a merge, a removal or a restart could lose work or bring the wrong files."""

import os
import shutil

import pytest
import trio
from msgspec.structs import replace

from petbridge.core.access import Refusal
from petbridge.core.worktrees import Phase
from petbridge.work import leftovers, merging, patches, staging
from petbridge.work.ledger import Occupant
from petbridge.work.making import Requester
from tests.support.delegation import git, repository
from tests.support.worktrees import Pair, commit, edited, files_in, write

pytestmark = pytest.mark.slow
AT_REST = [Occupant("t", is_busy=False)]


@pytest.fixture
async def pair(tmp_path):
    return await Pair(tmp_path).open()


async def test_a_worktree_that_is_no_longer_used_stays_while_it_has_work(pair):
    write(pair.theirs, {"new": "n"})
    assert (await pair.worktrees.remove_if_unused(pair.worktree), pair.theirs.exists()) == (
        False,
        True,
    )
    write(pair.theirs, {"new": None})
    assert (await pair.worktrees.remove_if_unused(pair.worktree), pair.traces()) == (True, [])


async def test_the_next_hub_keeps_an_idle_worktree_and_the_record_of_a_removed_one(pair):
    removed = pair.worktree
    await pair.discard()
    await pair.open()
    pair.start_hub()
    await pair.worktrees.recover()
    assert (pair.theirs.exists(), pair.worktrees.table.get(removed.id).phase) == (
        True,
        Phase.ABSENT,
    )


async def test_work_that_was_done_as_a_killed_hub_launched_its_agent_is_kept(pair):
    await pair.worktrees.ledger.save(replace(pair.worktree, phase=Phase.STARTING))
    write(pair.theirs, {"new": "n"})
    await pair.worktrees.recover()
    assert await pair.changes() == {"new": "added"}


async def test_a_worktree_cannot_be_discarded_while_an_agent_is_launched_in_it(pair):
    async with pair.worktrees.entering(pair.worktree, Requester(True, os.environ, pair.progress)):
        with pytest.raises(Refusal, match="starting"):
            await pair.discard(force=True)
    await pair.discard()


async def test_a_deleted_folder_is_made_again_and_a_failure_at_that_keeps_its_commits(pair):
    write(pair.theirs, {"new": "n"})
    commit(pair.theirs)
    shutil.rmtree(pair.theirs)
    pair.configure(setup="false")
    with pytest.raises(Refusal, match="setup failed"):
        await pair.enter()
    assert await pair.changes() == {"new": "added"}
    pair.configure(setup="")
    await pair.enter()
    assert (pair.theirs / "new").exists()


async def test_force_does_not_delete_what_was_written_while_the_merge_ran(pair, monkeypatch):
    def carry_out_as_the_agent_writes(plan, carry_out=merging.carry_out):
        write(pair.theirs, {"late": "l"})
        carry_out(plan)

    write(pair.theirs, {"new": "n"})
    monkeypatch.setattr(merging, "carry_out", carry_out_as_the_agent_writes)
    await pair.merge(force=True)
    assert await pair.changes() == {"late": "added"}


async def test_work_that_a_conflict_kept_out_is_still_work(pair):
    write(pair.mine, {"b": "mine\n"})
    write(pair.theirs, {"b": "theirs\n"})
    with pytest.raises(Refusal, match="conflicts"):
        await pair.merge()
    assert await pair.changes() == {"b": "modified"}


async def test_a_merge_whose_caller_hangs_up_is_finished(pair, monkeypatch):
    async def stage_and_hang_up(*arguments):
        caller.cancel()
        return await staging.stage(*arguments)

    write(pair.theirs, {"new": "n"})
    monkeypatch.setattr(merging, "stage", stage_and_hang_up)
    with trio.CancelScope() as caller:
        await pair.merge()
    assert ((pair.mine / "new").exists(), pair.traces()) == (True, [])


async def test_an_edit_that_is_saved_as_the_merge_is_worked_out_survives(pair, monkeypatch):
    def save_then_stamp(*arguments, stamps=staging._stamps):
        write(pair.mine, {"a": edited(1)})
        return stamps(*arguments)

    write(pair.theirs, {"a": edited(20)})
    monkeypatch.setattr(staging, "_stamps", save_then_stamp)
    await pair.merge()
    assert (pair.mine / "a").read_text() == edited(1, 20)


async def test_a_private_file_that_is_made_executable_is_so_for_its_owner_alone(pair):
    for name in "ab":
        (pair.mine / name).chmod(0o600)
    write(pair.theirs, {"a": "plain", "b": "a program"})
    (pair.theirs / "b").chmod(0o755)
    await pair.merge()
    assert [(pair.mine / name).stat().st_mode & 0o777 for name in "ab"] == [0o600, 0o700]


async def test_a_deletion_outside_the_users_sparse_checkout_is_refused(tmp_path):
    pair = await Pair(tmp_path, {"app/m": "m"}).open()
    git(pair.mine, "sparse-checkout", "set", "app")
    write(pair.theirs, {"dir/c": None, "b": None})
    with pytest.raises(Refusal, match="it deletes dir/c, outside"):
        await pair.merge()


async def test_a_folder_that_became_another_repository_is_not_read_as_work(pair):
    write(pair.theirs, {".git": None})
    repository(pair.theirs)
    with pytest.raises(Refusal, match="no longer a worktree"):
        await pair.merge()


async def test_what_the_agent_pulled_from_the_remote_is_not_its_work(pair):
    git(pair.mine, "remote", "add", "origin", pair.mine)
    write(pair.theirs, {"pulled": "p"})
    commit(pair.theirs)
    git(pair.theirs, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(pair.mine, "branch", "--set-upstream-to=origin/main")
    write(pair.theirs, {"new": "n"})
    assert await pair.changes() == {"new": "added"}


async def test_an_ignored_file_that_only_looks_like_the_users_keeps_its_worktree(pair):
    for side, text in ((pair.mine, "mine"), (pair.theirs, "ours")):
        write(side, {"notes.log": text})
        os.utime(side / "notes.log", (1000, 1000))
    with pytest.raises(Refusal, match=r"notes\.log"):
        await pair.discard()


async def test_a_diff_that_is_cut_short_says_so(pair, monkeypatch):
    write(pair.theirs, {"new": "n"})
    size = len((await pair.diff()).patch)
    for limit, is_cut in ((size, False), (size - 1, True)):
        monkeypatch.setattr(patches, "MAX_TEXT_BYTES", limit)
        assert (await pair.diff()).truncated is is_cut


async def test_uninstalling_goes_by_what_was_merged_and_looks_again_before_it_deletes(pair):
    pair.occupants = AT_REST
    write(pair.theirs, {"merged": "m"})
    await pair.merge()
    found = await leftovers.find(pair.home)
    assert [each.unmerged for each in found] == [[]]
    write(pair.theirs, {"since": "s"})
    await leftovers.remove(pair.home, found)
    assert "since" in files_in(pair.theirs)
