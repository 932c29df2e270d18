"""Landings after other operations: none may leak a draft, or bring back what was removed."""

import copy

import pytest

from ding.errors import UserError
from petbridge.work.lander import Unfit
from petbridge.work.ledger import Occupant
from tests.support.delegation import git
from tests.support.worktrees import Pair, commit, write
from tests.work.landers import commit_in, lander

pytestmark = pytest.mark.slow


@pytest.fixture
async def pair(tmp_path):
    (tmp_path / ".gitconfig").write_text("[user]\nname = Tester\nemail = t@example.com\n")
    return await Pair(tmp_path).open()


async def test_a_conflict_with_a_deletion_has_markers_and_so_cannot_land_unresolved(pair):
    (pair.mine / "b").unlink()
    commit(pair.mine)
    write(pair.theirs, {"b": "theirs"})
    with pytest.raises(Unfit):
        await lander(pair, fix=True).attempt()
    assert (pair.theirs / "b").read_text().split("\n")[1:3] == ["=======", "theirs"]
    with pytest.raises(Unfit, match="conflict markers in b"):
        await lander(pair).attempt()


async def test_a_conflict_in_a_text_file_that_git_calls_binary_cannot_land_unresolved(pair):
    write(pair.mine, {".git/info/attributes": "b binary\n"})
    commit_in(pair.mine, {"b": "mine\n"})
    write(pair.theirs, {"b": "theirs\n"})
    with pytest.raises(Unfit):
        await lander(pair, fix=True).attempt()
    with pytest.raises(Unfit, match="conflict markers in b"):
        await lander(pair).attempt()


async def test_a_fix_never_overwrites_the_agents_side_of_a_file_that_is_not_text(pair):
    write(pair.mine, {"b": "\0mine"})
    write(pair.theirs, {"b": "\0theirs"})
    with pytest.raises(UserError, match="b, which is not a text file"):
        await lander(pair, fix=True, is_merge=True).attempt()
    assert (pair.theirs / "b").read_text() == "\0theirs"


async def handed_a_draft(pair):
    """Returns the landing's record, once the agent has combined the draft with its own work."""
    write(pair.mine, {"b": "a draft\n"})
    write(pair.theirs, {"b": "theirs\n"})
    first = lander(pair, fix=True, shown=(await pair.diff()).after)
    with pytest.raises(Unfit, match="own folder"):
        await first.attempt()
    write(pair.theirs, {"b": "a draft\ntheirs\n"})
    return first.record


@pytest.mark.parametrize("then", ["status", "checkout ."])
async def test_a_new_landing_after_an_unfinished_fix_does_not_commit_the_users_draft(pair, then):
    await handed_a_draft(pair)
    git(pair.mine, *then.split())
    with pytest.raises(UserError, match="edits that you have not committed"):
        await lander(pair, fix=True).attempt()
    assert git(pair.mine, "log", "--all", "-Sa draft") == ""


async def test_a_draft_stays_out_of_the_history_when_a_later_landing_needs_a_fix(pair):
    pair.occupants = [Occupant("t", is_busy=False)]
    await lander(pair, await handed_a_draft(pair)).attempt()
    pair.configure(check="test -e mended")
    write(pair.theirs, {"new": "n"})
    with pytest.raises(Unfit, match="the check"):
        await lander(pair, fix=True).attempt()
    write(pair.theirs, {"mended": ""})
    await lander(pair, fix=True).attempt()
    assert git(pair.mine, "log", "main", "--full-history", "-Sa draft") == ""
    assert git(pair.mine, "ls-tree", "--name-only", "main", "new", "mended") == "mended\nnew\n"


def on_main(pair):
    return set(git(pair.mine, "ls-tree", "--name-only", "main").split())


async def heir_of(pair):
    heir = await copy.copy(pair).open()
    await pair.worktrees.inherit(heir.worktree, str(pair.theirs), pair.worktree)
    return heir


async def test_a_fork_does_not_land_the_users_draft(pair):
    pair.occupants = [Occupant("t", is_busy=False)]
    await lander(pair, await handed_a_draft(pair)).attempt()
    heir = await heir_of(pair)
    write(heir.theirs, {"new": "n"})
    await lander(heir).attempt()
    assert git(pair.mine, "log", "main", "--full-history", "-Sa draft") == ""


async def test_an_heir_can_delete_what_it_inherited_after_its_source_has_landed(pair):
    write(pair.theirs, {"dropped": "x", "kept": "y"})
    heir = await heir_of(pair)
    await lander(pair).attempt()
    write(heir.theirs, {"dropped": None, "new": "n"})
    await lander(heir).attempt()
    assert on_main(pair) & {"dropped", "kept", "new"} == {"kept", "new"}


async def test_a_commit_that_was_rewritten_during_a_fix_stays_out(pair):
    pair.occupants = [Occupant("t", is_busy=False)]
    commit_in(pair.mine, {"secret": "s", "kept": "k"})
    record = await handed_a_draft(pair)
    git(pair.mine, "rm", "secret")
    git(pair.mine, "commit", "--amend", "-m", "kept")
    await lander(pair, record).attempt()
    assert git(pair.mine, "log", "main", "--full-history", "--", "secret") == ""


async def test_commits_that_the_user_is_trying_out_still_land(pair):
    commit_in(pair.theirs, {"one": "1"})
    git(pair.mine, "checkout", "-b", "try", pair.worktree.branch)
    write(pair.theirs, {"two": "2"})
    await lander(pair).attempt()
    assert {"one", "two"} <= on_main(pair)


async def test_the_users_own_commits_on_such_a_branch_are_not_the_agents_work(pair):
    commit_in(pair.theirs, {"one": "1"})
    git(pair.mine, "checkout", "-b", "feature")
    commit_in(pair.mine, {"private": "p"})
    git(pair.mine, "merge", "--no-edit", pair.worktree.branch)
    git(pair.theirs, "merge", "feature")
    assert await pair.changes() == {"one": "added"}


async def test_after_a_merge_only_the_agents_later_commits_are_copied(pair):
    pair.occupants = [Occupant("t", is_busy=False)]
    commit_in(pair.theirs, {"rejected": "r"})
    await pair.merge()
    (pair.mine / "rejected").unlink()
    for name in ("one", "two"):
        commit_in(pair.theirs, {name: name})
    await lander(pair).attempt()
    assert git(pair.mine, "log", "-3", "--format=", "--name-only").split()[:2] == ["two", "one"]
    assert git(pair.mine, "log", "main", "--full-history", "--", "rejected") == ""
