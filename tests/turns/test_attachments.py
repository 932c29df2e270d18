"""The limits on attached files, and how long they are kept."""

import time

import pytest

from ding.errors import UserError
from petbridge.turns import attachments


def test_an_attachment_goes_only_once_it_is_old_and_its_prompt_no_longer_waits(tmp_path):
    folder, now = tmp_path / attachments.FOLDER, time.time()
    for turn in ("over", "waiting"):
        (folder / turn).mkdir(parents=True)
    attachments.remove_old(tmp_path, {"waiting"}, now)
    assert sorted(each.name for each in folder.iterdir()) == ["over", "waiting"]
    attachments.remove_old(tmp_path, {"waiting"}, now + attachments.KEEP_SECONDS + 60)
    assert [each.name for each in folder.iterdir()] == ["waiting"]


@pytest.mark.parametrize("sizes", [[1] * (attachments.MAX_FILES + 1), [attachments.MAX_BYTES, 1]])
def test_one_file_or_one_byte_too_many_is_refused(sizes):
    files = [attachments.Attachment("a", bytes(size)) for size in sizes]
    attachments.check(files[:-1])
    with pytest.raises(UserError, match="at most"):
        attachments.check(files)


def test_a_full_folder_takes_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_TOTAL_BYTES", 1)
    file = attachments.Attachment("../a", b"12")
    attachments.write({attachments.place(tmp_path, "first", [file])[0]: file})
    with pytest.raises(UserError, match="Delete some"):
        attachments.write({attachments.place(tmp_path, "second", [file])[0]: file})
