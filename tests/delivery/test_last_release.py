"""A session that the last release started, under today's hub."""

import pytest

from tests.support.last_release import last_release
from tests.support.stand_in import StandIn
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_it_gets_its_mail_and_says_why_it_gets_no_prompt(machine, start_inner_hub):
    with last_release(machine):
        bob = StandIn(machine)
    hub = start_inner_hub()
    hub.wait_for("bob", channel="keys")

    prompt = hub.prompt("bob", "hello")
    filename = machine.run("msg", "send", "bob", "-m", "hi").stdout.strip()

    wait_until(bob.notices)
    wait_until(lambda: "earlier petbridge" in hub.held(prompt), lambda: hub.held(prompt))
    assert [filename in notice for notice in bob.notices()] == [True]
