"""What keys make of a session's state, with a session host that only records what it is asked."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.session import control, wire
from ding.session.info import SessionInfo, TypedPrompt
from petbridge.connectors import registry
from petbridge.connectors.channel import Delivery, Refused, Taken, Uncertain
from petbridge.core.agents import State
from petbridge.core.hook_turns import HookTurn
from petbridge.core.ids import new_id
from petbridge.core.witnesses import Case, Claim, Witness
from petbridge.flow.signals import Signal
from petbridge.turns.keys import Keys, Typing
from petbridge.witness.record import AgentRecord

STARTED = 1000
EARLIER, SENT, LATER = (new_id(STARTED + seconds) for seconds in (1, 2, 3))
SESSION = SessionInfo("bob", (), "", "bob", "", pid=1, started=STARTED)
AT_WORK = Case(State.WORKING, Witness.SCREEN)


class Host:
    """`on_ask` is what the program does about a request."""

    def __init__(self):
        self.case, self.session, self.source = AT_WORK, SESSION, "unknown"
        self.asked, self.on_ask, self.changed = [], lambda: None, Signal()
        self.keys = Keys(Path(), self.look, self.changed)

    def look(self):
        about = {"key": "k", "name": "bob", "source": self.source, "first": 1, "seen": 1}
        return AgentRecord(case=self.case, **about), self.session

    def ask(self, request, _):
        self.asked.append(request)
        self.on_ask()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    async def without_a_thread(function, *arguments, **_):
        return function(*arguments)

    host = Host()
    monkeypatch.setattr(control, "Connection", lambda *_: host)
    monkeypatch.setattr(trio.to_thread, "run_sync", without_a_thread)
    return host


@pytest.mark.parametrize(
    ("session", "outcome"),
    [
        (replace(SESSION, prompt=TypedPrompt(SENT, taken=True)), Taken),
        (replace(SESSION, prompt=TypedPrompt(EARLIER, taken=True)), Refused),
        (replace(SESSION, prompt=TypedPrompt(SENT)), Uncertain),
        (replace(SESSION, prompt=TypedPrompt(LATER, taken=True)), Uncertain),
        (replace(SESSION, started=STARTED + 5), Uncertain),
        (None, Uncertain),
    ],
    ids=["taken", "never typed", "typed only", "a later one", "restarted", "ended"],
)
async def test_a_prompt_is_typed_again_only_if_it_certainly_never_was(
    host, autojump_clock, session, outcome
):
    host.session = session
    assert isinstance(await host.keys.recall(SENT), outcome)


async def test_a_prompt_that_began_no_turn_is_not_called_taken(host, autojump_clock):
    host.session = replace(SESSION, prompt=TypedPrompt(EARLIER, taken=True))
    assert isinstance(await host.keys.deliver(Delivery(SENT, "go")), Uncertain)
    assert [each.text for each in host.asked] == ["go"]


async def test_a_prompt_that_the_gate_refuses_keeps_its_place(host, autojump_clock):
    def refuse():
        raise UserError("a draft is in the box")

    host.on_ask = refuse
    outcome = await host.keys.deliver(Delivery(SENT, "go"))
    assert outcome == Refused("a draft is in the box", later=True)


@pytest.mark.parametrize(("told", "receipt"), [("new", "new"), ("old", "")])
async def test_a_receipt_waits_for_the_new_turns_id_and_never_has_the_last_ones(
    host, autojump_clock, nursery, told, receipt
):
    async def hook_arrives():
        await trio.testing.wait_all_tasks_blocked()
        host.case = replace(host.case, turn=HookTurn(State.WORKING, told))
        host.changed.fire()

    hooks = Claim(Witness.HOOKS, State.DONE, "Stop", 1, 1)
    host.case = Case(State.DONE, hooks=hooks, turn=HookTurn(State.DONE, "old"), order=1)
    host.session = replace(SESSION, prompt=TypedPrompt(SENT, taken=True))
    nursery.start_soon(hook_arrives)
    assert await host.keys.deliver(Delivery(SENT, "go")) == Taken(receipt)


@pytest.mark.parametrize(
    ("case", "session", "cause"),
    [
        (AT_WORK, replace(SESSION, view="dialog"), "dialog"),
        (Case(State.WAITING, Witness.HOOKS), SESSION, "dialog"),
        (Case(), SESSION, "nothing shows"),
        (AT_WORK, None, "ended"),
    ],
)
async def test_esc_is_pressed_only_in_a_turn_with_no_dialog(
    host, autojump_clock, case, session, cause
):
    host.case, host.session = case, session
    assert cause in (await host.keys.interrupt()).cause
    assert host.asked == []


@pytest.mark.parametrize(("needs", "outcome"), [(1, Taken), (2, Taken), (3, Uncertain)])
async def test_esc_is_pressed_again_only_while_the_turn_goes_on(
    host, autojump_clock, needs, outcome
):
    def stop_at_last():
        if len(host.asked) == needs:
            host.case = Case(State.IDLE, Witness.SCREEN)

    host.on_ask = stop_at_last
    assert isinstance(await host.keys.interrupt(), outcome)
    assert host.asked == [wire.Send((("key", "escape"),), by_agent=True)] * min(needs, 2)


@pytest.mark.parametrize(("screen", "presses"), [("> half a thought", []), (">", ["\x03"])])
async def test_a_programs_own_interrupt_key_is_not_pressed_over_a_draft(
    host, autojump_clock, monkeypatch, screen, presses
):
    profile = SimpleNamespace(interrupt="\x03", draft_in_turn=r"> \S")
    monkeypatch.setattr(registry, "find", lambda _: SimpleNamespace(profile=lambda: profile))
    monkeypatch.setattr(control, "peek", lambda *_: f"working\n{screen}")
    await host.keys.interrupt()
    assert host.asked == [wire.Send((("text", key),), by_agent=True) for key in presses]


def test_a_path_is_not_typed_to_a_program_that_would_run_it_as_a_command():
    for connector in registry.every():
        objection = Typing(connector.name).objection(Delivery("", "/src/a.py is broken"))
        assert ("runs a command" not in objection) is connector.types_paths_as_text
