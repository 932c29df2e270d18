"""Delays, quiet hours, backoff and bursts, at their real values on a clock that jumps."""

import json
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from itertools import pairwise

import pytest
import trio

from petbridge.core.agents import Agent, State
from petbridge.core.requests import Content
from petbridge.flow.upkeep import raise_deferred
from petbridge.sinks import http
from petbridge.sinks.kind import Failed
from tests.sinks.wired import wired_sinks

PHONE = '[[sink]]\nkind = "ntfy"\nurl = "http://127.0.0.1:1/topic"\n'
WEBHOOK = '[[sink]]\nkind = "webhook"\nurl = "http://127.0.0.1:1"\n'
REACHABLE = '[bridge]\npublic_url = "https://hub.example"\n'
EVENING = datetime(2030, 1, 15, 21, 0).timestamp()
HOUR = 3600


class Wire:
    """Stands in for every sink's server."""

    def __init__(self):
        self.calls = []
        self.failures = []
        self.takes = 0

    async def call(self, method, path, body=b"", key=""):
        self.calls.append((trio.current_time(), json.loads(body) if body else "clear"))
        await trio.sleep(self.takes)
        if self.failures:
            raise self.failures.pop(0)

    def times(self):
        return [round(at) for at, _ in self.calls]

    def messages(self):
        return [body if body == "clear" else body["message"] for _, body in self.calls]


@pytest.fixture
def wire(monkeypatch):
    wire = Wire()
    monkeypatch.setattr(http.Server, "call", wire.call)
    return wire


@pytest.fixture
def start(open_hub, wire):
    def start(nursery, config):
        context = open_hub(config)
        context.intake.clock = lambda: EVENING + trio.current_time()
        for service in [
            *wired_sinks(context).services().values(),
            partial(raise_deferred, context),
        ]:
            nursery.start_soon(service)
        return context

    return start


def move(context, state):
    agent = Agent(key="hook:a", name="api", source="codex", state=state, moment="1")
    with context.intake.change() as change:
        change.observe(agent, "hook")
    return agent


def fail(context, message="broke"):
    context.intake.post([{"status": "error", "message": message}])


@pytest.mark.parametrize(("answered_at", "expected"), [(29, []), (31, ["broke", "clear"])])
async def test_the_push_depends_on_time_unanswered(
    start, nursery, wire, autojump_clock, answered_at, expected
):
    context = start(nursery, PHONE + 'after = "30s"')
    fail(context)
    await trio.sleep(answered_at)
    context.intake.acknowledge(list(context.board.unread))
    await trio.sleep(HOUR)
    assert wire.messages() == expected
    assert wire.times() == [30, 31][: len(expected)]


@pytest.mark.parametrize(
    ("answered_at", "expected"), [(20, []), (40, ["Asks to use Bash", "clear"])]
)
async def test_nobody_counts_as_present_until_they_answer(
    start, nursery, wire, autojump_clock, answered_at, expected
):
    context = start(nursery, REACHABLE + PHONE + 'after = "30s"\napprovals = true')
    with ExitStack() as present:
        present.enter_context(context.board.subscribe())
        present.enter_context(context.requests.approver("device"))
        present.enter_context(context.requests.approver("dashboard"))
        with context.requests.ask(move(context, State.WAITING), "Bash", Content("rm -rf build")):
            await trio.sleep(answered_at)
        move(context, State.WORKING)
        await trio.sleep(HOUR)
    assert wire.messages() == expected


async def test_the_delay_and_what_was_sent_survive_a_restart(start, wire, autojump_clock):
    async def run_for(seconds, action):
        async with trio.open_nursery() as nursery:
            action(start(nursery, PHONE + 'after = "30s"'))
            nursery.cancel_scope.deadline = trio.current_time() + seconds

    await run_for(20, fail)
    await run_for(20, lambda context: None)
    await run_for(20, lambda context: context.intake.acknowledge(list(context.board.unread)))
    assert (wire.times(), wire.messages()) == ([30, 40], ["broke", "clear"])


async def test_a_push_that_is_answered_on_its_way_is_taken_back(
    start, nursery, wire, autojump_clock
):
    context, wire.takes = start(nursery, PHONE), 4
    fail(context)
    await trio.sleep(2)
    context.intake.acknowledge(list(context.board.unread))
    await trio.sleep(HOUR)
    assert wire.messages() == ["broke", "clear"]


