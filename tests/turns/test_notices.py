import json

import pytest

from petbridge.client.spool import hub_spool
from petbridge.connectors.channel import ChannelKind
from petbridge.turns import stuck
from tests.support.caller import Caller
from tests.support.hooks import fire, history, payload
from tests.support.waiting import wait_until


def send(machine, to="shop"):
    result = machine.run("msg", "send", to, "-m", "the body")
    return result.stdout.strip(), result.stderr


def row(hub, name="shop"):
    return next((agent for agent in hub.agents() if agent["name"] == name), {})


def wait_for_channel(hub, channel, name="shop"):
    wait_until(lambda: row(hub, name).get("channel") == channel, hub.agents)


def test_mail_wakes_an_agent_outside_a_session_once_its_turn_has_ended(machine, hub, call_in):
    agent = call_in()
    wait_for_channel(hub, "mod")
    agent.hook("UserPromptSubmit")
    filename, note = send(machine)
    assert "held: the agent is working" in note

    assert agent.hook("Stop") is None

    [notice] = agent.wait_for(1)
    assert filename in notice
    assert "the body" not in notice
    assert "Channel: mod" in machine.run("explain", "shop").stdout
    assert "mod answers, and is in use" in machine.run("doctor", check=False).stdout


def test_mail_that_waits_when_it_starts_outside_a_session_wakes_it(machine, hub):
    filename, _ = send(machine, "bob")
    listing = fire(machine, "claude-code", payload("SessionStart"), {"ST_AGENT": "bob"})
    assert filename in str(listing)

    agent = Caller(machine)

    assert [filename in notice for notice in agent.wait_for(1)] == [True]
    agent.leave()


@pytest.mark.slow
@pytest.mark.parametrize("arrived", [True, False], ids=["before the receipt", "before the send"])
def test_mail_is_announced_once_when_the_hub_is_killed(machine, hub, call_in, arrived):
    agent = call_in()
    wait_for_channel(hub, "mod")
    agent.outcome, agent.deaf = None, not arrived
    first, _ = send(machine)
    wait_until(lambda: agent.taken or agent.lost)
    hub.kill()
    agent.outcome, agent.deaf = {"outcome": "taken"}, False
    if arrived:
        agent.play_turn("turn-1")
    second, _ = send(machine)

    machine.start_hub()

    wait_until(lambda: second in "".join(agent.taken), lambda: agent.taken)
    assert ["".join(agent.taken).count(name) for name in (first, second)] == [1, 1]


def test_after_a_refusal_the_next_channel_announces_it(machine, hub, call_in):
    agent = call_in()
    wait_for_channel(hub, "mod")
    agent.outcome = {"outcome": "refused", "cause": "after Esc"}
    filename, _ = send(machine)
    wait_until(lambda: row(hub)["mail"]["held"] == "after Esc", hub.agents)

    wait_until(lambda: filename in (agent.hook("Stop") or {}).get("reason", ""))


def test_after_an_uncertain_send_no_other_channel_repeats_it(machine, hub, call_in):
    agent = call_in()
    wait_for_channel(hub, "mod")
    agent.outcome = None
    send(machine)
    agent.wait_for(1)
    assert agent.hook("Stop") is None
    assert len(agent.taken) == 1


def test_a_channel_that_fails_its_handshake_is_not_used(machine, hub):
    about = {"source": "claude-code", "channel": "mod", "instance": "a", "conversation": "s1"}
    fire(machine, "claude-code", payload("SessionStart"))
    [probe] = hub.post("/channels/poll", about)["commands"]
    news = [{"type": "result", "id": probe["id"], "outcome": "refused"}]
    hub.post("/channels/tell", about | {"news": news})
    filename, _ = send(machine)

    assert filename in fire(machine, "claude-code", payload("Stop"))["reason"]
    assert "mod: it has not connected" in machine.run("doctor", check=False).stdout
    assert hub.tcp.post("/channels/poll", json=about).status_code == 403
    assert hub.socket.post("/channels/poll", json=about | {"source": "x"}).status_code == 404


def test_tool_calls_come_by_the_channel_while_it_and_the_hub_live(machine, hub, call_in):
    agent = call_in()
    wait_for_channel(hub, "mod")

    def call(event, tool):
        body = payload(event, tool_name=tool)
        agent.tell({"type": "hook", "payload": body | {"tool_name": f"{tool} by channel"}})
        fire(machine, "claude-code", as_agents_write(body))

    def tools():
        return [event["message"].partition("uses ")[2] for event in history(hub, "message")]

    agent.hook("UserPromptSubmit")
    call("PreToolUse", "first")
    agent.tell({"type": "state", "state": "working"})
    call("PreToolUse", "second")
    assert list(filter(None, tools())) == ["first", "second by channel"]

    agent.tell({"type": "state", "state": "idle"})
    agent.hook("Stop")
    call("PreToolUse", "late")
    assert [each["state"] for each in hub.agents()] == ["done"]

    hub.kill()
    fire(machine, "claude-code", as_agents_write(payload("PreToolUse", tool_name="spooled")))
    assert len(hub_spool(machine.state)) == 1


def as_agents_write(body):
    return json.dumps({"session_id": ""} | body, separators=(",", ":")).encode()


def test_a_disabled_connector_has_no_channel(machine, hub, call_in):
    agent = call_in()
    wait_for_channel(hub, "mod")
    machine.run("agent", "disable", "claude-code")
    agent.tell({"type": "state", "state": "working"})
    send(machine)
    wait_until(lambda: row(hub)["mail"]["held"], hub.agents)
    assert (row(hub)["state"], agent.taken) == ("idle", [])


def test_stuck_mail_raises_one_notification_with_its_cause_and_fix(
    machine, start_inner_hub, monkeypatch
):
    monkeypatch.setattr(stuck, "STUCK_SECONDS", 0.05)
    monkeypatch.setattr(ChannelKind, "launch_seconds", 0)
    hub = start_inner_hub()
    for name in ("resting", "working", "muted"):
        fire(machine, "claude-code", payload("SessionStart", session_id=name, cwd=f"/{name}"))
    fire(machine, "claude-code", payload("UserPromptSubmit", session_id="working"))
    machine.run("status", "muted", "--set", "dnd")
    for name in ("working", "muted", "resting", "resting"):
        send(machine, name)

    [told] = wait_until(hub.unread)
    assert told.message.startswith("Mail for resting is stuck: no channel can start a turn")
    assert "petbridge agent add claude-code" in told.message

    hub = start_inner_hub()
    hub.wait_for("resting", channel="hooks")
    send(machine, "resting")
    assert hub.unread() == [told]
    agent = Caller(machine, "resting")
    agent.wait_for(1)
    wait_until(lambda: not hub.unread())
    agent.leave()
