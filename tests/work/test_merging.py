"""Merging a worktree's work into a workspace that the user has gone on using."""

import os
import random
import shutil
from pathlib import Path

import pytest
import trio

from petbridge.core.access import Refusal
from petbridge.store.connection import StorageError
from petbridge.work import replacing
from petbridge.work.ledger import Occupant
from tests.support.delegation import git
from tests.support.worktrees import LINES, Pair, commit, edited, files_in, write

pytestmark = pytest.mark.slow
AT_REST = [Occupant("t", is_busy=False)]


async def test_every_kind_of_change_arrives_and_the_worktree_goes(tmp_path):
    pair = await Pair(
        tmp_path, {"to-folder": "x", "to-file/x": "x", "run": "", "bin": b"\0a"}
    ).open()
    write(pair.theirs, {"committed": "c", "b": None})
    commit(pair.theirs)
    git(pair.theirs, "mv", "a", "renamed")
    odd = ["-rf", "sp ace", "new\nline", 'q"uote', "né", "*", ":(top)x", os.fsdecode(b"\xff")]
    write(
        pair.theirs, dict.fromkeys(odd, "odd") | {"dir": None, "to-folder": None, "to-file": None}
    )
    write(pair.theirs, {"to-folder/x": "y", "to-file": "y", "link": Path("dir"), "bin": b"\0\xff"})
    (pair.theirs / "run").chmod(0o755)
    wanted = files_in(pair.theirs)
    write(pair.theirs, {"build.log": "ignored"})

    diff = await pair.diff()
    assert "rename to renamed" in diff.patch
    assert "Binary files a/bin and b/bin differ" in diff.patch
    assert {"committed", "né", "\\xff"} < {file.path for file in diff.files}
    assert diff.ignored == ["build.log"]
    assert await pair.merge(force=True) == {file.path: file.change for file in diff.files}
    assert files_in(pair.mine) == wanted
    assert not (pair.mine / "dir").exists()
    assert (pair.merged.branch, pair.traces()) == ("main", [])
    assert await pair.merge() == {}


async def test_the_users_staged_unstaged_and_untracked_edits_stay_as_they_are(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.mine, {"a": edited(1), "staged": "s"})
    git(pair.mine, "add", ".")
    write(pair.mine, {"a": edited(1, 10), "b": None, "untracked": "u", "same": "both"})
    write(pair.theirs, {"a": edited(20), "same": "both"})
    files, _, index, refs = pair.state()
    assert await pair.merge() == {"a": "modified"}
    assert pair.state()[2:] == (index, refs.partition("\n")[0] + "\n")
    assert files_in(pair.mine) == files | {"a": (edited(1, 10, 20).encode(), False)}


async def test_work_follows_a_file_that_a_later_commit_renamed_and_edited(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.mine, {"a": None, "moved": edited(1)})
    commit(pair.mine)
    write(pair.theirs, {"a": edited(20)})
    assert await pair.merge() == {"moved": "modified"}
    assert (pair.mine / "moved").read_text() == edited(1, 20)


async def test_only_the_work_arrives_after_an_amend_or_after_the_worker_caught_up(tmp_path):
    pair = await Pair(tmp_path).open()
    git(pair.mine, "rm", "b")
    git(pair.mine, "commit", "--amend", "-m", "no b")
    write(pair.theirs, {"new": "n"})
    assert await pair.merge() == {"new": "added"}

    pair = await Pair(tmp_path / "second").open()
    write(pair.mine, {"b": "second"})
    commit(pair.mine)
    git(pair.theirs, "merge", git(pair.mine, "rev-parse", "HEAD").strip())
    write(pair.mine, {"b": "third"})
    write(pair.theirs, {"new": "n"})
    assert await pair.merge() == {"new": "added"}


