import shutil
import sys

import pytest

from ding.watch import Watcher
from tests.support.waiting import eventually

WAYS = ["run_on_watchfiles", *(["run_on_inotify"] if sys.platform == "linux" else [])]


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
