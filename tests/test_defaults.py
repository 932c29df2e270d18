"""What holds with no config, towards other users and the programs around petbridge."""

import contextlib
import fcntl
import json
import os
import sqlite3
import subprocess
import sys

import pytest
import trio

from ding import files
from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.message import Message
from petbridge.cli.cells import chop, clip, text_width
from petbridge.connectors.vendors.claude_code.trust import is_trusted
from petbridge.flow import log
from petbridge.store.database import check_database, open_database
from tests.support import hooks
from tests.support.delegation import Delegation, git, repository
from tests.support.machine import PETBRIDGE
from tests.support.model import TOP
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude
from tests.support.waiting import wait_until


def modes(folder):
    return {path.stat().st_mode & 0o777 for path in folder.rglob("*")}


def test_mail_is_private_also_in_other_inboxes_that_were_open_to_all(machine):
    (machine.mail / "old/inbox").mkdir(parents=True)
    machine.mail.chmod(0o755)
    Inbox(machine.mail, "new").send(Message("hello", "boss"))
    assert machine.mail.stat().st_mode & 0o777 == 0o700
    assert modes(machine.mail / "new") == {0o700, 0o600}


def test_a_hub_makes_old_mail_private_when_it_starts(machine):
    machine.mail.mkdir(parents=True)
    machine.mail.chmod(0o755)
    machine.start_hub()
    assert machine.mail.stat().st_mode & 0o777 == 0o700


def test_mail_under_a_root_that_is_set_up_for_a_group_stays_shared(machine):
    machine.mail.mkdir(parents=True)
    machine.mail.chmod(0o2770)
    Inbox(machine.mail, "new").send(Message("hello", "boss"))
    assert modes(machine.mail) == {0o770, 0o660}


def test_claude_codes_trust_reaches_subfolders_and_worktrees_but_no_other_repository(tmp_path):
    main, env = tmp_path / "main", {"HOME": str(tmp_path)}
    repository(main, "sub/a")
    repository(main / "nested", "a")
    git(main, "worktree", "add", tmp_path / "linked")
    (tmp_path / "pretender").mkdir()
    (tmp_path / "pretender/.git").write_text((tmp_path / "linked/.git").read_text())
    assert not is_trusted(str(main), env)
    account = {"projects": {str(main): {"hasTrustDialogAccepted": True}}}
    (tmp_path / ".claude.json").write_text(json.dumps(account))
    folders = ("main", "main/sub", "linked/sub", "main/nested", "pretender")
    assert [is_trusted(str(tmp_path / f), env) for f in folders] == [True] * 3 + [False] * 2


@pytest.mark.slow
def test_a_long_prompt_with_crlf_is_taken_whole_or_refused(machine):
    SmallClaude(machine)
    machine.start_hub()
    machine.run("start", "claude", "-d", "--name=api", "--prompt=hold")
    machine.run("prompt", "api", "-", input="a\r\n" * 110_000)
    assert machine.json("prompt", "api", "--list")[-1]["text"] == "a\n" * 110_000
    for lines in (140_000, 900_000):
        refused = machine.run("prompt", "api", "-", input="a\r\n" * lines, check=False)
        assert "over 256 KiB" in refused.stderr


def test_a_reminder_is_listed_by_the_time_that_its_hook_returns(machine):
    hub = machine.start_hub()
    asking = {"message": "Claude needs your permission", "notification_type": "permission_prompt"}
    hooks.fire(machine, "claude-code", hooks.payload("Notification", **asking))
    assert [each["status"] for each in hub.unread()] == ["needs-attention"]


def test_a_posted_wait_is_withdrawn_when_its_own_task_goes_on(machine):
    hub = machine.start_hub()
    for task, status in [
        *(("a", "needs-attention"), ("b", "needs-attention")),
        *(("a", "running"), ("a", "completed")),
    ]:
        hub.post("/events", {"source": "ci", "task": task, "status": status})
    unread = {(each["task"], each["status"]) for each in hub.unread()}
    assert unread == {("a", "completed"), ("b", "needs-attention")}