CONFLICTS = {
    "the same line": ({"a": edited(5)}, {"a": LINES.replace("line 5", "other")}, "a"),
    "deleted and edited": ({"b": "mine"}, {"b": None}, "b"),
    "an untracked file": ({"new": "mine"}, {"new": "theirs"}, "new"),
    "binary": ({"b": b"\0mine"}, {"b": b"\0theirs"}, "b"),
    "an untracked folder": ({"new/x": "mine"}, {"new": "theirs"}, "new"),
    "an untracked file for a folder": ({"new": "mine"}, {"new/x": "theirs"}, "new/x"),
    "a link for a folder": ({"new": Path("dir")}, {"new/x": "theirs"}, "new/x"),
    "an ignored file": ({"x.log": "mine"}, {".gitignore": "", "x.log": "theirs"}, "x.log"),
    "an ignored file in a folder": ({"dir/x.log": "mine"}, {"dir/c": None, "dir": None}, "dir"),
}


@pytest.mark.parametrize("case", CONFLICTS)
async def test_a_conflict_changes_nothing_and_names_the_file(tmp_path, case):
    pair, (mine, theirs, named) = await Pair(tmp_path).open(), CONFLICTS[case]
    write(pair.mine, mine)
    write(pair.theirs, theirs)
    write(pair.theirs, {"harmless": "h"} | ({"dir": "a file"} if "dir" in theirs else {}))
    before = pair.state()
    with pytest.raises(Refusal, match=f"conflicts with {pair.mine} in {named}. Nothing"):
        await pair.merge()
    assert pair.state() == before


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
async def test_an_edit_that_git_is_told_to_overlook_is_kept(tmp_path, flag):
    pair = await Pair(tmp_path).open()
    git(pair.mine, "update-index", flag, "a")
    write(pair.mine, {"a": edited(1)})
    write(pair.theirs, {"a": edited(20)})
    await pair.merge()
    assert (pair.mine / "a").read_text() == edited(1, 20)


async def test_line_endings_follow_the_repositorys_attributes(tmp_path):
    pair = await Pair(tmp_path, {".gitattributes": "a eol=crlf\n"}).open()
    write(pair.mine, {"a": edited(1).replace("\n", "\r\n")})
    write(pair.theirs, {"a": edited(20)})
    await pair.merge()
    assert (pair.mine / "a").read_bytes() == edited(1, 20).replace("\n", "\r\n").encode()


async def test_a_branch_whose_folder_was_deleted_still_merges(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.theirs, {"new": "n"})
    commit(pair.theirs)
    shutil.rmtree(pair.theirs)
    assert await pair.merge() == {"new": "added"}


async def test_programs_that_the_repository_names_after_the_worktree_was_made_never_run(tmp_path):
    pair, trap = await Pair(tmp_path).open(), f"touch {tmp_path}/ran"
    write(pair.mine, {".git/info/attributes": "a merge=x diff=x\nb filter=x\n", "a": edited(1)})
    for key in ("merge.x.driver", "diff.x.textconv", "diff.x.command", "filter.x.smudge"):
        git(pair.mine, "config", key, trap)
    write(pair.theirs, {"a": edited(20)})
    await pair.diff()
    with pytest.raises(Refusal, match="conflicts"):
        await pair.merge()
    write(pair.theirs, {"b": "new"})
    with pytest.raises(Refusal, match="b needs the repository's filter x"):
        await pair.merge()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("seed", range(4))
async def test_edits_to_different_files_all_survive_in_any_state(tmp_path, seed):
    chance, names = random.Random(seed), [f"d{n % 3}/f{n}" for n in range(18)]
    pair = await Pair(tmp_path, {n: n for n in [*names[:12], "d0/k", "d1/k", "d2/k"]}).open()
    wanted = files_in(pair.mine)
    for name in names:
        side = chance.choice([pair.mine, pair.theirs])
        content = None if name in wanted and chance.random() < 0.4 else str(chance.random())
        write(side, {name: content})
        wanted[name] = content and (content.encode(), False)
        chance.choice([commit, lambda side: git(side, "add", "."), str, str])(side)
    await pair.merge()
    assert files_in(pair.mine) == {name: file for name, file in wanted.items() if file}


