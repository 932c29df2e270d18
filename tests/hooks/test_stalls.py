"""The three rules, while the hub is stopped, short of descriptors or out of room."""

import contextlib
import os
import resource
import signal
import sqlite3

import psutil
import pytest

from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger
from ding.mail.message import Message
from petbridge.client.spool import hub_spool
from petbridge.core.times import epoch
from tests.support.hooks import alerts, fire, payload, reply_of, start_hook, states, wait_for_state
from tests.support.waiting import wait_until

PROMPT, STOP = payload("UserPromptSubmit"), payload("Stop")
BOB = {"ST_AGENT": "bob"}

pytestmark = pytest.mark.slow


def send(machine):
    return Inbox(machine.mail, "bob").send(Message("hello", "ana"))


def announced(machine):
    with contextlib.closing(Ledger(machine.state)) as ledger:
        return ledger.announced(Inbox(machine.mail, "bob"))


@contextlib.contextmanager
def stopped(machine, hub):
    """Afterwards the hub has dealt with all that reached it meanwhile."""
    hub.process.send_signal(signal.SIGSTOP)
    yield
    hub.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not len(hub_spool(machine.state)))
    for _ in range(3):
        fire(machine, "codex", payload("SessionEnd", session_id="nobody"))


@contextlib.contextmanager
def limited(hub, limit, value):
    process = psutil.Process(hub.process.pid)
    before = process.rlimit(limit)
    process.rlimit(limit, (value, before[1]))
    yield
    process.rlimit(limit, before)


def test_a_hook_that_is_long_gone_claims_no_mail(machine, hub):
    with stopped(machine, hub):
        assert fire(machine, "claude-code", STOP, BOB) is None
        name = send(machine)
    assert announced(machine) == set()
    assert states(hub) == {"bob": "done"}
    assert name in fire(machine, "claude-code", STOP, BOB)["reason"]


def test_a_stop_that_the_hook_answered_itself_leaves_the_agent_working(machine, hub):
    fire(machine, "claude-code", PROMPT, BOB)
    send(machine)
    # A hub that was stopped while it looked at the new mail would keep the ledger locked.
    wait_until(lambda: [(agent["mail"] or {}).get("unread") for agent in hub.agents()] == [1])
    with stopped(machine, hub):
        assert fire(machine, "claude-code", STOP, BOB)["decision"] == "block"
    assert (states(hub), alerts(hub)) == ({"bob": "working"}, [])


def test_a_locked_ledger_holds_up_no_other_request_and_swallows_no_notice(machine, hub):
    fire(machine, "claude-code", PROMPT, BOB)
    name = send(machine)
    announced(machine)
    with contextlib.closing(sqlite3.connect(machine.state / "ledger.db")) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        hook = start_hook(machine, "claude-code", STOP, BOB)
        wait_until(lambda: "claude-code" in hub.get("/hooks")["fired"])
        fire(machine, "codex", PROMPT | {"session_id": "other"})
        assert reply_of(hook) is None
    wait_for_state(hub, "bob", "done")
    assert announced(machine) == set()
    assert name in fire(machine, "claude-code", STOP, BOB)["reason"]
    wait_for_state(hub, "bob", "working")


def test_spooled_hooks_keep_their_own_time(machine):
    for body in (PROMPT, STOP):
        fire(machine, "claude-code", body)
    times = [item.body["at"] for item in hub_spool(machine.state)]
    hub = machine.start_hub()
    wait_for_state(hub, "shop", "done")
    [agent], [notification] = hub.agents(), hub.unread()
    timeline = [time for time, _ in hub.get("/timeline")["timeline"][agent["key"]]]
    shown = [*timeline, agent["since"], notification["time"]]
    assert list(map(epoch, shown)) == pytest.approx([*times, times[1], times[1]], abs=0.002)


def test_an_agent_that_cannot_be_looked_at_is_not_gone(machine, hub, fake_agent):
    agent = fake_agent()
    agent.fire(PROMPT)
    late = fake_agent()
    assert states(hub) == {"shop": "working"}
    # Room for a hook's connection and one look, but not for a second while a pidfd is open.
    used = set(map(int, os.listdir(f"/proc/{hub.process.pid}/fd")))
    free = sorted(set(range(max(used) + 9)) - used)
    for spare in (1, 2, 3):
        with limited(hub, resource.RLIMIT_NOFILE, free[spare]):
            late.fire(PROMPT | {"session_id": f"late{spare}", "cwd": "/src/late"})
    late.fire(PROMPT | {"session_id": "late3", "cwd": "/src/late"})
    assert set(states(hub).values()) == {"working"}
    assert alerts(hub) == []
    agent.die()
    wait_for_state(hub, "shop", "error")


def test_all_that_a_full_disk_held_back_is_told_once_there_is_room(machine, hub, fake_agent):
    brief = fake_agent()
    brief.fire(PROMPT | {"session_id": "brief", "cwd": "/src/brief"})
    fire(machine, "claude-code", PROMPT)
    with limited(hub, resource.RLIMIT_FSIZE, 0):
        # Nor can the hook write to the spool.
        machine.limit("-f 0")
        fire(machine, "claude-code", STOP)
        brief.die()
        brief.process.wait()
    wait_until(lambda: states(hub) == {"shop": "done", "brief": "error"}, lambda: states(hub))
    assert alerts(hub) == ["completed", "error"]


def test_a_notice_goes_out_even_if_its_stop_cannot_be_spooled(machine):
    name = send(machine)
    machine.state.mkdir(exist_ok=True)
    hub_spool(machine.state).folder.touch()
    assert name in fire(machine, "claude-code", STOP, BOB)["reason"]


def test_a_run_that_ended_while_the_hub_was_stopped_does_not_come_back(machine, hub):
    with stopped(machine, hub):
        for body in (PROMPT, STOP, payload("SessionEnd")):
            fire(machine, "claude-code", body)
    assert (states(hub), alerts(hub)) == ({}, ["completed"])
