import subprocess
import sys

import pytest

from ding.mail.message import FILENAME

pytestmark = pytest.mark.slow


def test_send_list_read_reply_thread_and_archive(machine):
    sent = machine.run(
        *("msg", "send", "bob", "--subject", "Re: it", "--tags", "a, b", "--priority", "HIGH"),
        input="\ufefflook\r\n\x1b[1mhere",
    )
    first = sent.stdout.strip()
    assert FILENAME.fullmatch(first)
    assert "There was no inbox named bob" in sent.stderr
    bob = {"ST_AGENT": "bob"}
    assert machine.json("msg", "ls", env=bob) == [
        {
            "filename": first,
            "ts": int(first[:13]),
            "from": "tester",
            "subject": "Re: it",
            "inReplyTo": None,
            "tags": ["a", "b"],
            "priority": "high",
        }
    ]
    read = machine.run("msg", "read", first)
    assert read.stdout == "look\n\x1b[1mhere\n"
    assert "subject:     Re: it" in read.stderr

    reply = machine.run("msg", "send", "tester", "-m", "ok", "--in-reply-to", first, env=bob)
    assert machine.run("msg", "thread", first, "--tree").stdout == (
        f"{first}\ttester\tRe: it\n  {reply.stdout.strip()}\tbob\t\n"
    )

    second = machine.run("msg", "send", "bob", "-m", "more", "--from", "ana").stdout.strip()
    assert machine.run("msg", "ls", "bob", "--from", "ana").stdout == f"{second}\n"
    assert machine.run("msg", "ls", "bob", "--since", second[:13], "--count").stdout == "1\n"
    assert machine.run("msg", "archive", "bob", first, "x.md", check=False).returncode == 1
    assert (machine.mail / "bob/inbox" / first).exists()
    machine.run("msg", "archive", "bob", first)
    (machine.mail / "bob/inbox/notes.md").write_text("dropped by hand")
    listed = machine.run("msg", "ls", "bob")
    assert (listed.stdout, listed.stderr.split()[-1]) == (f"{second}\n", "notes.md")
    assert machine.run("msg", "ls", "bob", "--archive").stdout == f"{first}\n"
    assert machine.json("msg", "read", "bob", first)["folder"] == "archive"


def test_status_is_read_set_and_listed(machine):
    assert machine.run("status", "bob").stdout == "offline\n"
    machine.run("status", "--set", "Busy", env={"ST_AGENT": "bob"})
    assert (machine.mail / "bob/status").read_text() == "busy\n"
    assert "held: its status is busy" in machine.run("msg", "send", "bob", "-m", "hi").stderr
    assert "Did you mean bob?" in machine.run("msg", "send", "bobb", "-m", "hi").stderr
    assert machine.run("status").stdout.splitlines() == [
        "INBOX   STATUS   UNREAD",
        "bob     busy     1",
        "bobb    offline  1",
        "tester  offline  0",
    ]
    assert machine.json("status", env={"ST_ROOT": str(machine.root / "other")}) == []


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("msg send ../bob -m hi", 1, "cannot name an inbox"),
        ("msg send bob", 1, "empty"),
        ("msg ls", 1, "ST_AGENT"),
        ("msg ls nobody", 1, "no inbox named nobody"),
        ("msg read ../../secret", 1, "not a message's file name"),
        ("status bob --set unknown", 2, "available"),
        ("status --set busy", 2, "Whose status"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(machine, arguments, code, cause):
    result = machine.run(*arguments.split(), check=False)
    assert (result.returncode, cause in result.stderr) == (code, True), result.stderr
    assert not machine.mail.exists()


def test_short_commands_import_nothing_heavy():
    code = "import sys, petbridge.cli.msg, petbridge.cli.status; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"trio", "psutil", "tomlkit", "rich", "httpx", "pyghostty"}.isdisjoint(modules)
