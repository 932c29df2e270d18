"""What a checkpoint makes of unusual files, and of those that change while it is taken."""

import os
import shutil
import time
from pathlib import Path

import pytest

from petbridge.core import checkpoints as limits
from petbridge.work import checkpoints, pruning, turn_work, undoing
from petbridge.work.checkpoints import Store
from petbridge.work.files import delete_folder
from petbridge.work.replacing import carry_out
from petbridge.work.staging import Conflict
from tests.support.delegation import git, repository
from tests.support.worktrees import files_in, write


@pytest.fixture
def top(tmp_path):
    write(top := tmp_path / "top", {"a": "a\n", "dir/b": "b\n", ".gitignore": "*.log\n"})
    repository(top)
    return top


@pytest.fixture
async def store(tmp_path, top):
    return await Store.open(tmp_path / "state", str(top), str(top))


async def take(store, files=()):
    write(Path(store.git.top), dict(files))
    return (await store.take()).checkpoint


async def undo(store, *spans, began=()):
    """`spans` are the turns, oldest first. Returns what was done to each file."""
    staged = await undoing.stage(store, [span[::-1] for span in spans[::-1]], began)
    carry_out(staged.plan)
    delete_folder(Path(staged.plan.staging))
    return {each.path: each.how for each in staged.changes}


async def changes(store, spans, end):
    work = await turn_work.work_of(store, spans, end)
    return await work.paths(), list(work.notes)


async def test_a_worktree_has_its_own_ignore_rules_and_its_checkpoints_outlast_it(top, tmp_path):
    git(top, "worktree", "add", other := tmp_path / "other")
    write(other, {".gitignore": "own\n", "own": "o", "new.log": "n"})
    taken = await take(await Store.open(tmp_path / "state", str(other), str(top)))
    shutil.rmtree(other)
    store = await Store.open(tmp_path / "state", str(other), str(top))
    listed = await store.git.names("ls-tree", "-z", "--name-only", taken.tree)
    assert listed == [".gitignore", "a", "dir", "new.log"]


async def test_a_tracked_file_is_put_back_although_its_name_is_ignored(store, top):
    write(top, {"kept.log": "kept"})
    git(top, "add", "--force", "kept.log")
    span = await take(store), await take(store, {"kept.log": None})
    assert await undo(store, span) == {"kept.log": "added"}


async def test_a_private_file_comes_back_private_however_long_it_was_left_alone(store, top):
    (top / "a").chmod(0o600)
    await take(store)
    before = await take(store, {"dir/b": "an earlier turn"})
    await undo(store, (before, await take(store, {"a": None})))
    assert (top / "a").stat().st_mode & 0o777 == 0o600

    (top / "a").chmod(0o644)
    assert await undo(store, (before, await take(store))) == {"a": "modified"}
    assert (top / "a").stat().st_mode & 0o777 == 0o600


async def test_a_file_that_has_shrunk_below_the_limit_is_kept_again(store, top):
    os.truncate(top / "a", limits.MAX_FILE_BYTES + 1)
    assert (await store.take()).lacks == ["a"]
    span = await take(store, {"a": "small"}), await take(store, {"a": "edited"})
    assert (await undo(store, span), (top / "a").read_text()) == ({"a": "modified"}, "small")


async def test_a_turn_that_changes_a_file_which_is_left_out_says_so(store, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NEW_BYTES", 100)
    span = await take(store, {"big": "x" * 200}), await take(store, {"big": "x" * 300, "a": "2"})
    notes = ["big changed too, which no checkpoint holds."]
    assert await changes(store, [span], span[1]) == (["a"], notes)


async def test_a_folder_that_became_a_link_is_put_back_without_following_it(store, top, tmp_path):
    write(tmp_path, {"outside/b": "not the project's"})
    before, files = await take(store), files_in(top)
    write(top, {"dir": None})
    await undo(store, (before, await take(store, {"dir": tmp_path / "outside"})))
    assert (files_in(top), (tmp_path / "outside/b").read_text()) == (files, "not the project's")


@pytest.mark.parametrize("is_first", [True, False], ids=["the first", "a later one"])
@pytest.mark.parametrize("when", ["before it looks", "before git reads"])
async def test_a_checkpoint_holds_nothing_written_after_its_moment(
    store, top, monkeypatch, when, is_first
):
    """With no earlier version to keep, the file is left out, so that no undo deletes it."""

    def sort_and_be_overtaken(*arguments, sort=checkpoints._sort):
        found = sort(*arguments)
        seen = found.files["a"].st_ctime_ns
        while (top / "a").stat().st_ctime_ns == seen:
            write(top, {"a": "too late"})
        return found

    if not is_first:
        await take(store)
    write(top, {"a": "edited"})
    moment = 1
    if when == "before git reads":
        monkeypatch.setattr(checkpoints, "_sort", sort_and_be_overtaken)
        moment = time.time() + 60
    taken = await store.take(moment)
    assert ("a" in taken.late, "a" in taken.lacks) == (True, is_first)
    if not is_first:
        assert await store.git.run("cat-file", "blob", f"{taken.checkpoint.tree}:a") == "a\n"
    assert await store.last() == taken.checkpoint


async def test_undoing_two_turns_refuses_to_lose_an_edit_that_was_made_between_them(store):
    first = await take(store), await take(store, {"a": "the agent's"})
    second = await take(store, {"a": "the user's"}), await take(store, {"a": "the agent's again"})
    with pytest.raises(Conflict) as conflict:
        await undo(store, first, second)
    assert conflict.value.paths == ["a"]


async def test_an_undo_deletes_an_old_file_only_if_the_turn_renamed_it(store, top):
    write(top, {"own.log": "the only copy"})
    for name in ("a", "own.log"):
        os.utime(top / name, (1000, 1000))
    before = await take(store)
    (top / "a").rename(top / "renamed")
    after = await take(store, {".gitignore": "", "new": "n"})
    done = {".gitignore": "modified", "a": "added", "new": "deleted", "renamed": "deleted"}
    assert await undo(store, (before, after), began=[2000]) == done


async def test_the_work_of_several_turns_leaves_out_what_others_changed_between_them(store):
    first = await take(store), await take(store, {"a": "1"})
    second = await take(store, {"theirs": "t"}), await take(store, {"dir/b": "2"})
    assert await changes(store, [first, second], second[1]) == (["a", "dir/b"], [])
    assert await changes(store, [first], second[1]) == (["a"], [])
    assert await turn_work.spans_changing(store, [first, second], "dir") == [False, True]


async def test_pruning_keeps_the_permissions_of_a_kept_turn_and_the_current_files(store, top):
    (top / "a").chmod(0o600)
    span = await take(store), await take(store, {"a": None})
    current = await take(store, {"new": "in no turn"})
    await pruning.prune(store.folder, span, 0)
    assert await store.git.run("cat-file", "blob", f"{current.tree}:new") == "in no turn"
    await undo(store, span)
    assert (top / "a").stat().st_mode & 0o777 == 0o600
