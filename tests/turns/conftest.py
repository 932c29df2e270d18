import pytest

from tests.support.caller import Caller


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
