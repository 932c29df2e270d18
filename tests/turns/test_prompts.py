import json
import subprocess

import pytest

from ding.errors import UserError
from petbridge.connectors import script
from petbridge.connectors.channel import Refused, Taken
from petbridge.flow.backoff import Backoff
from petbridge.turns import endings, queue, reach, stuck
from tests.support.hooks import bash_call, fire, payload
from tests.support.inner_hub import files_with
from tests.support.machine import PETBRIDGE
from tests.support.stand_in import StandIn
from tests.support.waiting import PATIENCE, wait_until

SECRET = "marker-in-a-prompt"


def test_prompts_wait_for_the_turn_then_go_in_order_and_are_erased(
    machine, start_inner_hub, call_in
):
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop", channel="mod")
    machine.run("status", "shop", "--set", "dnd")
    agent.tell({"type": "state", "state": "working"})
    texts = [f"{SECRET} one", f"{SECRET} withdrawn", f"!{SECRET}\n" + "猫" * 50_000]
    first, second, third = (hub.prompt("shop", text) for text in texts)
    wait_until(lambda: hub.held(first) == "the agent is working")
    assert hub.do(hub.deliveries.queue.prompts) == [first, second, third]
    assert len(files_with(machine.state, SECRET)) == 3
    hub.do(hub.deliveries.withdraw, second.id)

    agent.tell({"type": "state", "state": "idle"})

    assert [hub.delivered(each).vendor_id for each in (first, third)] == ["turn-1", "turn-2"]
    assert agent.taken == [texts[0], texts[2]]
    wait_until(lambda: files_with(machine.state, SECRET) == [])
    with pytest.raises(UserError, match="delivered"):
        hub.do(hub.deliveries.withdraw, first.id)


@pytest.mark.parametrize("arrived", [True, False], ids=["before the receipt", "before the send"])
def test_a_prompt_goes_once_and_in_order_when_the_hub_is_killed(start_inner_hub, call_in, arrived):
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop", channel="mod")
    agent.outcome, agent.deaf = None, not arrived
    first, second = hub.prompt("shop", "one"), hub.prompt("shop", "two")
    wait_until(lambda: agent.taken or agent.lost)
    agent.outcome, agent.deaf = {"outcome": "taken"}, False
    if arrived:
        agent.play_turn("turn-1")

    hub = start_inner_hub()

    assert [hub.delivered(each).vendor_id for each in (first, second)] == ["turn-1", "turn-2"]
    assert agent.taken == ["one", "two"]


def test_a_retry_with_the_same_id_is_the_same_prompt(start_inner_hub, call_in):
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop")
    hub.delivered(hub.prompt("shop", "one", id="from-a-phone"))
    assert hub.prompt("shop", "one", id="from-a-phone").number == 1
    hub.delivered(hub.prompt("shop", "two"))
    assert agent.taken == ["one", "two"]
    with pytest.raises(UserError, match="id"):
        hub.prompt("shop", "one", id="../../escape")


def test_what_could_never_be_delivered_is_not_accepted(
    machine, start_inner_hub, call_in, monkeypatch
):
    hub, agent = start_inner_hub(), call_in()
    fire(machine, "gemini", payload("SessionStart", session_id="g", cwd="/src/alone"))
    with pytest.raises(UserError, match="starts with /"):
        hub.prompt("shop", " /clear")
    with pytest.raises(UserError, match="pty run"):
        hub.prompt("alone", "hello")
    monkeypatch.setattr(queue, "MAX_OPEN_PROMPTS", 1)
    agent.hook("UserPromptSubmit")
    hub.prompt("shop", "one")
    with pytest.raises(UserError, match="Withdraw"):
        hub.prompt("shop", "two")


def test_a_prompt_keeps_its_name_and_waits_for_its_own_conversation(start_inner_hub, call_in):
    hub, first = start_inner_hub(), call_in("s1")
    first.hook("UserPromptSubmit")
    prompt = hub.prompt("shop", "for the first")
    first.hook("SessionEnd")
    second = call_in("s2")
    hub.wait_for("shop-2", session_id="s2", channel="mod")
    assert "not running" in hub.held(prompt)

    first.hook("SessionStart")

    hub.delivered(prompt)
    assert (first.taken, second.taken) == (["for the first"], [])


def test_a_prompt_that_is_refused_again_and_again_raises_one_notification(
    start_inner_hub, call_in, monkeypatch
):
    monkeypatch.setattr(stuck, "STUCK_SECONDS", 1.2)
    monkeypatch.setattr(reach, "Backoff", lambda *_: Backoff(0.1, 0.1))
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop", channel="mod")
    agent.outcome = {"outcome": "refused", "cause": "it is after Esc", "fix": "Submit one."}
    prompt = hub.prompt("shop", SECRET)

    [told] = wait_until(hub.unread)
    assert told.message == "A prompt for shop is stuck: it is after Esc. Submit one."
    refusals = agent.refusals
    wait_until(lambda: agent.refusals > refusals + 2)
    assert hub.unread() == [told]

    agent.outcome = {"outcome": "taken"}
    hub.delivered(prompt)
    wait_until(lambda: told not in hub.unread())


