"""A far side that sends malformed, huge and forged messages, or is of another release."""

import contextlib
import random

import pytest

from petbridge.peers.ssh.relay import MAX_LINE
from petbridge.peers.ssh.reports import MAX_LISTED, MAX_REQUESTS
from tests.support.caller import Caller
from tests.support.far_side import FarSide
from tests.support.hooks import bash_call, start_hook
from tests.support.hosts import Network, host_table, listed, standing, wait_for_link
from tests.support.requests import Person
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

TIME = "2026-01-01T00:00:00.000Z"


def agent(name, **more):
    return {"key": "k", "name": name, "source": "codex", "state": "waiting", "since": TIME} | more


def notification(**more):
    texts = ("id", "eventId", "source", "task", "status", "title", "message")
    return dict.fromkeys(texts, "x") | {"time": TIME, "priority": 2} | more


def event(**more):
    return dict.fromkeys(("id", "time", "source", "type", "status", "message"), "x") | more


def request(key, **more):
    return {"request": {"agent": key, "answerable": True} | more, "content": {"detail": "far"}}


@pytest.fixture
def far(machine, stack):
    return stack.enter_context(contextlib.closing(FarSide(Network(machine))))


@pytest.fixture
def near(machine, far):
    hub = machine.start_hub(
        f'[bridge]\nname = "laptop"\n[approvals]\nhold = "10m"\n{host_table("box")}'
    )
    wait_for_link(hub, "box")
    yield hub
    assert "Traceback" not in hub.output()


def settle(far, near):
    """Returns once the near side has read all that was sent."""
    mark = str(random.random())
    far.report(events=[event(id=mark, message=mark)])
    wait_until(lambda: mark in str(near.get("/events")))


def test_forged_reports_change_nothing_of_this_hosts(machine, far, near):
    desk, person = Caller(machine, "s2"), Person(machine)
    desk.hook("SessionStart", cwd="/src/desk")
    near.post("/events", {"task": "own", "status": "error"})
    with near.stream("/stream?approver=top"):
        hook = start_hook(machine, "claude-code", bash_call("PermissionRequest", "rm own"))
        asked = person.sees("permission")
        wait_until(lambda: len(near.unread()) == 2)
        unread, key = near.unread(), asked["agent"]
        before, ids = listed(near), [each["id"] for each in unread]

        forged = agent("shop", key=key, host="laptop", session="../x", sessionId="s1", state="idle")
        far.report(
            agents={key: forged},
            unread={id: notification(id=id, agent=key, remote=False) for id in ids},
            requests={asked["id"]: request(key, id=asked["id"], name="shop")},
            events=[event(id="next", type="SessionEnd", sessionId="s1", task="own")],
        )
        settle(far, near)
        assert listed(near) == before | {"shop@box": "idle"}
        assert [each["session"] for each in near.agents()] == [None] * 4
        assert person.listed("shop") == [asked]
        assert [each["id"] != asked["id"] for each in person.listed("shop@box")] == [True]

        far.report(agents={key: None}, unread=dict.fromkeys(ids), requests={asked["id"]: None})
        far.reply(999, 200, {"decision": "allow"})
        settle(far, near)
        assert (near.unread(), person.listed()) == (unread, [asked])
        near.post("/events", {"id": "next", "task": "fresh", "status": "working"})
        assert "fresh@laptop" in listed(near)

        # It speaks as the near side would.
        for path in (f"/requests/{asked['id']}", "/agents/desk/prompts", "/agents"):
            links, body = far.links, '"{\\"answers\\": [\\"allow\\"], \\"text\\": \\"hi\\"}"'
            far.write(f'{{"id":1,"method":"POST","path":"{path}","body":{body}}}\n'.encode())
            wait_until(lambda links=links: far.links > links)
        assert (hook.poll(), desk.taken, person.listed()) == (None, [], [asked])
    # It has been told nothing of this host but its name and id.
    assert not any(word in str(far.calls) for word in ("shop", "own", str(machine.home)))
    desk.leave()


