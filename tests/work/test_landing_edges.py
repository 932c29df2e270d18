"""A landing's rarer ways, with no hub: what is refused, handed back, or taken back."""

from types import SimpleNamespace

import pytest
import trio

from ding.errors import UserError
from petbridge.core.landings import MAX_FIXES, Step
from petbridge.work import landing
from petbridge.work.git import GitError
from petbridge.work.lander import Unfit
from petbridge.work.ledger import Occupant
from petbridge.work.moving import TargetMoved
from tests.support.delegation import git
from tests.support.worktrees import LINES, Pair, commit, edited, files_in, write
from tests.work.landers import commit_in, head, lander

pytestmark = pytest.mark.slow
COMMIT = "git -c user.name=t -c user.email=t@example.com commit -q"


class Killed(BaseException):
    pass


@pytest.fixture
async def pair(tmp_path):
    (tmp_path / ".gitconfig").write_text("[user]\nname = Tester\nemail = t@example.com\n")
    return await Pair(tmp_path).open()


def status(folder):
    return git(folder, "status", "--short").splitlines()


def add_hook(pair, name, script):
    write(pair.mine, {f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (pair.mine / ".git/hooks" / name).chmod(0o755)


async def killed_before_the_branch_moves(pair, monkeypatch):
    """Returns the record that the next hub finds. The user's files have the work already."""

    async def die(*_):
        raise Killed

    first = lander(pair)
    with monkeypatch.context() as patch:
        patch.setattr(landing, "update_index", die)
        with pytest.raises(Killed):
            await first.attempt()
    assert (first.record.step, (pair.mine / "new").exists()) == (Step.MOVING, True)
    return first.record


async def test_a_branch_that_is_ahead_lands_as_it_is_and_one_that_is_behind_is_merged(pair):
    first = commit_in(pair.theirs, {"new": "1"})
    await lander(pair).attempt()
    assert (head(pair.mine), pair.worktree.settled) == (first, None)

    git(pair.mine, "commit", "--allow-empty", "-m", "changes no file")
    parents = [head(pair.mine), commit_in(pair.theirs, {"new": "2"})]
    await lander(pair).attempt()
    assert git(pair.mine, "rev-parse", "HEAD^@").split() == parents


async def test_only_the_work_that_was_shown_lands(pair):
    write(pair.theirs, {"new": "read"})
    shown, before = (await pair.diff()).after[:9], head(pair.mine)
    write(pair.theirs, {"new": "never read"})
    with pytest.raises(UserError, match="changed since"):
        await lander(pair, shown=shown).attempt()
    assert head(pair.mine) == before
    write(pair.theirs, {"new": "read"})
    await lander(pair, shown=shown).attempt()
    assert git(pair.mine, "log", "-1", "--format=%s") == "t: change new\n"


@pytest.mark.parametrize("wishes", [{}, {"fix": True, "fixes": MAX_FIXES}], ids=["none", "used"])
async def test_with_no_fix_to_come_a_conflict_leaves_both_sides_as_they_are(pair, wishes):
    commit_in(pair.mine, {"b": "mine\n"})
    write(pair.theirs, {"b": "theirs\n"})
    before = pair.state()
    with pytest.raises(Unfit, match="conflicts with main in b"):
        await lander(pair, **wishes).attempt()
    assert pair.state() == before


async def test_a_conflict_that_goes_back_has_the_agents_side_committed_first(pair):
    tip = commit_in(pair.mine, {"b": "mine\n"})
    write(pair.theirs, {"b": "theirs\n"})
    with pytest.raises(Unfit):
        await lander(pair, fix=True).attempt()
    assert git(pair.theirs, "show", "HEAD^1:b") == "theirs\n"
    assert git(pair.theirs, "rev-parse", "HEAD^2").strip() == tip
    assert (pair.theirs / "b").read_text().split("\n")[1:4] == ["mine", "=======", "theirs"]


@pytest.mark.parametrize("fix", [False, True])
async def test_a_failed_check_gives_the_agent_what_was_checked_only_for_a_fix(pair, fix):
    pair.configure(check="touch litter; seq 100; false")
    tip = commit_in(pair.mine, {"other": "o"})
    write(pair.theirs, {"new": "n"})
    with pytest.raises(Unfit, match="failed with status 1") as unfit:
        await lander(pair, fix=fix).attempt()
    assert "changes of main too. Its output ends:\n\n    41\n" in unfit.value.request
    assert (pair.theirs / "other").exists() is fix
    assert (tip in git(pair.theirs, "rev-list", "HEAD")) is fix
    assert (head(pair.mine), await pair.changes()) == (tip, {"new": "added"})
    assert list(pair.home.glob("worktrees/*")) == [pair.theirs]


async def test_what_the_agent_wrote_during_a_failed_check_is_not_overwritten(pair):
    pair.configure(check=f"echo later > {pair.theirs}/new; false")
    commit_in(pair.mine, {"other": "o"})
    write(pair.theirs, {"new": "n"})
    with pytest.raises(UserError, match="changed since"):
        await lander(pair, fix=True).attempt()
    assert status(pair.theirs) == [" M new"]


async def test_a_commit_hook_that_refuses_leaves_the_work_unstaged_and_unlanded(pair):
    add_hook(pair, "pre-commit", "echo untidy; false")
    write(pair.theirs, {"new": "n"})
    with pytest.raises(Unfit) as unfit:
        await lander(pair).attempt()
    assert unfit.value.request.startswith("`git commit` failed with status 1. Its output ends")
    assert (status(pair.theirs), (pair.mine / "new").exists()) == (["?? new"], False)


async def test_a_branch_that_cannot_move_has_its_checkout_put_back(pair):
    commit_in(pair.theirs, {"new": "n", "b": None})
    write(pair.mine, {".git/refs/heads/main.lock": ""})
    before = files_in(pair.mine), head(pair.mine), []
    with pytest.raises(GitError, match=r"main\.lock"):
        await lander(pair).attempt()
    assert (files_in(pair.mine), head(pair.mine), status(pair.mine)) == before


async def test_a_landing_that_was_killed_as_it_moved_is_finished_once(pair, monkeypatch):
    own = commit_in(pair.theirs, {"new": "n"})
    record = await killed_before_the_branch_moves(pair, monkeypatch)
    await lander(pair, record).finish()
    assert (head(pair.mine), status(pair.mine)) == (own, [])

    later = commit_in(pair.mine, {"new": None})
    assert "Landed" in await lander(pair, record).finish()
    assert (head(pair.mine), status(pair.mine)) == (later, [])


async def test_a_killed_landing_is_taken_back_if_the_branch_has_moved_since(pair, monkeypatch):
    commit_in(pair.theirs, {"new": "n", "a": edited(1)})
    record = await killed_before_the_branch_moves(pair, monkeypatch)
    git(pair.mine, "commit", "-m", "keeps a part of it", "a")
    with pytest.raises(TargetMoved):
        await lander(pair, record).finish()
    assert (status(pair.mine), (pair.mine / "a").read_text()) == ([], edited(1))


async def test_a_landing_that_moved_no_file_takes_back_none_of_the_users(pair):
    """The user has made the same edit, and has not committed it."""
    pair.configure(check=f"cd {pair.mine} && {COMMIT} --allow-empty -m meanwhile")
    commit_in(pair.theirs, {"a": edited(1)})
    write(pair.mine, {"a": edited(1)})
    with pytest.raises(TargetMoved):
        await lander(pair).attempt()
    assert (pair.mine / "a").read_text() == edited(1)


async def test_landing_on_another_branch_changes_only_the_checkout_that_has_it(pair, tmp_path):
    git(pair.mine, "worktree", "add", "-b", "release", release := tmp_path / "release")
    commit_in(pair.theirs, {"a": edited(1)})
    write(release, {"a": "a draft"})
    with pytest.raises(UserError, match="Commit them"):
        await lander(pair, into="release", fix=True).attempt()
    write(release, {"a": LINES})
    await lander(pair, into="release").attempt()
    assert [(each / "a").read_text() for each in (pair.mine, release)] == [LINES, edited(1)]


async def test_work_that_was_merged_in_part_lands_whole_and_is_not_offered_again(pair):
    """The agent's commit cannot be copied, since it changes a file that only a merge brought."""
    pair.occupants = [Occupant("t", is_busy=False)]
    write(pair.theirs, {"merged": "1\n"})
    await pair.merge()
    commit(pair.mine)
    commit_in(pair.theirs, {"merged": "2\n", "new": "n"})
    await lander(pair, message="the rest").attempt()
    assert git(pair.mine, "log", "--format=%s").splitlines() == ["the rest", "more", "first"]
    assert (files_in(pair.mine), status(pair.mine)) == (files_in(pair.theirs), [])
    write(pair.mine, {"new": None})
    commit(pair.mine)
    assert await pair.changes() == {}


async def test_a_landing_waits_for_an_index_that_is_locked_for_a_moment(pair, monkeypatch):
    lock = pair.mine / ".git/index.lock"

    async def unlock(_):
        lock.unlink()

    own = commit_in(pair.theirs, {"new": "n"})
    lock.touch()
    monkeypatch.setattr(landing, "trio", SimpleNamespace(Path=trio.Path, sleep=unlock))
    await lander(pair).attempt()
    assert (head(pair.mine), status(pair.mine)) == (own, [])
