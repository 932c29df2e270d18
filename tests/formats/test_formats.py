"""Every released state folder opens whole. Never change or remove one."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger
from petbridge.store.database import MIGRATIONS
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

KEPT = sorted(facts.parent for facts in Path(__file__).parent.glob("*/facts.json"))


def test_the_current_format_is_kept():
    assert str(max(MIGRATIONS)) in [folder.name for folder in KEPT], "run scripts/keep_format.py"


@pytest.mark.parametrize("folder", KEPT, ids=lambda folder: folder.name)
def test_a_released_state_folder_opens_whole(machine, folder):
    facts = json.loads((folder / "facts.json").read_text())
    shutil.copytree(folder / "state", machine.state)
    with contextlib.closing(Receiver()) as receiver:
        sink = f'[[sink]]\nkind = "webhook"\nurl = "{receiver.url}"\nsources = ["ci"]'
        # However long ago it was made, its history must not have aged out.
        hub = machine.start_hub(f'[bridge]\ntoken = "other"\nhistory = "36500d"\n{sink}')
        assert [event["id"] for event in receiver.wait_for(2)] == ["read", "unread"]

    def stored():
        return hub.get("/events")["events"]

    wait_until(
        lambda: {"spooled"} <= {e["message"] for e in stored()} & {e["sessionId"] for e in stored()}
    )
    notifications = hub.get("/notifications", include_read=1)["notifications"]
    read = {notification["message"]: notification["read"] for notification in notifications}
    assert (read["read"], read["unread"], read["spooled"]) == (True, False, False)
    assert hub.tcp.get("/state", params={"token": facts["secret"]}).status_code == 200
    assert [(d["tool"], d["verdict"]) for d in hub.get("/decisions")["decisions"]] == [
        ("Bash", "deny")
    ]
    assert "Did it." in machine.run("task", "result", "kept").stdout
    assert machine.run("read", "kept").stdout == "Did it.\n"
    assert machine.run("wait", "kept").stdout == "kept is done.\n"
    assert facts["message"] in machine.run("pty", "peek", "shell").stdout
    with contextlib.closing(Ledger(machine.state)) as ledger:
        assert ledger.announced(Inbox(Path(facts["mail_root"]), "shell")) == {facts["message"]}
    assert "Traceback" not in hub.output()
