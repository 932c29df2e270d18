"""How long attached files are kept."""

import time

from petbridge.turns import attachments


def test_an_attachment_goes_only_once_it_is_old_and_its_prompt_no_longer_waits(tmp_path):
    folder, now = tmp_path / attachments.FOLDER, time.time()
    for turn in ("over", "waiting"):
        (folder / turn).mkdir(parents=True)
    attachments.remove_old(tmp_path, {"waiting"}, now)
    assert sorted(each.name for each in folder.iterdir()) == ["over", "waiting"]
    attachments.remove_old(tmp_path, {"waiting"}, now + attachments.KEEP_SECONDS + 60)
    assert [each.name for each in folder.iterdir()] == ["waiting"]
