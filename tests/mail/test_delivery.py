"""From a file in an inbox to a keystroke, through real supervisors and hosts."""

import os
import subprocess
import time

import pytest

from ding.mail.inbox import Inbox
from ding.mail.message import Message
from scripts.soaks.mail import soak
from tests.support.machine import PETBRIDGE
from tests.support.stand_in import StandIn
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow


def send(machine, to="bob"):
    result = machine.run("msg", "send", to, "-m", "secret body", "--from", "ana")
    return result.stdout.strip(), result.stderr


def announced(agent, filename):
    return wait_until(lambda: [n for n in agent.notices() if filename in n], agent.info)


def start_ding(machine, log_name="ding.out"):
    log = machine.root / log_name
    with log.open("w") as output:
        process = machine.spawn(PETBRIDGE, "ding", "bob", stdout=output, stderr=subprocess.STDOUT)
    wait_until(lambda: "bob: " in log.read_text(), log.read_text)
    return process, log


def test_the_sender_is_told_why_mail_is_held_and_it_then_arrives_once(machine):
    bob = StandIn(machine)
    wait_until(lambda: not bob.info().held)
    first, note = send(machine)
    assert "nothing watches the inbox" in note
    ding, log = start_ding(machine)
    assert announced(bob, first) == [
        f"[petbridge] New message from ana: {first}. Read it with petbridge msg read. "
    ]

    wait_until(lambda: not bob.info().held)
    bob.type("ask\r")
    wait_until(lambda: bob.info().waiting)
    second, note = send(machine)
    assert "held: a dialog is open" in note
    bob.type("yhalf typed")
    wait_until(lambda: "held: there is a draft" in log.read_text(), log.read_text)
    third, note = send(machine)
    assert "held: there is a draft" in note
    assert len(bob.notices()) == 1
    bob.type("\x15")
    assert announced(bob, second) == announced(bob, third)
    assert [paste["into"] for paste in bob.pastes()] == ["box", "box"]

    machine.run("pty", "kill", "bob")
    assert ding.wait(PATIENCE) == 0
    assert log.read_text().endswith("Session bob has ended.\n")
    assert "not running" in machine.run("ding", "bob", check=False).stderr


def test_with_a_hub_and_two_more_supervisors_each_message_is_typed_once(machine, hub):
    bob = StandIn(machine)
    start_ding(machine, "one.out")
    start_ding(machine, "two.out")
    inbox = Inbox(machine.mail, "bob")
    sent = []
    for _ in range(3):
        sent.append(inbox.send(Message("hi", "ana")))
        announced(bob, sent[-1])
    assert [notice.split()[5].rstrip(".") for notice in bob.notices()] == sent


def test_the_hub_shows_the_inbox_keeps_its_status_fresh_and_honours_its_settings(machine):
    root = machine.root / "elsewhere"
    hub = machine.start_hub(f'[ding]\nroot = "{root}"\nmax_per_hour = 1')
    machine.run("status", "carol", "--set", "away")
    os.utime(root / "carol/status", (0, time.time() - 3600))
    assert machine.run("status", "carol").stdout == "unknown\n"
    bob = StandIn(machine, "bob", "--agent", "carol")
    wait_until(lambda: machine.run("status", "carol").stdout == "away\n")

    # Written in place and in two parts, as a slow sync does, under a name from long ago.
    late = root / "carol/inbox/1000000000000-aaaaaa.md"
    late.touch()
    wait_until(lambda: [a for a in hub.agents() if a["mail"] and a["mail"]["unread"] == 1])
    late.write_text("---\nfrom: ana\n---\nhi\n")
    assert "from ana" in announced(bob, late.name)[0]

    assert "max_per_hour" in send(machine, "carol")[1]
    wait_until(lambda: "max_per_hour" in hub.agents()[0]["mail"]["held"], hub.agents)
    assert hub.agents()[0]["mail"]["unread"] == 2
    assert len(bob.notices()) == 1


def test_a_short_soak(machine):
    result = soak(machine, messages=12, seed=1)
    assert result.faults == []
    assert result.announced == 12