def test_an_interrupt_goes_by_the_channel_and_only_into_a_turn(start_inner_hub, call_in):
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop", channel="mod")
    assert hub.interrupt("shop") == Refused("it is not in a turn")
    agent.tell({"type": "state", "state": "working"})
    assert (hub.interrupt("shop"), agent.interrupts) == (Taken(), 1)


@pytest.mark.slow
def test_by_keys_a_prompt_waits_out_a_draft_and_goes_to_no_later_session(machine, start_inner_hub):
    hub, bob = start_inner_hub(), StandIn(machine, "bob", "--channel", "keys")
    hub.wait_for("bob", channel="keys", source="claude-code")
    for text in ("!rm x", "long " * 200):
        with pytest.raises(UserError, match="cannot take"):
            hub.prompt("bob", text)
    bob.type("half")
    prompts = [hub.prompt("bob", text) for text in ("one\ntwo", "look at @file")]
    wait_until(lambda: "draft" in hub.held(prompts[0]))
    bob.type("\x15")
    hub.delivered(prompts[1])
    assert [(each["into"], each["text"]) for each in bob.pastes()] == [
        ("box", "one\ntwo"),
        ("box", "look at @file "),
    ]

    bob.type("half")
    left_over = hub.prompt("bob", "for the old one")
    machine.run("pty", "restart", "bob")
    wait_until(lambda: "not running" in hub.held(left_over))
    hub.wait_for("bob", source="claude-code")
    hub.delivered(hub.prompt("bob", "for the new one"))
    assert bob.notices()[2:] == ["for the new one"]


@pytest.mark.parametrize("turn", ["t1", ""])
def test_a_typed_prompt_is_delivered_when_only_a_hook_tells_of_its_turn(
    machine, start_inner_hub, turn
):
    hub = start_inner_hub()
    box = "\x1b]7501;state=idle:app=codex\a\x1b[?2004h› \x1b[2mAsk Codex to do anything\x1b[3G"
    hook = json.dumps(payload("UserPromptSubmit", turn_id=turn))
    # It never draws again.
    program = 'stty raw -echo; printf "$1"; head -c 1 >keys; echo "$2" | sh "$3" codex; cat >keys'
    command = ("sh", "-c", program, "sh", box, hook, script.install(machine.state))
    machine.run("pty", "run", "-d", "--name", "bob", "--channel", "keys", "--", *command)
    hub.wait_for("bob", channel="keys", source="codex")

    prompt = hub.prompt("bob", "go")
    hub.delivered(prompt)
    assert hub.do(hub.deliveries.queue.prompts) == []


def test_wait_does_not_call_a_prompt_done_that_was_taken_and_never_began(
    machine, start_inner_hub, call_in, monkeypatch
):
    monkeypatch.setattr(endings, "RECEIPT_SECONDS", 0)
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop", channel="mod")
    agent.begins_turns = False
    hub.delivered(hub.prompt("shop", "lost"))
    result = machine.run("wait", "shop", check=False)
    assert (result.returncode, "nothing says how" in result.stdout) == (1, True)


def test_wait_waits_for_a_prompt_that_is_taken_and_slow_to_begin(machine, start_inner_hub, call_in):
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop", channel="mod")
    agent.begins_turns = False
    hub.delivered(hub.prompt("shop", "slow"))
    assert machine.run("wait", "shop", "--timeout=100ms", check=False).returncode == 124
    agent.hook("UserPromptSubmit", prompt_id="turn-1")
    agent.hook("Stop", prompt_id="turn-1")
    assert machine.run("wait", "shop").stdout == "shop is done.\n"


def test_a_prompt_that_waits_shows_what_the_agent_asks_and_how_to_answer(
    machine, start_inner_hub, call_in
):
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop", channel="mod")
    agent.begins_turns = False
    command = (PETBRIDGE, "prompt", "shop", "clean up", "--wait")
    waiting = machine.spawn(*command, stderr=subprocess.PIPE, text=True)
    agent.wait_for(1)
    agent.hook("UserPromptSubmit", prompt_id="turn-1")
    agent.ask("r1", bash_call("PermissionRequest", "rm -r build"))
    said = waiting.communicate(timeout=PATIENCE)[1]
    assert (waiting.returncode, "rm -r build" in said, "petbridge answer" in said) == (
        3,
        True,
        True,
    )


def test_wait_shows_what_the_agent_asks(machine, start_inner_hub, call_in):
    hub, agent = start_inner_hub(), call_in()
    hub.wait_for("shop", channel="mod")
    agent.ask("r1", bash_call("PermissionRequest", "rm -r build"))
    hub.wait_for("shop", state="waiting")
    result = machine.run("wait", "shop", check=False)
    assert (result.returncode, "about `rm -r build" in result.stdout) == (3, True)
