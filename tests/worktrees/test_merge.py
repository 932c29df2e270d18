"""Merging a worktree's work into a workspace that the user has gone on using."""

import os
import random
import shutil
from pathlib import Path

import pytest

from petbridge.worktrees import merge as merging
from petbridge.worktrees import trees, worktree
from petbridge.worktrees.git import Git, GitError
from petbridge.worktrees.merge import Conflict, merge
from tests.support.delegation import git, repository

pytestmark = pytest.mark.slow
LINES = "".join(f"line {number}\n" for number in range(30))


def edited(*numbers):
    return "".join(f"{'edit' if n in numbers else 'line'} {n}\n" for n in range(30))


def write(folder, files):
    """None deletes, and a Path is a link's target."""
    for name, content in files.items():
        file = folder / name
        if content is None:
            shutil.rmtree(file) if file.is_dir() else file.unlink()
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            file.symlink_to(content)
        else:
            file.write_bytes(content.encode() if isinstance(content, str) else content)


def files_in(folder):
    return {
        str(file.relative_to(folder)): (
            file.readlink() if file.is_symlink() else (file.read_bytes(), os.access(file, os.X_OK))
        )
        for file in folder.rglob("*")
        if ".git" not in file.parts and (file.is_symlink() or file.is_file())
    }


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "-m", "more")


class Pair:
    """The user's checkout, `mine`, and a worktree of it, `theirs`."""

    async def open(self, root, files=()):
        self.mine = root / "mine"
        write(self.mine, {"a": LINES, "b": "b\n", "dir/c": "c\n", ".gitignore": "*.log\n"})
        write(self.mine, dict(files))
        repository(self.mine)
        self.start = git(self.mine, "rev-parse", "HEAD").strip()
        self.worktree, folder = await worktree.plan(str(self.mine), root / "state", "t")
        await worktree.add(str(self.mine), self.worktree)
        self.theirs = Path(folder)
        return self

    async def work(self):
        return await worktree.read_work(str(self.mine), self.worktree, self.start)

    async def merge(self):
        return {f.path: f.change for f in await merge(str(self.mine), await self.work())}

    def state(self):
        index = (self.mine / ".git/index").read_bytes()
        return files_in(self.mine), files_in(self.theirs), index, git(self.mine, "show-ref")


