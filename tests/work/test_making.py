"""A new worktree is ready to run."""

import os
from pathlib import Path

import pytest
import trio

from petbridge.core.access import Refusal
from tests.support.delegation import alive, git
from tests.support.worktrees import Pair, commit, files_in, write

pytestmark = pytest.mark.slow
ROT13 = "tr a-zA-Z n-za-mN-ZA-M"


def encrypted(root):
    """As git-crypt sets a repository up, and with a hook."""
    pair = Pair(root)
    for key in ("clean", "smudge"):
        git(pair.mine, "config", f"filter.crypt.{key}", ROT13)
    write(pair.mine, {".gitattributes": "secret filter=crypt\n", "secret": "plain\n"})
    write(pair.mine, {".git/hooks/post-checkout": "#!/bin/sh\necho hooked > by-hook\n"})
    (pair.mine / ".git/hooks/post-checkout").chmod(0o755)
    commit(pair.mine)
    return pair


async def test_a_persons_worktree_has_hooks_and_filters_and_merges_through_them(tmp_path):
    pair = await encrypted(tmp_path).open()
    assert (pair.theirs / "secret").read_text() == "plain\n"
    assert (pair.theirs / "by-hook").exists()
    assert await pair.changes() == {}
    write(pair.theirs, {"secret": "plain\nmore\n"})
    assert await pair.merge() == {"secret": "modified"}
    assert (pair.mine / "secret").read_text() == "plain\nmore\n"
    assert pair.traces() == []


async def test_an_agents_worktree_has_neither(tmp_path):
    pair = await encrypted(tmp_path).open(is_person=False)
    assert (pair.theirs / "secret").read_text() == "cynva\n"
    assert not (pair.theirs / "by-hook").exists()
    assert await pair.changes() == {}


async def test_a_filter_that_was_changed_since_never_runs(tmp_path):
    pair = await encrypted(tmp_path).open()
    git(pair.mine, "config", "filter.crypt.clean", f"touch {tmp_path}/ran")
    write(pair.theirs, {"secret": "new\n"})
    with pytest.raises(Refusal, match="needs the repository's filter crypt"):
        await pair.merge()
    assert not (tmp_path / "ran").exists()


async def test_a_checkout_that_fails_says_why_and_leaves_nothing(tmp_path):
    pair = encrypted(tmp_path)
    git(pair.mine, "config", "filter.crypt.smudge", "echo no key here >&2; false")
    git(pair.mine, "config", "filter.crypt.required", "true")
    with pytest.raises(Refusal, match="no key here"):
        await pair.open()
    assert pair.traces() == []


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_only_files_that_are_listed_and_ignored_are_copied(tmp_path, start, end):
    listed = start + end.join([".env", "", "modules/", "untracked", ""])
    pair = Pair(tmp_path, {".gitignore": ".env\nmodules\n*.log\n", ".worktreeinclude": listed})
    tracked = files_in(pair.mine)
    write(pair.mine, {".env": "KEY=1", "modules/x/y.js": "y", "modules/.bin/y": Path("../x/y.js")})
    (pair.mine / ".env").chmod(0o600)
    wanted = files_in(pair.mine)
    write(pair.mine, {"unlisted.log": "u", "untracked": "u"})
    await pair.open()
    assert files_in(pair.theirs) == wanted != tracked
    assert (pair.theirs / ".env").stat().st_mode & 0o777 == 0o600


async def test_a_copy_never_goes_through_a_link_of_the_checkout(tmp_path):
    (tmp_path / "outside").mkdir()
    pair = Pair(tmp_path, {"logs": tmp_path / "outside", ".worktreeinclude": "*.log\n"})
    (pair.mine / "logs").unlink()
    write(pair.mine, {"logs/x.log": "x"})
    await pair.open()
    assert list((tmp_path / "outside").iterdir()) == []


async def test_what_was_set_up_is_no_work_until_the_agent_changes_it(tmp_path):
    pair = Pair(tmp_path, {".gitignore": ".env\ndeps\n", ".worktreeinclude": ".env\n"})
    write(pair.mine, {".env": "KEY=1"})
    pair.configure(setup="cat .env > deps; echo locked > b; env | grep ^PETBRIDGE_[PW] > made")
    await pair.open()
    write(pair.mine, {".env": "KEY=2"})
    made = dict(line.split("=") for line in (pair.theirs / "made").read_text().split())
    assert made.items() > {"PETBRIDGE_PROJECT": str(pair.mine)}.items()
    assert made["PETBRIDGE_WORKTREE"] == str(pair.theirs)
    assert (await pair.changes(), (await pair.diff()).ignored) == ({}, [])
    write(pair.theirs, {".env": "KEY=mine", "b": "edited"})
    assert (await pair.changes(), (await pair.diff()).ignored) == ({"b": "modified"}, [".env"])


