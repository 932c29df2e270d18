"""An operation that is killed at any step is finished or rolled back by the next hub."""

import itertools
import os
import sys

import pytest
import trio

from petbridge.core.worktrees import Phase
from petbridge.work import planning
from tests.support.worktrees import Pair, edited, files_in, write

pytestmark = pytest.mark.slow
# What changes the disk, as Python's audit events. Of git's commands, these change anything.
CHANGES = {"os.rename", "os.link", "os.rmdir"}
GIT_CHANGES = {"remove", "-b", "--delete", "checkout-index"}


def is_killed(pair, operation, step):
    """Run it in a child that dies just before its `step`th change. The next hub then starts."""
    pair.context.db.close()
    if (pid := os.fork()) == 0:
        steps = itertools.count()

        def count(event, arguments):
            is_git = event == "subprocess.Popen" and GIT_CHANGES & {*arguments[1]}
            is_change = event in CHANGES and "petbridge-index" not in str(arguments)
            is_save = event == "open" and str(arguments[0]).endswith("-wal")
            if (is_git or is_change or is_save) and next(steps) == step:
                os._exit(9)

        try:
            pair.start_hub()
            sys.addaudithook(count)
            trio.run(operation)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, 9)
    pair.start_hub()
    return status == 9


def with_work(root):
    pair = trio.run(Pair(root).open)
    write(pair.theirs, {"a": edited(20), "b": None, "dir": None, "new/file": "n"})
    write(pair.theirs, {"dir": "now a file"})
    return pair


def test_a_merge_is_whole_or_has_not_begun_and_nothing_arrives_twice(tmp_path):
    outcomes = set()
    for step in itertools.count():
        pair = with_work(tmp_path / str(step))
        before, after = files_in(pair.mine), files_in(pair.theirs)
        if not is_killed(pair, pair.merge, step):
            break
        trio.run(pair.worktrees.recover)
        assert files_in(pair.mine) in (before, after), step
        outcomes.add(is_merged := files_in(pair.mine) == after)
        if is_merged:
            write(pair.mine, {"new/file": None})
            del after["new/file"]
        trio.run(pair.merge)
        assert (files_in(pair.mine), pair.traces()) == (after, []), step
    assert outcomes == {True, False}


def test_an_edit_that_is_made_before_the_next_hub_starts_survives(tmp_path):
    for step in itertools.count():
        pair = with_work(tmp_path / str(step))
        wanted = files_in(pair.theirs) | {"a": (edited(1, 20).encode(), False)}
        if not is_killed(pair, pair.merge, step):
            break
        text = (pair.mine / "a").read_text()
        write(pair.mine, {"a": text.replace("line 1\n", "edit 1\n")})
        trio.run(pair.merge)
        assert (files_in(pair.mine), pair.traces()) == (wanted, []), step
    assert step > 5


@pytest.mark.parametrize("works_on", [False, True])
def test_a_discard_is_finished_unless_someone_has_worked_there_since(tmp_path, works_on):
    for step in itertools.count():
        pair = with_work(tmp_path / str(step))
        before = files_in(pair.mine)
        if not is_killed(pair, lambda pair=pair: pair.discard(force=True), step):
            break
        assert pair.worktree.phase in (Phase.REMOVING, Phase.ABSENT)
        if works_on and pair.theirs.exists():
            write(pair.theirs, {"later": "l"})
            assert "later" in trio.run(pair.merge)
        else:
            assert (trio.run(pair.merge), files_in(pair.mine)) == ({}, before)
        assert pair.traces() == [], step
    assert step > 3


def test_a_start_leaves_no_branch_and_no_folder(tmp_path):
    for step in itertools.count():
        pair = Pair(tmp_path / str(step))
        pair.planned = trio.run(planning.plan, pair.home, str(pair.mine), "t")
        if not is_killed(pair, pair.enter, step) or pair.worktree.phase is Phase.READY:
            break
        trio.run(pair.worktrees.recover)
        assert pair.traces() == [], step
    assert step > 2