@pytest.fixture(autouse=True)
def no_git_identity(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    (tmp_path / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n[commit]\ngpgSign = true\n")


async def test_every_kind_of_change_arrives_and_the_worktree_goes(tmp_path):
    pair = await Pair().open(
        tmp_path, {"to-folder": "x", "to-file/x": "x", "run": "", "bin": b"\0a"}
    )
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

    work = await pair.work()
    diff = await trees.diff(await Git.open(str(pair.mine)), work.before, work.after)
    assert "rename to renamed" in diff.patch
    assert "Binary files a/bin and b/bin differ" in diff.patch
    assert {"committed", "né", "\\xff"} < {file.path for file in diff.files}
    assert work.ignored == ["build.log"]
    assert await pair.merge() == {file.path: file.change for file in diff.files}
    assert files_in(pair.mine) == wanted
    assert not (pair.mine / "dir").exists()

    for _ in range(2):
        await worktree.remove(str(pair.mine), pair.worktree)
    assert "petbridge" not in git(pair.mine, "worktree", "list") + git(pair.mine, "branch")
    assert await pair.work() is None


async def test_the_users_staged_unstaged_and_untracked_edits_stay_as_they_are(tmp_path):
    pair = await Pair().open(tmp_path)
    write(pair.mine, {"a": edited(1), "staged": "s"})
    git(pair.mine, "add", ".")
    write(pair.mine, {"a": edited(1, 10), "b": None, "untracked": "u", "same": "both"})
    write(pair.theirs, {"a": edited(20), "same": "both"})
    files, _, index, refs = pair.state()
    assert await pair.merge() == {"a": "modified"}
    assert pair.state()[2:] == (index, refs)
    assert files_in(pair.mine) == files | {"a": (edited(1, 10, 20).encode(), False)}


async def test_work_follows_a_file_that_a_later_commit_renamed_and_edited(tmp_path):
    pair = await Pair().open(tmp_path)
    write(pair.mine, {"a": None, "moved": edited(1)})
    commit(pair.mine)
    write(pair.theirs, {"a": edited(20)})
    assert await pair.merge() == {"moved": "modified"}
    assert (pair.mine / "moved").read_text() == edited(1, 20)


async def test_only_the_work_arrives_after_an_amend_or_after_the_worker_caught_up(tmp_path):
    pair = await Pair().open(tmp_path)
    git(pair.mine, "rm", "b")
    git(pair.mine, "commit", "--amend", "-m", "no b")
    write(pair.theirs, {"new": "n"})
    assert await pair.merge() == {"new": "added"}

    pair = await Pair().open(tmp_path / "second")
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
    pair, (mine, theirs, named) = await Pair().open(tmp_path), CONFLICTS[case]
    write(pair.mine, mine)
    write(pair.theirs, theirs)
    write(pair.theirs, {"harmless": "h"} | ({"dir": "a file"} if "dir" in theirs else {}))
    before = pair.state()
    with pytest.raises(Conflict) as conflict:
        await pair.merge()
    assert conflict.value.paths == [named]
    assert pair.state() == before


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
async def test_an_edit_that_git_is_told_to_overlook_is_kept(tmp_path, flag):
    pair = await Pair().open(tmp_path)
    git(pair.mine, "update-index", flag, "a")
    write(pair.mine, {"a": edited(1)})
    write(pair.theirs, {"a": edited(20)})
    await pair.merge()
    assert (pair.mine / "a").read_text() == edited(1, 20)


async def test_line_endings_follow_the_repositorys_attributes(tmp_path):
    pair = await Pair().open(tmp_path, {".gitattributes": "a eol=crlf\n"})
    write(pair.mine, {"a": edited(1).replace("\n", "\r\n")})
    write(pair.theirs, {"a": edited(20)})
    await pair.merge()
    assert (pair.mine / "a").read_bytes() == edited(1, 20).replace("\n", "\r\n").encode()


@pytest.mark.parametrize("files_written", range(3))
async def test_merging_again_finishes_a_merge_that_was_cut_short(tmp_path, files_written):
    pair = await Pair().open(tmp_path)
    write(pair.mine, {"a": edited(1)})
    write(pair.theirs, {"a": None, "renamed": edited(20), "b": "new", "z": "z"})
    put, budget = merging._put, iter(range(files_written))

    def put_or_die(*paths):
        if next(budget, None) is None:
            raise SystemError
        put(*paths)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "_put", put_or_die)
        # A crash tidies nothing.
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        with pytest.raises(SystemError):
            await pair.merge()
    assert (await pair.merge()).keys() == {"a", "renamed", "b", "z"}
    wanted = files_in(pair.theirs) | {"renamed": (edited(1, 20).encode(), False)}
    assert files_in(pair.mine) == wanted
    assert not list(pair.mine.glob(".git/petbridge*"))


async def test_a_branch_whose_folder_was_deleted_still_merges(tmp_path):
    pair = await Pair().open(tmp_path)
    write(pair.theirs, {"new": "n"})
    commit(pair.theirs)
    shutil.rmtree(pair.theirs)
    assert await pair.merge() == {"new": "added"}


async def test_work_that_a_merge_would_lose_is_refused(tmp_path):
    pair = await Pair().open(tmp_path)
    write(pair.theirs, {"inner/x": "x"})
    repository(pair.theirs / "inner")
    with pytest.raises(GitError, match="inner is a submodule or a repository"):
        await pair.merge()
    write(pair.theirs, {"inner": None, "new": "n"})
    commit(pair.theirs)
    git(pair.theirs, "checkout", "--detach", "HEAD~")
    with pytest.raises(GitError, match="has left its branch"):
        await pair.merge()


async def test_a_repositorys_own_programs_never_run(tmp_path):
    pair, trap = await Pair().open(tmp_path), f"touch {tmp_path}/ran"
    write(pair.mine, {".git/info/attributes": "a merge=x diff=x\nb filter=x\n", "a": edited(1)})
    for key in ("merge.x.driver", "diff.x.textconv", "diff.x.command", "filter.x.smudge"):
        git(pair.mine, "config", key, trap)
    write(pair.theirs, {"a": edited(20)})
    work = await pair.work()
    await trees.diff(await Git.open(str(pair.mine)), work.before, work.after)
    with pytest.raises(Conflict):
        await pair.merge()
    write(pair.theirs, {"b": "new"})
    with pytest.raises(GitError, match="b needs the repository's filter x"):
        await pair.merge()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("seed", range(4))
async def test_edits_to_different_files_all_survive_in_any_state(tmp_path, seed):
    chance, names = random.Random(seed), [f"d{n % 3}/f{n}" for n in range(18)]
    pair = await Pair().open(tmp_path, {n: n for n in [*names[:12], "d0/k", "d1/k", "d2/k"]})
    wanted = files_in(pair.mine)
    for name in names:
        side = chance.choice([pair.mine, pair.theirs])
        content = None if name in wanted and chance.random() < 0.4 else str(chance.random())
        write(side, {name: content})
        wanted[name] = content and (content.encode(), False)
        chance.choice([commit, lambda side: git(side, "add", "."), str, str])(side)
    await pair.merge()
    assert files_in(pair.mine) == {name: file for name, file in wanted.items() if file}
