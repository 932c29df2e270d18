import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware.companion import protocol
from firmware.companion.link import Link
from petbridge.device.buddy import Buddy
from petbridge.device.conversation import NO_REPLY, OTHER_VERSION, Conversation
from petbridge.device.dialect import Press
from petbridge.device.native import Native, frame
from petbridge.device.view import View

ASKING = View("waiting", "codex", "api", ask="one", tool="Bash")
STATUS = b'{"ack":"status","ok":true,"n":0,"data":{"name":"Claude-1A2B","sys":{"up":9}}}\r\n'


def messages(data):
    return [json.loads(line) for line in data.split(b"\n") if line]


class Pair:
    """The hub's end against the firmware's."""

    def __init__(self):
        self.hub, self.now, self.replies = Conversation(Native()), 0, bytearray()
        self.device = Link(self.replies.extend)

    def exchange(self, view, rounds=2):
        for _ in range(rounds):
            self.device.receive(self.hub.speak(view, self.now), self.now * 1000)
            self.deliver()

    def deliver(self):
        data = bytes(self.replies)
        self.replies.clear()
        return self.hub.hear(data, self.now)


@pytest.fixture
def pair():
    pair = Pair()
    pair.exchange(ASKING)
    return pair


def test_one_update_is_in_flight_then_only_the_newest_then_heartbeats(pair):
    pair.device.receive(pair.hub.speak(View("working"), 0), 0)
    assert pair.hub.speak(View("error"), 0) == b""
    pair.deliver()
    pair.exchange(View("done"))
    assert pair.device.view["state"] == "done"
    assert (pair.hub.speak(View("done"), 4.9), pair.hub.due) == (b"", 5)
    assert messages(pair.hub.speak(View("done"), 5))[0]["state"] == "done"


def test_with_no_reply_it_resends_then_is_disconnected_and_greets_ever_more_slowly(pair):
    said = []
    for _ in range(10):
        now = pair.hub.due
        (message,) = messages(pair.hub.speak(ASKING, now))
        said.append((now, message["t"], pair.hub.connected))
    assert said[:3] == [(5, "show", True), (7, "show", True), (9, "show", True)]
    assert said[3:] == [(now, "hello", False) for now in (11, 12, 14, 18, 26, 42, 58)]
    assert pair.hub.problem == NO_REPLY
    pair.device.answer("allow")
    assert pair.deliver() == []


def test_a_restart_gets_a_new_number_and_everything_again(pair):
    old = pair.device.conn
    pair.replies += b"ESP-ROM:esp32s3\r\nrst:0x1 (POWERON)\xff\x00" + b"x" * 9000
    pair.device.reset()
    pair.deliver()
    assert not pair.hub.connected
    pair.exchange(ASKING)
    assert pair.device.request == (old % protocol.MAX_NUMBER + 1, "one")
    pair.replies += frame(t="answer", conn=old, ask="one", verdict="allow")
    pair.replies += frame(t="answer", conn=pair.device.conn, ask="other", verdict="allow")
    pair.device.answer("deny")
    assert pair.deliver() == [Press("one", "deny")]


@pytest.mark.parametrize("dialect", [Native(), Buddy()])
def test_a_console_that_echoes_is_not_a_device(dialect):
    hub = Conversation(dialect)
    hub.hear(hub.speak(View(), 0), 0)
    assert not hub.connected


def test_firmware_of_another_version_is_named():
    hub = Conversation(Native())
    hub.hear(frame(t="welcome", v=2, conn=messages(hub.speak(View(), 0))[0]["conn"]), 0)
    assert (hub.connected, hub.problem) == (False, OTHER_VERSION)


@given(st.lists(st.sampled_from(["ask", "clear", "press", "lose", "restart", "wait", "talk"])))
def test_whatever_is_lost_an_answer_is_for_what_was_shown_and_the_ends_agree_again(events):
    pair, view, pressed = Pair(), View(), []
    for number, event in enumerate(events):
        if event in ("ask", "clear"):
            view = View("waiting", ask=str(number)) if event == "ask" else View()
            pair.device.receive(pair.hub.speak(view, pair.now), pair.now * 1000)
        elif event == "press" and pair.device.request:
            pressed.append(pair.device.request[1])
            pair.device.answer("allow")
        elif event == "lose":
            pair.replies.clear()
            pair.hub.speak(view, pair.now)
        elif event == "restart":
            pair.device.reset()
        elif event == "wait":
            pair.now += 3
        else:
            assert all(answer.approval in pressed for answer in pair.deliver())
            pair.exchange(view)
    pair.now += 20
    pair.exchange(view, rounds=5)
    assert pair.hub.connected
    assert (pair.device.view["state"], pair.device.view["ask"]) == (view.state, view.ask)


@given(st.lists(st.binary(max_size=40) | st.just(b"\n"), max_size=30))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    lines, data = protocol.Lines(30), b"".join(chunks)
    expected = [line for line in data.split(b"\n")[:-1] if 0 < len(line) <= 30]
    assert [line for chunk in chunks for line in lines.feed(chunk)] == expected


@pytest.fixture
def buddy():
    hub = Conversation(Buddy())
    assert messages(hub.speak(View(), 0)) == [{"cmd": "status"}]
    hub.hear(b"buddy: booted\r\n" + b"[" * 1000 + b"\n\xff\n" + STATUS, 0)
    return hub


def prompt(buddy, view, now):
    snapshot, _ = messages(buddy.speak(view, now))
    buddy.hear(STATUS, now)
    return snapshot.get("prompt")


def test_a_buddy_gets_snapshots_and_its_answer_must_name_this_connection(buddy):
    view = View("waiting", "codex", "api", (1, 0, 0, 2, 1), ask="one", tool="Bash")
    snapshot, _ = messages(buddy.speak(view, 0))
    asked = snapshot.pop("prompt")
    assert snapshot == {
        "total": 5,
        "running": 2,
        "waiting": 2,
        "completed": False,
        "msg": "api waiting",
    }
    assert (asked["tool"], asked["hint"]) == ("Bash", "codex api")
    buddy.hear(STATUS, 0)
    assert prompt(buddy, view, 5) == asked
    replies = [("one", "once"), ("0-one", "once"), (asked["id"], "always"), (asked["id"], "")]
    replies += [(asked["id"], "deny"), (asked["id"], "once")]
    data = b"".join(frame(cmd="permission", id=id, decision=choice) for id, choice in replies)
    assert buddy.hear(data, 5) == [Press("one", "deny"), Press("one", "allow")]
    assert "prompt" not in messages(buddy.farewell())[0]


def test_a_buddy_shows_nothing_for_a_second_between_two_requests(buddy):
    second = View("waiting", "codex", ask="two", tool="Edit")
    assert prompt(buddy, ASKING, 0)["tool"] == "Bash"
    assert prompt(buddy, second, 2) is None
    assert (buddy.speak(second, 2.9), buddy.due) == (b"", 3)
    assert prompt(buddy, second, 3)["tool"] == "Edit"
