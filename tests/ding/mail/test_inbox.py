import os
import shutil
import time

import pytest

from ding.errors import UserError
from ding.mail import reading, status
from ding.mail.inbox import MAX_BODY_BYTES, Inbox
from ding.mail.message import Message
from ding.mail.status import STALE_SECONDS, keep_fresh, read_status, set_status


def drop(inbox, number, text="---\nfrom: ana\n---\nhi\n"):
    path = inbox.unread_folder / f"{1790000000000 + number}-aaaaaa.md"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


@pytest.mark.parametrize("name", ["", "Bob", "../bob", "-a", "a_b", "busy", "bob\n", "a" * 201])
def test_a_bad_name_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="cannot name an inbox"):
        Inbox(tmp_path, name)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (Message(" \n", "ana"), "empty"),
        (Message("caf\udce9", "ana"), "not UTF-8"),
        (Message("é" * (MAX_BODY_BYTES // 2 + 1), "ana"), "1 MiB"),
        (Message("hi", "ana", subject="s" * 1001), "subject is over"),
        (Message("hi", "ana", in_reply_to="../x"), "not a message's file name"),
        (Message("hi", "ana", priority="now"), "priority"),
    ],
)
def test_a_bad_message_is_refused_and_leaves_nothing(inbox, message, cause):
    with pytest.raises(UserError, match=cause):
        inbox.send(message)
    assert os.listdir(inbox.unread_folder) == []


def test_a_send_under_a_chosen_name_happens_once(inbox):
    name = inbox.send(Message("first", "ana"))
    inbox.send(Message("second", "ana"), name)
    inbox.archive(name)
    inbox.send(Message("third", "ana"), name)
    assert os.listdir(inbox.unread_folder) == []
    assert reading.read_message(inbox.locate(name)).body == "first\n"


def test_only_regular_files_with_a_messages_name_are_mail(inbox, tmp_path):
    message = drop(inbox, 0)
    for other in (message.stem + ".notes.md", "notes.md", f".{message.name}.tmp"):
        (inbox.unread_folder / other).write_text("x")
    (tmp_path / "secret").write_text("x")
    (inbox.unread_folder / "1790000000001-aaaaaa.md").symlink_to(tmp_path / "secret")
    os.mkfifo(inbox.unread_folder / "1790000000002-aaaaaa.md")
    assert inbox.unread() == [message.name]
    for name in ("1790000000001-aaaaaa.md", "1790000000002-aaaaaa.md"):
        with pytest.raises(UserError, match="no message"):
            inbox.locate(name)


@pytest.mark.parametrize("others", [0, 150])
def test_an_archived_message_stays_done_when_a_sync_brings_it_back(inbox, others):
    path, *rest = (drop(inbox, number) for number in range(others + 1))
    assert inbox.archive(path.name)
    shutil.copy(inbox.archive_folder / path.name, path)
    assert inbox.unread() == [other.name for other in rest]
    assert not inbox.archive(path.name)


def test_attachments_are_left_intact_and_still_found_after_archiving(inbox):
    path = drop(inbox, 0)
    attachment = path.with_suffix(".png")
    attachment.write_bytes(b"\x89\xff")
    inbox.archive(path.name)
    assert attachment.read_bytes() == b"\x89\xff"
    assert reading.read_with_attachments(inbox, path.name)["attachments"] == [str(attachment)]


def test_a_file_saved_on_windows_reads_like_a_clean_one(inbox):
    path = drop(inbox, 0, "\ufeff---\r\nfrom: ana\r\nsubject: é\r\n---\r\nhi\r\n")
    assert reading.read_message(path) == Message("hi\n", "ana", "é")


def test_an_oversize_message_is_cut_and_says_where_the_rest_is(inbox):
    path = drop(inbox, 0, b"\xff" * 2 * MAX_BODY_BYTES)
    assert reading.read_message(path).body.endswith(f"All of it is in {path}]\n")


def test_a_thread_crosses_inboxes_and_survives_a_loop(inbox):
    ana = Inbox(inbox.root, "ana")
    ana.create()
    # Each number answers the one given. 0 and 1 answer each other; 5 is beside the seed, 2.
    for number, parent in {0: 1, 1: 0, 2: 1, 3: 2, 4: 2, 5: 1, 6: 3}.items():
        text = f"---\nin-reply-to: {1790000000000 + parent}-aaaaaa.md\n---\nhi"
        drop(ana if number % 2 else inbox, number, text)
    ana.archive("1790000000003-aaaaaa.md")

    def walk(seed, tree):
        found = reading.thread(inbox.root, f"179000000000{seed}-aaaaaa.md", tree=tree)
        return [(int(path.name[12]), depth) for path, depth in found]

    assert walk(2, tree=True) == [(0, 0), (1, 1), (2, 2), (3, 3), (6, 4), (4, 3)]
    assert [number for number, _ in walk(2, tree=False)] == [0, 1, 2, 3, 4, 6]
    assert len(walk(1, tree=True)) == 7


def test_status_goes_stale_for_peers_but_still_holds_mail(inbox):
    assert read_status(inbox).shown(time.time()) == "offline"
    keep_fresh(inbox)
    assert read_status(inbox).shown(time.time()) == "available"
    set_status(inbox, "dnd")
    os.utime(inbox.folder / "status", (0, time.time() - STALE_SECONDS - 1))
    assert read_status(inbox).shown(time.time()) == "unknown"
    assert read_status(inbox).holds_mail
    keep_fresh(inbox)
    assert read_status(inbox).shown(time.time()) == "dnd"


def test_a_status_typed_by_hand_counts(inbox):
    (inbox.folder / "status").write_bytes(b"\xef\xbb\xbf\r\n Busy \r\n")
    assert read_status(inbox).holds_mail


def test_a_status_that_is_deleted_while_it_is_read_is_offline(inbox, monkeypatch):
    def read_and_lose(path, limit, read=status.read_text):
        text = read(path, limit)
        path.unlink()
        return text

    keep_fresh(inbox)
    monkeypatch.setattr(status, "read_text", read_and_lose)
    assert read_status(inbox).word == "offline"
