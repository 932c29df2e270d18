import pytest
import trio

from petbridge.turns import deliverer, endings
from tests.support.caller import Caller
from tests.turns.desk import NOW, Desk


@pytest.fixture
def call_in(machine):
    """Makes an agent in the folder `shop`, outside any session, whose channel calls in."""
    callers = []

    def call_in(conversation="s1"):
        callers.append(Caller(machine, conversation))
        callers[-1].hook("SessionStart")
        return callers[-1]

    yield call_in
    for caller in callers:
        caller.leave()


@pytest.fixture
async def desk(context, nursery, monkeypatch):
    async def without_a_thread(function, *arguments, **_):
        await trio.lowlevel.checkpoint()
        return function(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", without_a_thread)
    context.intake.clock = lambda: NOW + trio.current_time()
    desk = Desk(context, nursery)
    monkeypatch.setattr(deliverer, "WatchedInbox", desk.watch)
    monkeypatch.setattr(deliverer, "Notices", lambda *_: desk)
    monkeypatch.setattr(endings, "history_of", lambda _: desk)
    return desk