async def test_an_agent_at_rest_goes_on_and_only_its_later_work_arrives(tmp_path):
    pair = await Pair(tmp_path).open()
    pair.occupants = AT_REST
    write(pair.theirs, {"new": "one\n", "rejected": "r"})
    assert await pair.merge() == {"new": "added", "rejected": "added"}
    assert (pair.merged.kept, await pair.changes()) == (str(pair.theirs), {})
    write(pair.mine, {"rejected": None})
    commit(pair.mine)
    write(pair.theirs, {"new": "one\ntwo\n"})
    assert await pair.merge(force=True) == {"new": "modified"}
    assert (pair.mine / "new").read_text() == "one\ntwo\n"
    assert not (pair.mine / "rejected").exists()
    assert pair.theirs.exists()


async def test_what_was_merged_is_still_known_after_git_has_collected_its_garbage(tmp_path):
    pair = await Pair(tmp_path).open()
    pair.occupants = AT_REST
    write(pair.theirs, {"a": edited(1)})
    await pair.merge()
    write(pair.mine, {"a": LINES})
    git(pair.mine, "gc", "--prune=now")
    write(pair.theirs, {"a": edited(1, 20)})
    await pair.merge()
    assert (pair.mine / "a").read_text() == edited(20)


@pytest.mark.parametrize("branch", [None, "old"])
@pytest.mark.parametrize("is_committed", [True, False])
async def test_a_resumed_agent_finds_its_merged_work_and_adds_to_it(tmp_path, is_committed, branch):
    pair = Pair(tmp_path)
    git(pair.mine, "branch", "old")
    await pair.open(branch=branch)
    pair.configure(setup="true")
    write(pair.theirs, {"new": "one\n", "b": None, "a": edited(1)})
    await pair.merge()
    if is_committed:
        commit(pair.mine)
    await pair.enter()
    assert (files_in(pair.theirs), await pair.changes()) == (files_in(pair.mine), {})
    write(pair.theirs, {"new": "one\ntwo\n"})
    assert await pair.merge() == {"new": "modified"}
    assert (pair.mine / "new").read_text() == "one\ntwo\n"


async def test_a_resumed_agent_finds_merged_work_that_you_committed_to_its_branch(tmp_path):
    pair = Pair(tmp_path)
    git(pair.mine, "branch", "old")
    await pair.open(branch="old")
    write(pair.theirs, {"new": "one\n"})
    await pair.merge()
    git(pair.mine, "switch", "old")
    commit(pair.mine)
    git(pair.mine, "switch", "main")
    await pair.enter()
    assert ((pair.theirs / "new").read_text(), await pair.changes()) == ("one\n", {})


async def test_the_step_that_a_conflict_names_leads_to_a_merge(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.mine, {"b": "mine\n"})
    write(pair.theirs, {"b": "theirs\n", "new": "n"})
    with pytest.raises(Refusal, match=f"--fix.*git merge main.*{pair.theirs}"):
        await pair.merge()
    commit(pair.mine)
    commit(pair.theirs)
    with pytest.raises(Exception, match="merge"):
        git(pair.theirs, "merge", "main")
    with pytest.raises(Refusal, match="in the middle of a conflict in b"):
        await pair.merge()
    write(pair.theirs, {"b": "both\n"})
    commit(pair.theirs)
    assert await pair.merge() == {"b": "modified", "new": "added"}
    assert (pair.mine / "b").read_text() == "both\n"


async def test_a_merge_is_refused_during_a_turn_or_if_the_work_is_not_what_was_shown(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.theirs, {"new": "n"})
    shown, before = (await pair.diff()).after, files_in(pair.mine)
    write(pair.theirs, {"unseen": "u"})
    with pytest.raises(Refusal, match="has changed since that diff"):
        await pair.merge(shown=shown)
    pair.occupants = [Occupant("t", is_busy=True)]
    with pytest.raises(Refusal, match="in the middle of a turn"):
        await pair.merge()
    assert files_in(pair.mine) == before