def test_odd_items_are_dropped_or_cut_and_every_listing_still_works(machine, far, near):
    odd = [None, 7, -(10**40), 1e308, "", "\x1b]0;x\x07" * 900, "0001-01-01T00:00+23:59", [], {}]
    mail = {"inbox": "a", "status": "busy"}
    whole = {
        "agents": agent("a", seen=TIME, mail=mail, usage={}, session="s", workspace="", tool=""),
        "unread": notification(progress=1, request="r", agent="k"),
    }
    for part, item in whole.items():
        pairs = [(field, value) for field in item for value in odd]
        far.report(**{part: {f"{n}": item | {k: v} for n, (k, v) in enumerate(pairs)}})
    far.report(events=[event(id=f"{k}{n}") | {k: v} for k in event() for n, v in enumerate(odd)])
    far.report(agents={"k": agent("new", state="dreaming"), "ok": agent("ok", later=1)})
    far.report(requests={f"{n}": request("ok", time=v, tool=v) for n, v in enumerate(odd)})
    settle(far, near)
    assert far.links == 1
    assert standing(near, "box")["dropped"] > 50
    assert {"ok", "new"} & {each["name"] for each in near.agents()} == {"ok"}
    for command in ("ls", "unread", "requests", "summary"):
        assert "\x1b]" not in machine.run(command).stdout
    for path in ("/esp32/poll", "/activity", "/health"):
        near.get(path)


def test_what_is_huge_or_malformed_costs_only_its_own_link(far, near):
    for batch in range(2):
        far.report(agents={f"{batch} {n}": agent(f"a{n}") for n in range(MAX_LISTED - 1)})
    far.report(requests={f"{n}": request("0 0") for n in range(2 * MAX_REQUESTS)})
    settle(far, near)
    assert len(near.agents()) == MAX_LISTED
    assert len(near.get("/requests")["requests"]) == MAX_REQUESTS

    deep = b'{"events": [%s]}' % (b"[" * 100_000)
    for send in (
        lambda: far.write(b"x" * (MAX_LINE + 100_000)),
        lambda: far.report(deep),
        lambda: far.report(events=[{}] * 100_000),
        lambda: far.report(b"\xff\xfe"),
    ):
        links = far.links
        send()
        wait_until(lambda links=links: far.links > links)
    wait_until(lambda: not near.agents())
    assert near.get("/requests")["requests"] == []


def test_a_reply_is_read_by_the_routes_own_type(machine, far, near):
    path = "/agents/api/stop"
    far.replies[path] = (200, {"name": "a\x1b[2J", "extra": "<script>"})
    assert near.post("/agents/api@box/stop") == {"ok": True, "name": "a\\x1b[2J@box"}
    for reply, status in [((200, b"<html>"), 502), ((200, {"name": 1}), 502), ((401, {}), 409)]:
        far.replies[path] = reply
        assert near.socket.post("/agents/api@box/stop").status_code == status
    assert near.tcp.post("/agents/api@box/stop").status_code == 401
    assert len(far.called(path)) == 4

    far.replies["/agents"] = (400, {"message": "no"})
    env = {"TOKEN": "zebra-secret"}
    assert (
        "On box: no" in machine.run("start", "codex", "--on=box", "-d", env=env, check=False).stderr
    )
    assert "zebra" not in str(far.calls)


def test_forged_mail_reaches_only_an_inbox_that_exists_under_the_hosts_name(machine, far, near):
    (machine.mail / "ana/inbox").mkdir(parents=True)
    far.replies["/link/laptop/mail/taken"] = (200, {})
    good = {"to": "ana", "filename": "1790000000000-aaaaaa.md", "message": ["hi", "boss"]}
    forged = [
        good | {"to": "../../escape"},
        good | {"to": "new"},
        good | {"to": "ana@third"},
        good | {"filename": "../status"},
        good | {"message": ["hi", "boss@laptop"]},
        good | {"message": ["x" * (2 << 20), "boss"]},
    ]
    for count, addressed in enumerate([*forged, good, good]):
        calls = wait_until(lambda count=count: far.called("/mail")[count:])
        far.reply(calls[0]["id"], 200, {"addressed": addressed})
    wait_until(lambda: len(far.called("/taken")) == len(forged) + 2)
    refused = ['"refusal":""' not in call["body"] for call in far.called("/taken")]
    assert refused == [True] * len(forged) + [False] * 2
    [file] = machine.home.rglob("*.md")
    assert (file.parent.parent.name, file.read_text()) == (
        "ana",
        '---\nfrom: "boss@box"\n---\nhi\n',
    )
