"""Nothing is removed that exists nowhere else."""

from pathlib import Path

import pytest

from petbridge.core.access import Refusal
from petbridge.work.ledger import Occupant
from tests.support.delegation import git, repository
from tests.support.worktrees import Pair, commit, write

pytestmark = pytest.mark.slow
FROM_A_FOLDER = ("-c", "protocol.file.allow=always")


async def with_submodule(root):
    write(root / "library", {"lib.c": "c"})
    repository(root / "library")
    # A release that is on no branch. Every clone has it.
    release = git(root / "library", "commit-tree", "-m", "release", "HEAD^{tree}").strip()
    git(root / "library", "tag", "v1", release)
    pair = Pair(root)
    git(pair.mine, *FROM_A_FOLDER, "submodule", "add", root / "library", "vendor")
    commit(pair.mine)
    return await pair.open()


def check_out_submodule(pair):
    git(pair.theirs, *FROM_A_FOLDER, "submodule", "update", "--init")


def edit_in_submodule(pair):
    check_out_submodule(pair)
    write(pair.theirs, {"vendor/lib.c": "edited"})


def commit_in_submodule(pair):
    edit_in_submodule(pair)
    commit(pair.theirs / "vendor")


def tag_in_submodule(pair):
    commit_in_submodule(pair)
    git(pair.theirs / "vendor", "tag", "v2")


def nest_a_repository(pair):
    write(pair.theirs, {"inner/x": "x"})
    repository(pair.theirs / "inner")


def leave_the_branch(pair):
    write(pair.theirs, {"committed": "c"})
    commit(pair.theirs)
    git(pair.theirs, "checkout", "--detach", "HEAD~")


ONLY_HERE = {
    "vendor/new.c": lambda pair: write(pair.theirs, {"vendor/new.c": "c"}),
    "vendor/lib.c": edit_in_submodule,
    "vendor/.git (commits)": commit_in_submodule,
    "vendor/.git": tag_in_submodule,
    "inner/": nest_a_repository,
    "dir/notes.log": lambda pair: write(pair.theirs, {"dir/notes.log": "n"}),
    "commits on the branch petbridge/t-": leave_the_branch,
}


@pytest.mark.parametrize("named", ONLY_HERE)
async def test_what_no_merge_brings_is_named_and_kept_until_it_is_forced_away(tmp_path, named):
    pair = await with_submodule(tmp_path)
    ONLY_HERE[named](pair)
    with pytest.raises(Refusal) as refusal:
        await pair.discard()
    assert f"not merged: {named}" in refusal.value.message
    write(pair.theirs, {"new": "n"})
    assert await pair.merge() == {"new": "added"}
    assert pair.merged.kept
    assert [name[: len(named)] for name in pair.merged.ignored] == [named]

    write(pair.mine, {"new": None})
    assert await pair.merge(force=True) == {}
    assert not (pair.mine / "new").exists()
    assert pair.traces() == []


async def test_caches_copies_and_a_clean_submodule_keep_no_worktree(tmp_path):
    pair = await with_submodule(tmp_path)
    check_out_submodule(pair)
    write(pair.theirs, {"dir/__pycache__/c.pyc": "c", "target/CACHEDIR.TAG": "", "target/x": "x"})
    for side in (pair.mine, pair.theirs):
        write(side, {"same.log": "same"})
    write(pair.theirs, {"b": "edited"})
    assert await pair.merge() == {"b": "modified"}
    assert pair.traces() == []


async def test_force_overrules_neither_a_live_agent_nor_a_lock(tmp_path):
    pair = await Pair(tmp_path).open()
    pair.occupants = [Occupant("second", is_busy=False)]
    with pytest.raises(Refusal, match="`petbridge stop second`"):
        await pair.discard(force=True)
    pair.occupants = []
    git(pair.mine, "worktree", "lock", pair.theirs)
    with pytest.raises(Refusal, match="git worktree unlock"):
        await pair.discard(force=True)
    git(pair.mine, "worktree", "unlock", pair.theirs)
    for _ in range(2):
        await pair.discard()
    assert pair.traces() == []


async def test_teardown_runs_first_and_its_failure_keeps_the_worktree(tmp_path):
    pair = await Pair(tmp_path).open()
    pair.configure(
        teardown=f'echo "$PWD $PETBRIDGE_WORKTREE_PORT" >> {tmp_path}/ran; echo no; false'
    )
    with pytest.raises(Refusal, match=r"(?s)teardown failed with status 1.*no"):
        await pair.discard()
    assert pair.theirs.exists()
    await pair.discard(force=True)
    assert (tmp_path / "ran").read_text() == f"{pair.theirs} {pair.worktree.port}\n" * 2
    assert pair.traces() == []


async def test_work_that_is_written_during_teardown_is_kept(tmp_path):
    pair = await Pair(tmp_path).open()
    pair.configure(teardown="echo late > late")
    with pytest.raises(Refusal, match="not merged: late"):
        await pair.discard()


async def test_a_worktree_whose_repository_is_gone_is_kept_until_it_is_forced_away(tmp_path):
    pair = await Pair(tmp_path).open()
    write(tmp_path, {"mine": None})
    with pytest.raises(Refusal, match="unknown changes"):
        await pair.discard()
    await pair.discard(force=True)
    assert not pair.theirs.exists()


async def test_an_ignored_link_keeps_its_worktree_unless_the_user_has_the_same(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.theirs, {"last.log": Path("a")})
    write(pair.mine, {"last.log": Path("b")})
    with pytest.raises(Refusal, match=r"last\.log"):
        await pair.discard()
    write(pair.mine, {"last.log": None})
    write(pair.mine, {"last.log": Path("a")})
    await pair.discard()
    assert pair.traces() == []