def test_a_database_that_another_program_has_locked_is_not_called_damaged(tmp_path):
    open_database(path := tmp_path / "petbridge.db").close()
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; DELETE FROM facts")
        with pytest.raises(UserError, match="is locked by another program"):
            check_database(path)


def test_no_module_catches_psutils_errors_without_the_one_that_macos_adds():
    sources = [file for top in ("petbridge", "ding") for file in (TOP / top).rglob("*.py")]
    naming = [file.name for file in sources if "psutil.Error" in file.read_text()]
    assert naming == ["processes.py"]


def test_a_closed_output_is_no_traceback(machine):
    machine.start_hub()
    ls = machine.spawn("sh", "-c", f"{PETBRIDGE} ls >&-", stderr=subprocess.PIPE)
    assert (ls.communicate()[1], ls.returncode) == (b"", 0)


def test_an_emoji_that_is_joined_from_several_is_two_columns_and_is_never_split():
    coder = "\N{WOMAN}\N{ZERO WIDTH JOINER}\N{PERSONAL COMPUTER}"
    assert text_width(f"a{coder}日") == 5
    assert clip(coder * 3, 5) == f"{coder * 2}…"
    assert chop(coder * 3, 4) == [coder * 2, coder]


async def test_the_hubs_output_is_rotated_under_its_open_descriptor(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MAX_LOG_BYTES", 5)
    monkeypatch.setattr(log, "_CHECK_SECONDS", -1)
    with (file := tmp_path / "hub.log").open("ab", buffering=0) as output:
        output.write(b"too long")
        # The negative pause ends it after its first round.
        with pytest.raises(ValueError, match="non-negative"):
            await log.rotate_output(file)
        output.write(b"new")
    assert (file.read_bytes(), await trio.Path(f"{file}.1").read_bytes()) == (b"new", b"too long")


async def test_a_flush_empties_the_drives_own_cache_where_fsync_does_not(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: asked.append(command))
    files.write_atomically(tmp_path / "a", b"", durable=True)
    with contextlib.closing(open_database(tmp_path / "petbridge.db")) as db:
        await db.sync()
    assert asked == [51, 51]


def test_a_reason_or_an_answer_that_is_too_long_is_refused_in_plain_words(hub):
    for path, body, words in [
        ("/approvals/x", {"decision": "deny", "reason": "x" * 2001}, "reason has 2,001 characters"),
        ("/requests/x", {"answers": ["deny"], "reason": "x" * 2001}, "reason has 2,001 characters"),
        ("/requests/x", {"answers": [["x" * 10_001]]}, "answer has 10,001 characters"),
    ]:
        assert words in hub.socket.post(path, json=body).json()["message"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_what_is_reported_as_accepted_has_been_flushed(machine):
    """By the system calls of a real hub, since no test can cut the power."""
    spy = machine.root / "spy/sitecustomize.py"
    spy.parent.mkdir()
    spy.write_text(
        "import os\nreal = os.fsync\n"
        "def fsync(descriptor):\n"
        f"    with open({str(machine.root / 'synced')!r}, 'a') as synced:\n"
        "        print(os.readlink(f'/proc/self/fd/{descriptor}'), file=synced)\n"
        "    real(descriptor)\n"
        "os.fsync = fsync\n"
    )
    machine.env["PYTHONPATH"] = str(spy.parent)
    shop = Shop(machine, SmallClaude(machine), Delegation(machine).fake().config)
    shop.start("web")
    shop.turn("web", "touch new")
    machine.run("start", "claude", "-d", "--name=api", "--prompt=hold")

    def synced_by(*command):
        (machine.root / "synced").write_text("")
        machine.run(*command)
        return {os.path.basename(line) for line in (machine.root / "synced").read_text().split()}

    assert synced_by("prompt", "api", "later") >= {"prompts", "petbridge.db-wal"}
    assert "inbox" in synced_by("msg", "send", "api", "-m", "hello")
    assert "petbridge.db-wal" in synced_by("merge", "web")
    assert "petbridge.db-wal" in synced_by("task", "submit", "--worker=acp", "ask")
    [request] = wait_until(lambda: shop.hub.get("/requests")["requests"])
    assert "petbridge.db-wal" in synced_by("answer", request["id"], "red")