async def test_a_file_that_setup_deletes_is_no_work_until_the_agent_writes_it(tmp_path):
    pair = Pair(tmp_path)
    pair.configure(setup="mv a .env; rm b")
    await pair.open()
    write(pair.theirs, {"b": "edited"})
    assert await pair.merge() == {"b": "modified"}
    assert (pair.mine / "a").exists()


async def test_each_worktree_has_ten_ports_of_its_own(tmp_path):
    pair = Pair(tmp_path)
    ports = sorted([(await pair.open()).worktree.port for _ in range(3)])
    assert min(ports[1] - ports[0], ports[2] - ports[1]) >= 10


async def test_a_setup_that_fails_shows_the_end_of_its_output_and_leaves_nothing(tmp_path):
    pair = Pair(tmp_path)
    pair.configure(setup="seq 500; printf '\\033[31mno such package\\033[0m' >&2; exit 3")
    with pytest.raises(Refusal, match=r"(?s)setup failed with status 3.*500\n  no such package$"):
        await pair.open()
    assert pair.traces() == []


@pytest.mark.parametrize("why", ["took over", "was cancelled"])
async def test_a_setup_that_hangs_is_ended_with_all_that_it_started(tmp_path, why):
    pair = Pair(tmp_path)
    timeout = "1s" if why == "took over" else "1h"
    pair.configure(setup=f"sleep 999 & echo $! > {tmp_path}/pid; echo begun; wait", timeout=timeout)

    async def fail_to_open():
        with pytest.raises(Refusal, match=why):
            await pair.open()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(fail_to_open)
        if why == "was cancelled":
            async for _ in pair.progress.changed:
                if "begun" in pair.progress.since(0):
                    break
            with pytest.raises(Refusal, match="is being set up"):
                await pair.discard(force=True)
            pair.progress.cancelled.set()
    assert not alive(int((tmp_path / "pid").read_text()))
    assert pair.traces() == []


async def test_a_server_that_setup_starts_goes_on_and_can_still_print(tmp_path):
    pair = Pair(tmp_path)
    for name in ("ask", "answer"):
        os.mkfifo(tmp_path / name)
    pair.configure(setup=f"(cat {tmp_path}/ask && echo yes > {tmp_path}/answer) &")
    await pair.open()
    with trio.fail_after(10):
        await trio.to_thread.run_sync((tmp_path / "ask").write_text, "?", abandon_on_cancel=True)
        read = (tmp_path / "answer").read_text
        assert await trio.to_thread.run_sync(read, abandon_on_cancel=True) == "yes\n"


async def test_what_came_from_the_base_is_not_the_agents_work(tmp_path):
    pair = Pair(tmp_path)
    git(pair.mine, "switch", "-c", "feature")
    write(pair.mine, {"feature": "f"})
    commit(pair.mine)
    git(pair.mine, "switch", "main")
    write(pair.mine, {"later": "l"})
    commit(pair.mine)
    await pair.open(base="feature", branch="fix/it")
    assert git(pair.theirs, "branch", "--show-current") == "fix/it\n"
    git(pair.theirs, "merge", "main")
    write(pair.theirs, {"new": "n"})
    assert (pair.theirs / "feature").exists()
    assert await pair.merge() == {"new": "added"}
    assert git(pair.mine, "branch", "--list", "fix/it") == ""


async def test_a_branch_that_was_there_before_is_never_deleted(tmp_path):
    pair = Pair(tmp_path)
    git(pair.mine, "branch", "old")
    await pair.open(branch="old")
    await pair.discard(force=True)
    assert git(pair.mine, "branch", "--list", "old")


async def test_a_branch_called_petbridge_is_not_in_the_way(tmp_path):
    pair = Pair(tmp_path)
    git(pair.mine, "branch", "petbridge")
    assert (await pair.open()).worktree.branch.startswith("petbridge-t-")


async def test_an_edit_that_keeps_a_files_size_and_time_is_work_after_a_setup_too(tmp_path):
    pair = Pair(tmp_path)
    pair.configure(setup="true")
    file = (await pair.open()).theirs / "b"
    before = file.stat()
    write(pair.theirs, {"other": "B\n"})
    os.utime(pair.theirs / "other", ns=(before.st_atime_ns, before.st_mtime_ns))
    (pair.theirs / "other").rename(file)
    assert await pair.changes() == {"b": "modified"}
