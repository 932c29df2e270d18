"""What becomes of a command when the channel that calls in goes quiet, reloads or moves on."""

from contextlib import contextmanager

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from petbridge.connectors.channel import Delivery, Refused, Taken, Uncertain
from petbridge.core.ids import new_id
from petbridge.turns.calling import Caller, Callers, Result

LOADED = 1000


class Hub:
    """Stands in for the hub's channels. `lines` are those in use, by conversation."""

    def __init__(self):
        self.lines, self.callers = {}, Callers(self)

    def now(self):
        return LOADED

    def calling_in(self, *_):
        return self

    @contextmanager
    def bound(self, conversation, line):
        self.lines[conversation] = line
        try:
            yield
        finally:
            del self.lines[conversation]

    async def fetch(self, conversation="s1"):
        [command] = await self.callers.poll(caller(conversation))
        return command

    async def answer(self, command, outcome="taken", conversation="s1", **more):
        self.callers.tell(caller(conversation, Result(command.id, outcome, **more)))
        await wait_all_tasks_blocked()


def caller(conversation, *news):
    return Caller("claude-code", "mod", "one", LOADED * 1000, conversation, list(news))


@pytest.fixture
async def hub(nursery):
    hub = Hub()
    nursery.start_soon(hub.callers.run)
    await hub.answer(await hub.fetch())
    return hub


async def outcome_of(call, meanwhile):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(meanwhile)
        return await call


async def test_a_delivery_that_was_never_fetched_may_go_by_another_channel(hub, autojump_clock):
    assert isinstance(await hub.lines["s1"].deliver(Delivery("1", "go")), Refused)
    assert hub.lines == {}


async def test_a_delivery_that_was_fetched_and_never_answered_is_uncertain(hub, autojump_clock):
    outcome = await outcome_of(hub.lines["s1"].deliver(Delivery("1", "go")), hub.fetch)
    assert isinstance(outcome, Uncertain)


async def test_a_recall_that_was_never_fetched_is_uncertain(hub, autojump_clock):
    assert isinstance(await hub.lines["s1"].recall(new_id(LOADED + 1)), Uncertain)


@pytest.mark.parametrize(
    ("said", "outcome"),
    [("taken", Taken()), ("refused", Refused("why")), ("uncertain", Uncertain("why"))],
)
async def test_an_outcome_counts_although_the_caller_has_changed_conversation(
    hub, autojump_clock, said, outcome
):
    async def answer_from_the_next():
        await hub.answer(await hub.fetch(), said, "s2", cause="why")

    delivering = hub.lines["s1"].deliver(Delivery("1", "go"))
    assert await outcome_of(delivering, answer_from_the_next) == outcome
    await hub.answer(await hub.fetch("s2"), conversation="s2")
    assert list(hub.lines) == ["s2"]


async def test_a_caller_that_was_reloaded_is_not_believed_about_an_earlier_delivery(
    hub, autojump_clock
):
    outcome = await hub.lines["s1"].recall(new_id(LOADED - 1))
    assert outcome == Uncertain("its channel was reloaded after the delivery")


async def test_a_command_that_was_given_up_on_is_not_fetched_later(hub, autojump_clock):
    with trio.move_on_after(1):
        await hub.lines["s1"].deliver(Delivery("1", "go"))
    assert await hub.callers.poll(caller("s1")) == []
    assert list(hub.lines) == ["s1"]
