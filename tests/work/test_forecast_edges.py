"""Which worktrees are said to conflict, and what one may take over from another."""

import pytest

from petbridge.core.access import Refusal
from petbridge.work.conflicts import Forecast
from tests.support.delegation import git
from tests.support.worktrees import Pair, commit, edited, files_in, write

pytestmark = pytest.mark.slow


async def another(pair):
    """Returns a new worktree's record, and its folder."""
    await pair.open()
    return pair.worktree, pair.theirs


async def conflicts(forecast, *worktrees):
    outlooks = await forecast.of(worktrees)
    return [outlooks[each.id].conflicts for each in worktrees]


async def test_a_forecast_follows_the_target_and_only_the_work_that_it_is_told_of(tmp_path):
    pair = Pair(tmp_path)
    (one, in_one), (two, in_two) = await another(pair), await another(pair)
    forecast = Forecast(pair.worktrees.ledger, lambda _: ())
    write(in_one, {"a": edited(1), "b": "one\n"})
    write(in_two, {"a": edited(20), "b": "two\n"})
    assert await conflicts(forecast, one, two) == [[(two.id, ("b",))], [(one.id, ("b",))]]

    write(in_one, {"b": "b\n"})
    forecast.forget(two)
    assert all(await conflicts(forecast, one, two))
    forecast.forget(one)
    assert await conflicts(forecast, one, two) == [[], []]

    write(pair.mine, {"b": "mine\n"})
    commit(pair.mine)
    assert await conflicts(forecast, one, two) == [[], [("main", ("b",))]]


async def test_an_heir_gets_the_commits_and_the_edits_but_not_what_was_set_up(tmp_path):
    pair = Pair(tmp_path)
    pair.configure(setup="echo $PETBRIDGE_WORKTREE_PORT > port")
    (source, folder), (heir, _) = await another(pair), await another(pair)
    write(folder, {"committed": "c"})
    git(folder, "add", "committed")
    git(folder, "commit", "-m", "own")
    write(folder, {"b": "edited\n"})
    await pair.worktrees.inherit(heir, str(folder), source)
    assert git(pair.theirs, "status", "--short").splitlines() == [" M b", "?? port"]
    assert (pair.theirs / "port").read_text() == f"{heir.port}\n"

    # Once the source has landed, the heir's change to the same line is no conflict.
    write(pair.theirs, {"b": "edited again\n"})
    write(pair.mine, {"b": "edited\n", "committed": "c"})
    assert await pair.merge() == {"b": "modified"}


@pytest.mark.parametrize("is_committed", [False, True])
async def test_an_heir_with_work_of_its_own_inherits_nothing(tmp_path, is_committed):
    pair = Pair(tmp_path)
    (source, folder), (heir, _) = await another(pair), await another(pair)
    write(folder, {"b": "the source's\n"})
    write(pair.theirs, {"b": "its own\n"})
    if is_committed:
        commit(pair.theirs)
    before = files_in(pair.theirs)
    with pytest.raises(Refusal, match="Cannot give"):
        await pair.worktrees.inherit(heir, str(folder), source)
    assert files_in(pair.theirs) == before
