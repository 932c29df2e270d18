"""Which of a turn's git commands bring in commits, so that an undo would revert them."""

import subprocess
import time

import pytest

from petbridge.work import reflog
from petbridge.work.git import Git
from tests.support.delegation import git, repository
from tests.support.worktrees import commit, write


@pytest.fixture
def top(tmp_path):
    """A checkout whose branch `other` is a commit ahead."""
    repository(tmp_path, "a")
    git(tmp_path, "switch", "--create", "other")
    write(tmp_path, {"b": "theirs"})
    commit(tmp_path)
    git(tmp_path, "switch", "-")
    return tmp_path


def at(second, top, script):
    who = {
        f"GIT_{role}_{part}": "t" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
    }
    env = who | {"GIT_COMMITTER_DATE": f"@{second} +0000", "PATH": "/usr/local/bin:/usr/bin:/bin"}
    subprocess.run(["sh", "-ec", script], cwd=top, env=env, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("script", "takes"),
    [
        ("git merge other", True),
        ("git merge --no-ff --no-edit other", True),
        ("git merge --no-ff --no-commit other", True),
        ("git commit --allow-empty -m own; git rebase other", True),
        ("git reset --hard other", True),
        ("git merge other; git reset --soft ORIG_HEAD; git commit -m squashed", True),
        ("git merge other; GIT_COMMITTER_DATE='@9 +0000' git commit --allow-empty -m old", True),
        ("git switch other; git commit --allow-empty -m own", True),
        ("git reflog expire --expire=all --all; git merge other", True),
        ("git switch other; git switch -", False),
        ("git switch --create new; git commit --allow-empty -m own", False),
        ("git commit --allow-empty -m own; git commit --allow-empty --amend -m better", False),
        ("git cherry-pick other; git revert --no-edit HEAD", False),
        ("echo edit > a; git stash; git reset --hard", False),
    ],
)
async def test_a_turn_takes_commits_only_if_it_ends_with_some_that_it_did_not_make(
    top, script, takes
):
    began = int(time.time()) + 100
    at(began, top, script)
    assert await reflog.has_taken_commits(str(top), began - 0.5, began + 1) is takes


@pytest.mark.parametrize("seconds", [-1, 2])
async def test_a_merge_before_or_after_the_turn_does_not_count(top, seconds):
    began = int(time.time()) + 100
    at(began + seconds, top, "git merge other")
    assert not await reflog.has_taken_commits(str(top), began, began + 1)


async def test_a_switch_just_before_the_turn_does_not_count(top):
    began = int(time.time()) + 100
    at(began, top, "git switch other")
    assert not await reflog.has_taken_commits(str(top), began + 0.5, began + 9)


async def test_commits_that_petbridge_brings_count_only_in_the_middle_of_a_turn(top):
    git(top, "reflog", "expire", "--expire=all", "--all")
    await (await Git.open(str(top))).reset_to("other")
    moved = int(git(top, "log", "-1", "--walk-reflogs", "--date=unix", "--format=%gd")[6:-2])
    for began, ended, takes in ((0.5, 9, False), (-9, 0.5, False), (-9, 9, True)):
        assert await reflog.has_taken_commits(str(top), moved + began, moved + ended) is takes


async def test_a_worktree_made_in_the_second_of_its_first_turn_has_taken_nothing(top):
    began = int(time.time()) + 100
    at(began, top, "git worktree add new other")
    assert not await reflog.has_taken_commits(str(top / "new"), began, began + 1)