async def test_quiet_hours_hold_what_stays_unread_and_hold_no_request(
    start, nursery, wire, autojump_clock
):
    context = start(nursery, REACHABLE + PHONE + 'quiet = "22:00-07:00"\napprovals = true')
    fail(context, "evening")
    await trio.sleep(1)
    assert context.requests.approvers == {"ntfy": 1}
    await trio.sleep(2 * HOUR - 1)
    assert not context.requests.approvers
    fail(context, "seen at night")
    context.intake.acknowledge(list(context.board.unread))
    fail(context, "for the morning")
    await trio.sleep(12 * HOUR)
    assert wire.messages() == ["evening", "clear", "for the morning"]
    assert wire.times() == [0, 2 * HOUR, 10 * HOUR]
    assert context.requests.approvers == {"ntfy": 1}


async def test_a_delayed_robot_hears_only_of_states_that_last(start, nursery, wire, autojump_clock):
    context = start(nursery, WEBHOOK.replace("webhook", "xiaozhi") + 'after = "30s"')
    move(context, State.WAITING)
    await trio.sleep(10)
    move(context, State.WORKING)
    await trio.sleep(HOUR)
    assert wire.messages() == ["api is working"]


async def test_backoff_grows_with_jitter_and_retry_after_outranks_it(
    start, nursery, wire, autojump_clock
):
    context = start(nursery, WEBHOOK)
    wire.failures = [*[Failed("down")] * 10, Failed("busy", wait=120)]
    fail(context, "first")
    await trio.sleep(5)
    fail(context, "second")
    await trio.sleep(HOUR)
    assert wire.messages() == ["first"] * 12 + ["second"]
    gaps = [later - earlier for (earlier, _), (later, _) in pairwise(wire.calls)]
    for gap, longest in zip(gaps, [0.5, 1, 2, 4, 8, 16, 30, 30, 30, 30], strict=False):
        assert longest / 2 <= gap <= longest + 0.1
    assert len(set(gaps[6:10])) == 4
    assert round(gaps[10]) == 120


async def test_a_slow_receiver_gets_longer_instead_of_repeats_for_ever(
    start, nursery, wire, autojump_clock
):
    context, wire.takes = start(nursery, WEBHOOK), 2
    fail(context)
    await trio.sleep(HOUR)
    assert wire.messages() == ["broke", "broke"]


async def test_a_flood_stays_within_ntfys_rate_and_a_request_still_goes_alone(
    start, nursery, wire, autojump_clock
):
    context = start(nursery, REACHABLE + PHONE + "approvals = true")
    for number in range(600):
        fail(context, f"number {number}")
        await trio.sleep(0.5)
    with context.requests.ask(move(context, State.WAITING), "Bash", Content("")):
        await trio.sleep(2)
    assert "Asks to use Bash" in wire.messages()
    await trio.sleep(60)
    pushes = [body for _, body in wire.calls]
    assert len(pushes) <= 8 + 320 / 10
    counts = [push["title"].split()[0] for push in pushes]
    assert sum(int(count) if count.isdecimal() else 1 for count in counts) == 601

    context.intake.acknowledge(list(context.board.unread))
    await trio.sleep(60)
    assert wire.messages().count("clear") == len(pushes)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("9" * 30, 3600),
        *[(junk, 0) for junk in ("", "-1", "soon", "Thu, 01 Jan 1970 00:00:00 GMT")],
    ],
)
def test_retry_after(header, seconds):
    with pytest.raises(Failed) as failure:
        http.check_status(429, {b"retry-after": header.encode()}, now=100)
    assert (type(failure.value), failure.value.wait) == (Failed, seconds)


async def test_what_was_sent_is_not_sent_again_while_the_disk_is_full(
    start, nursery, wire, autojump_clock
):
    context, wire.takes = start(nursery, WEBHOOK), 0.5
    fail(context)
    context.db.execute("PRAGMA query_only = ON")
    await trio.sleep(600)
    context.db.execute("PRAGMA query_only = OFF")
    fail(context, "later")
    await trio.sleep(5)
    assert wire.messages() == ["broke", "later"]
