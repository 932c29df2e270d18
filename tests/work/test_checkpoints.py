"""Checkpoints of a real repository: their bounds, their pruning, and going back and forth."""

import os
import random
import shutil
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from petbridge.core import checkpoints as limits
from petbridge.work import pruning, undoing
from petbridge.work.checkpoints import Store
from petbridge.work.files import delete_folder
from petbridge.work.git import GitError
from petbridge.work.replacing import Edited, carry_out
from petbridge.work.staging import Conflict
from tests.support.delegation import git, repository
from tests.support.worktrees import commit, files_in, write


@pytest.fixture
def top(machine):
    write(machine.project, {"a": "a\r\n", "dir/b": "b\n", ".gitattributes": "* text=auto\n"})
    repository(machine.project)
    return machine.project


@pytest.fixture
async def store(machine, top):
    return await Store.open(machine.state, str(top), str(top))


async def move(store, start, end):
    staged = await undoing.stage(store, [(start, end)])
    try:
        carry_out(staged.plan)
    finally:
        delete_folder(Path(staged.plan.staging))
    return staged


def change_something(top, dice, serial):
    name = dice.choice(["a", "dir", "dir/b", "c d", "é\n"])
    if name == "dir/b" and ((top / "dir").is_symlink() or (top / "dir").is_file()):
        (top / "dir").unlink()
    if os.path.lexists(top / name):
        delete_folder(top / name) if name == "dir" and (top / name).is_dir() else (
            top / name
        ).unlink()
    if content := dice.choice([None, Path(f"to-{serial}"), f"{serial}\r\n", f"\0{serial}"]):
        write(top, {name: content})
    if isinstance(content, str):
        (top / name).chmod(dice.choice([0o644, 0o755, 0o600]))


@pytest.mark.parametrize("seed", range(4))
async def test_undo_and_redo_move_only_a_turns_own_files_or_else_nothing(store, top, seed):
    dice, turns, moved = random.Random(seed), [], 0
    for serial in range(12):
        if dice.random() < 0.3:
            change_something(top, dice, f"user {serial}")
        ends = [((await store.take()).checkpoint, files_in(top))]
        for _ in range(dice.randint(1, 2)):
            change_something(top, dice, serial)
        turns.append([*ends, ((await store.take()).checkpoint, files_in(top))])
        (start, old), (end, new) = dice.sample(dice.choice(turns[-2:]), 2)
        before = expected = files_in(top)
        with suppress(Conflict, Edited):
            await move(store, start, end)
            own = {path for path in old | new if old.get(path) != new.get(path)}
            assert all(before.get(path) in (old.get(path), new.get(path)) for path in own)
            expected = {path: content for path, content in before.items() if path not in own}
            expected |= {path: new[path] for path in own if path in new}
            moved += expected != before
        assert files_in(top) == expected
    assert moved


async def test_what_is_too_large_is_left_out_named_and_never_deleted(store, top, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NEW_FILES", 20)
    untouched = (top / ".git/index").read_bytes(), git(top, "count-objects"), git(top, "show-ref")
    before = (await store.take()).checkpoint
    write(top, {f"node_modules/{n}/index.js": str(n) for n in range(30)} | {"new.py": "1"})
    write(top, {"nested/file": "x"})
    repository(top / "nested")
    os.truncate(top / "a", 2 << 30)
    taken = await store.take()
    assert (taken.lacks, taken.read_bytes) == (["a", "nested", "node_modules"], 1)
    assert (await move(store, taken.checkpoint, before)).unseen == taken.lacks
    left = {each.name for each in top.iterdir()}
    assert ({*taken.lacks} <= left, "new.py" in left, (top / "a").stat().st_size) == (
        True,
        False,
        2 << 30,
    )
    assert untouched == (
        (top / ".git/index").read_bytes(),
        git(top, "count-objects"),
        git(top, "show-ref"),
    )


async def test_files_that_lfs_tracks_count_against_the_limit(store, top, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NEW_BYTES", 1000)
    write(top, {"film.bin": "f" * 2000, "source": "s" * 2000})
    write(top, {".gitattributes": "*.bin filter=lfs\n"})
    commit(top)
    assert (await store.take()).lacks == ["film.bin"]


async def test_a_full_disk_gives_no_checkpoint_and_says_so(store, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(GitError, match="nearly full"):
        await store.take()


async def test_pruning_frees_old_turns_and_a_kept_one_outlives_the_projects_gc(store, top, machine):
    write(top, {"big": random.Random(0).randbytes(1 << 20)})
    await store.take()
    write(top, {"big": None, "dir/b": "committed, and then dropped\n"})
    commit(top)
    before = (await store.take()).checkpoint
    git(top, "reset", "--hard", "HEAD~")
    after = (await store.take()).checkpoint
    await store.adopt(before, after)
    git(top, "reflog", "expire", "--expire=now", "--all")
    git(top, "gc", "--prune=now")
    assert pruning.size_of_all(machine.state) > 1 << 20
    await pruning.prune(store.folder, [before, after], 0)
    assert pruning.size_of_all(machine.state) < 1 << 17
    await move(store, after, before)
    assert (top / "dir/b").read_text() == "committed, and then dropped\n"
