import errno
import shutil
import sys

import pytest
import trio
import trio.testing

from ding.watch import POLL_SECONDS, Watcher
from tests.support.waiting import eventually

WAYS = ["run_on_watchfiles", *(["run_on_inotify"] if sys.platform == "linux" else [])]

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


@pytest.mark.parametrize("way", WAYS)
async def test_changes_are_heard_even_after_the_folder_is_replaced(tmp_path, nursery, way):
    heard = set()
    inner = tmp_path / "inbox"

    async def causes_a_change_in_inner(act):
        heard.clear()
        act()
        await eventually(lambda: inner in heard)

    watcher = Watcher(heard.add)
    nursery.start_soon(getattr(watcher, way))
    await causes_a_change_in_inner(lambda: watcher.watch([tmp_path, inner]))
    for _ in range(2):
        await causes_a_change_in_inner(inner.mkdir)
        await causes_a_change_in_inner((inner / "a").touch)
        await causes_a_change_in_inner(lambda: (inner / "a").write_text("more"))
        await causes_a_change_in_inner(lambda: shutil.rmtree(inner))


@pytest.mark.parametrize("way", WAYS)
async def test_a_write_during_the_first_report_is_heard(tmp_path, nursery, way):
    heard = []

    def changed(folder):
        if not heard:
            (folder / "a").touch()
        heard.append(folder)

    watcher = Watcher(changed)
    watcher.watch([tmp_path])
    nursery.start_soon(getattr(watcher, way))
    await eventually(lambda: len(heard) > 1)


@on_linux
async def test_one_more_folder_is_no_news_for_the_others(tmp_path, nursery):
    heard, folders = [], [tmp_path / str(number) for number in range(20)]
    watcher = Watcher(heard.append)
    nursery.start_soon(watcher.run)
    for count, folder in enumerate(folders, 1):
        folder.mkdir()
        watcher.watch([tmp_path, *folders[:count]])
        await eventually(lambda folder=folder: folder in heard)
    assert heard.count(folders[0]) <= 2


@on_linux
@pytest.mark.parametrize(
    ("call", "number", "limit"),
    [
        ("__init__", errno.EMFILE, "max_user_instances"),
        ("add_watch", errno.ENOSPC, "max_user_watches"),
    ],
)
async def test_with_inotify_used_up_it_polls_and_says_so(
    tmp_path, nursery, monkeypatch, autojump_clock, call, number, limit
):
    def refuse(*arguments):
        raise OSError(number, "none left")

    heard = []
    monkeypatch.setattr(f"inotify_simple.INotify.{call}", refuse)
    watcher = Watcher(heard.append)
    watcher.watch([tmp_path])
    nursery.start_soon(watcher.run)
    await trio.sleep(2.5 * POLL_SECONDS)
    assert heard == [tmp_path] * 3
    assert limit in watcher.problem
    monkeypatch.undo()
    await trio.sleep(9 * POLL_SECONDS)
    assert (len(heard), watcher.problem) == (4, None)


async def test_appends_that_fsevents_keeps_quiet_about_are_polled_for(
    tmp_path, nursery, monkeypatch, autojump_clock
):
    async def silent(*folders, **options):
        yield await trio.sleep_forever()

    heard = []
    monkeypatch.setattr("watchfiles.awatch", silent)
    watcher = Watcher(heard.append, open_files=True)
    watcher.watch([tmp_path])
    nursery.start_soon(watcher.run_on_watchfiles)
    await trio.sleep(2.5 * POLL_SECONDS)
    assert heard == [tmp_path] * 3


@on_linux
async def test_a_file_that_is_written_atomically_is_heard_of_only_once_it_is_whole(
    tmp_path, nursery
):
    heard = []
    watcher = Watcher(lambda folder: heard.append((folder / "a").exists()))
    watcher.watch([tmp_path])
    nursery.start_soon(watcher.run)
    await eventually(lambda: heard)
    draft = tmp_path / ".a.0123abcd.tmp"
    draft.write_text("whole")
    await trio.testing.wait_all_tasks_blocked()
    draft.rename(tmp_path / "a")
    await eventually(lambda: True in heard)
    assert heard == [False, True]