@pytest.mark.parametrize("saved_at", range(3))
@pytest.mark.parametrize("edited_file", ["a", "z"])
async def test_an_edit_that_is_saved_while_files_are_replaced_survives(
    tmp_path, monkeypatch, saved_at, edited_file
):
    pair = await Pair(tmp_path, {"z": LINES}).open()
    write(pair.theirs, {"a": edited(20), "m": "m", "z": edited(20)})
    take, steps = replacing._take, iter(range(99))

    def save_then_take(*step):
        if next(steps) == saved_at:
            file = pair.mine / edited_file
            file.write_text(file.read_text().replace("line 1\n", "edit 1\n"))
        take(*step)

    monkeypatch.setattr(replacing, "_take", save_then_take)
    await pair.merge()
    texts = {name: (pair.mine / name).read_text() for name in "amz"}
    assert texts == {"a": edited(20), "m": "m", "z": edited(20), edited_file: edited(1, 20)}


async def test_a_resume_waits_for_a_merge_and_its_work_is_kept(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.theirs, {"first": "1"})
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pair.merge)
        await trio.testing.wait_all_tasks_blocked()
        await pair.enter()
        write(pair.theirs, {"second": "2"})
    assert await pair.changes() == {"second": "added"}


async def test_work_outside_a_sparse_cone_arrives_and_the_rest_is_no_deletion(tmp_path):
    pair = Pair(tmp_path, {"app/m": "m", "lib/l": "l", "lib/other": "o"})
    git(pair.mine, "sparse-checkout", "set", "--sparse-index", "app")
    await pair.open()
    write(pair.theirs, {"lib/l": "edited", "lib/new": "new"})
    assert await pair.merge() == {"lib/l": "modified", "lib/new": "added"}
    assert files_in(pair.mine / "lib") == {"l": (b"edited", False), "new": (b"new", False)}


async def test_a_private_file_stays_private(tmp_path):
    pair = await Pair(tmp_path).open()
    (pair.mine / "b").chmod(0o600)
    write(pair.theirs, {"b": "new"})
    await pair.merge()
    assert (pair.mine / "b").stat().st_mode & 0o777 == 0o600


async def test_a_file_that_the_agent_only_untracked_is_not_deleted(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.theirs, {".gitignore": "b\n"})
    git(pair.theirs, "rm", "--cached", "b")
    assert await pair.merge() == {".gitignore": "modified"}


@pytest.mark.parametrize(("saves", "said"), [(0, None), (1, "The work is merged"), (2, "")])
async def test_with_a_full_disk_a_merge_refuses_first_or_says_what_it_did(tmp_path, saves, said):
    pair = await Pair(tmp_path).open()
    write(pair.theirs, {"new": "n"})
    table, room = pair.worktrees.table, iter(range(saves))
    save = table.save

    def save_while_there_is_room(worktree):
        if next(room, None) is None:
            raise StorageError("database or disk is full")
        return save(worktree)

    table.save = save_while_there_is_room
    if said == "":
        assert await pair.merge() == {"new": "added"}
        assert "disk is full" in pair.merged.kept_because
    else:
        with pytest.raises(Refusal if said else StorageError, match=said):
            await pair.merge()
    assert (pair.mine / "new").exists() == (said is not None)
    table.save = save
    await pair.merge()
    assert ((pair.mine / "new").read_text(), pair.traces()) == ("n", [])


async def test_a_branch_still_merges_once_git_has_pruned_its_deleted_folder(tmp_path):
    pair = await Pair(tmp_path).open()
    write(pair.theirs, {"new": "n"})
    commit(pair.theirs)
    write(pair.theirs.parent, {pair.theirs.name: None})
    git(pair.mine, "worktree", "prune")
    assert await pair.merge() == {"new": "added"}


async def test_a_file_takes_the_place_of_folders_within_folders(tmp_path):
    pair = await Pair(tmp_path, {"deep/er/still/x": "x"}).open()
    write(pair.theirs, {"deep": None})
    write(pair.theirs, {"deep": "a file"})
    assert await pair.merge() == {"deep": "added", "deep/er/still/x": "deleted"}
    assert (pair.mine / "deep").read_text() == "a file"
