"""Hubs in one process, with snapshots carried by hand: late, twice or not at all."""

from contextlib import aclosing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from petbridge.core.notifications import Notification
from petbridge.core.untrusted import BadInput
from petbridge.flow.context import open_context
from petbridge.peers.mqtt import topics
from petbridge.peers.mqtt.incoming import Incoming, leave_fleet
from petbridge.peers.mqtt.outgoing import Outgoing
from petbridge.peers.ssh.incoming import Incoming as FromLink
from petbridge.peers.ssh.reporting import report_lines
from petbridge.peers.ssh.reports import Hello, Report, decoded
from petbridge.settings.config import parse_settings

NOW = 1_790_000_000


class Member:
    def __init__(self, name, home, config=""):
        self.name = name
        self.context = open_context(parse_settings(f'[bridge]\nname = "{name}"\n{config}'), home)
        self.context.intake.clock = lambda: NOW
        self.board = self.context.board
        self.incoming = Incoming(self.context)
        self.outgoing = Outgoing(self.context, self.incoming)
        self.context.intake.after_commit.append(self.outgoing.note)
        self.retained = {}

    def post(self, message, status="error"):
        self.context.intake.post([{"task": "t", "status": status, "message": message}])

    def publish(self):
        self.outgoing.acks_due = True
        self.retained |= self.outgoing.take()
        return dict(self.retained)

    def receive(self, other, snapshots=None, stored=False):
        for part, payload in (snapshots or other.publish()).items():
            self.incoming.take(other.name, part, payload, stored, 0)

    def hear(self, other, *, age=0, stored=False):
        status = msgspec.json.encode(topics.Presence(True, time=NOW - age))
        self.incoming.take(other.name, topics.STATUS, status, stored, 0)

    def unread(self):
        return sorted(notification.message for notification in self.board.unread.values())

    def states(self):
        return [agent.state for agent in self.board.agents.values()]


@pytest.fixture
def pair(tmp_path):
    members = Member("a", tmp_path / "a"), Member("b", tmp_path / "b")
    yield members
    for member in members:
        member.context.db.close()


def test_a_host_is_live_only_while_its_heartbeat_is_fresh(pair):
    a, b = pair
    a.post("m", "running")
    b.receive(a)
    b.hear(a, age=topics.LOST_AFTER, stored=True)
    assert b.states() == ["unreachable"]
    b.hear(a, age=40, stored=True)
    assert b.states() == ["working"]
    b.incoming.lose(before=4)
    assert b.states() == ["working"]
    b.incoming.lose(before=5)
    assert b.states() == ["unreachable"]
    b.hear(a, age=9999)
    assert b.states() == ["working"]


async def test_a_restart_shows_no_stale_state_and_leaving_forgets(pair):
    a, b = pair
    a.post("m")
    b.hear(a)
    b.receive(a)
    restarted = Member("b", b.context.home)
    restarted.incoming.lose()
    assert (restarted.states(), restarted.unread()) == (["unreachable"], ["m"])
    await leave_fleet(restarted.context)
    assert (restarted.states(), restarted.unread()) == ([], [])
    restarted.context.db.close()


def test_a_broker_s_old_copy_takes_nothing_back(pair):
    a, b = pair
    old = a.publish()
    a.post("m")
    b.receive(a)
    b.receive(a, old, stored=True)
    assert b.unread() == ["m"]


def test_nothing_that_came_from_the_broker_goes_back_to_it(pair):
    a, b = pair
    b.publish()
    a.post("m")
    b.hear(a)
    b.receive(a)
    assert b.outgoing.take() == {}


def test_other_hubs_never_push_out_this_one_s_notifications(pair, tmp_path):
    a, _ = pair
    small = Member("c", tmp_path / "c", "[notifications]\nmax_unread = 2")
    small.post("own")
    for number in range(9):
        a.post(str(number))
    small.receive(a)
    assert len(small.unread()) == 3
    assert "own" in small.unread()
    small.context.db.close()


@given(st.sampled_from(["status", "agents", "acks", "unread/0"]), st.binary(min_size=1))
def test_junk_is_refused(part, payload):
    readers = {"status": topics.read_status, "agents": topics.read_agents, "acks": topics.read_acks}
    with pytest.raises(BadInput):
        readers.get(part, lambda data: topics.read_unread(data, part))(payload)


THREE = st.integers(0, 2)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["post", "ack", "carry"]), THREE, THREE), max_size=25))
def test_whatever_is_missed_the_views_agree_with_nothing_lost_or_doubled(tmp_path_factory, steps):
    members = [Member(name, tmp_path_factory.mktemp(name)) for name in "abc"]
    expected = set()
    for number, (step, first, second) in enumerate(steps):
        member = members[first]
        if step == "post":
            member.post(str(number))
            expected.add(str(number))
        elif step == "ack":
            for read in member.context.intake.acknowledge(list(member.board.unread)[:1]):
                expected.discard(read.message)
        elif first != second:
            member.receive(members[second])
    for _ in range(3):
        for member in members:
            for other in set(members) - {member}:
                member.receive(other)
    for member in members:
        assert member.unread() == sorted(expected)
        assert member.incoming.pending_acks() == []
        feed = member.board.history.feed_after(0, 999)
        raised = [item.id for _, item in feed if isinstance(item, Notification)]
        cleared = len(raised) - len(expected)
        assert member.board.seq == member.board.history.event_count() + len(raised) + cleared
        member.context.db.close()


@pytest.mark.parametrize("broker_first", [True, False])
async def test_a_host_that_is_also_linked_is_listed_once(pair, broker_first):
    far, near = pair
    link = FromLink(near.context, "box")
    near.incoming = Incoming(near.context, lambda: {link.remembered.fleet_name})
    far.post("m")

    def hosts():
        return [each.host for each in (*near.board.agents.values(), *near.board.unread.values())]

    if broker_first:
        near.receive(far)
        assert hosts() == ["a", "a"]
    async with aclosing(report_lines(far.context, None)) as lines:
        report = decoded(await anext(lines), Report[msgspec.Raw])
    link.take(Hello(id="1", version="1", fleet_name="a"), report)
    near.receive(far, far.publish())
    near.hear(far)
    assert hosts() == ["box", "box"]
    await leave_fleet(near.context)
    assert hosts() == ["box", "box"]

    link.forget()
    near.hear(far)
    near.receive(far, far.publish())
    assert hosts() == ["a", "a"]
