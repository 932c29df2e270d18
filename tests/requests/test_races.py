"""Answers race the keyboard and the next request. None may land on another than its own."""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ding.session import control, wire
from petbridge.sessions import dialogs
from tests.support import menus
from tests.support.caller import Caller
from tests.support.hooks import bash_call
from tests.support.requests import Person
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

RACES = 150
SESSIONS = 5


def race_by_keys(machine, seed):
    """Gives who won each round."""
    name, record, chance = f"menus-{seed}", machine.root / f"chosen-{seed}", random.Random(seed)
    person, rounds = Person(machine), RACES // SESSIONS
    record.touch()
    program = [sys.executable, menus.__file__, str(record), str(rounds), str(seed)]
    machine.run("pty", "run", "-d", "--name", name, "--", *program)

    def chosen(count):
        wait_until(lambda: len(record.read_text().splitlines()) >= count, f"choice {count}")
        return record.read_text().splitlines()

    def fresh():
        return [r for r in person.listed(name) if r["answerable"] and r["id"] not in used]

    used, expected = set(), []
    with control.Connection(machine.state, name) as host, ThreadPoolExecutor(1) as other:

        def press_2():
            host.ask(wire.Send((("text", "2"),)), wire.Done)
            expected.append("From the keyboard")

        while len(expected) < rounds:
            [request] = wait_until(fresh, lambda: f"a new request in {person.listed(name)}")
            used.add(request["id"])
            label, before = chance.choice(["Keep", "Left", "Right"]), len(expected)
            order = chance.choice(["alone", "keyboard", "next", "both"])
            if order == "both" and before + 2 <= rounds:
                status = other.submit(person.tries, request, label)
                time.sleep(chance.random() * 0.2)
                press_2()
                # If the answer won, the key fell on the next menu, as a person's late key would.
                expected[before:before] = [label] * (status.result() == 200)
            elif order in ("keyboard", "next"):
                press_2()
                if order == "next" and len(expected) < rounds:
                    wait_until(fresh)
                assert person.tries(request, label) in (404, 409)
            elif person.tries(request, label) == 200:
                expected.append(label)
                assert person.tries(request, "Left") in (404, 409)
            else:
                # The last round's key had closed it, or a busy machine moved the mark too slowly.
                used.remove(request["id"])
            assert chosen(len(expected)) == expected
    return expected


def test_keys_land_only_on_the_dialog_that_was_answered(machine, start_inner_hub, monkeypatch):
    monkeypatch.setattr(dialogs, "SETTLE_SECONDS", 0.02)
    start_inner_hub()
    with ThreadPoolExecutor(SESSIONS) as pool:
        runs = pool.map(lambda seed: race_by_keys(machine, seed), range(SESSIONS))
        won = [winner for run in runs for winner in run]
    assert len(won) == RACES
    assert set(won) == set(menus.OPTIONS)


def test_a_channel_carries_an_answer_only_to_its_own_request(machine, start_inner_hub):
    hub, person, chance = start_inner_hub(), Person(machine), random.Random(15)
    caller = Caller(machine)
    caller.hook("UserPromptSubmit")
    hub.wait_for("shop", channel="mod")
    same = bash_call("PermissionRequest", session_id=caller.conversation)
    waiting, expected = [], {}

    def ask(number):
        known = {request["id"] for request in person.listed()}
        caller.ask(str(number), same)
        [new] = [request for request in person.listed() if request["id"] not in known]
        waiting.append((str(number), new))

    with ThreadPoolExecutor(1) as other:
        ask("first")
        for round in range(RACES):
            if overlaps := chance.random() < 0.5:
                ask(round)
            number, request = waiting.pop(chance.randrange(len(waiting)))
            order = chance.choice(["alone", "late", "both"])
            if order != "late":
                status = other.submit(person.tries, request, "deny", reason=number)
                time.sleep(chance.random() * 0.01)
            if order != "alone":
                caller.answer_at_the_keyboard(number)
            if not overlaps:
                ask(round)
            if order == "late":
                status = other.submit(person.tries, request, "deny", reason=number)
            assert (
                status.result() in {"alone": [200], "late": [404], "both": [200, 404, 409]}[order]
            )
            expected[number] = number if status.result() == 200 else "keyboard"
            assert [request["id"] for request in person.listed()] == [waiting[0][1]["id"]]
    assert caller.answers == expected
