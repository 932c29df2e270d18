"""A request that a hook opened before the agent's channel had connected."""

import pytest

from tests.hooks.test_holding import approver
from tests.support.caller import Caller
from tests.support.hooks import bash_call, reply_of, start_hook
from tests.support.requests import Person
from tests.support.waiting import wait_until

ASKED = bash_call("PermissionRequest", "make clean")


@pytest.fixture
def held(machine, hub):
    """The hook, which waits for an answer, and its request."""
    with approver(hub):
        hook = start_hook(machine, "claude-code", ASKED)
        yield hook, Person(machine).sees("permission", "make clean")


def ask_by_channel(machine, hub, body):
    caller = Caller(machine)
    wait_until(lambda: hub.agents()[0]["channel"] == "mod")
    caller.ask("p", body)
    return caller


def test_it_keeps_its_id_and_notification_and_the_channel_answers_it(machine, hub, held):
    (hook, request), person = held, Person(machine)
    notified = wait_until(lambda: hub.get("/notifications")["notifications"])
    caller = ask_by_channel(machine, hub, ASKED)
    assert person.listed() == [request]
    assert hub.get("/notifications")["notifications"] == notified
    person.answers(request, "deny", reason="not now")
    assert (caller.answers, reply_of(hook)) == ({"p": "not now"}, None)


def test_its_hook_answers_it_if_the_channel_goes_again(machine, hub, held):
    (hook, request), person = held, Person(machine)
    caller = ask_by_channel(machine, hub, ASKED)
    caller.asking, caller.conversation = {}, ""
    caller.tell()
    wait_until(lambda: hub.agents()[0]["channel"] != "mod")
    person.answers(request, "allow")
    assert reply_of(hook)["hookSpecificOutput"]["decision"] == {"behavior": "allow"}
    assert person.listed() == []


@pytest.mark.parametrize(
    "other", [{"command": "make publish"}, {"dangerouslyDisableSandbox": True}], ids=str
)
def test_its_id_never_answers_another_call_of_the_same_tool(machine, hub, held, other):
    (_, request), person = held, Person(machine)
    caller = ask_by_channel(machine, hub, ASKED | {"tool_input": ASKED["tool_input"] | other})
    assert person.tries(request, "allow") == 404
    assert caller.answers == {}
    assert person.sees("permission")["id"] != request["id"]
