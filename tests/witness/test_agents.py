"""Processes, sessions, transcripts and mail, with a real hub and agents that only pretend."""

import json

import pytest

from tests.support.hooks import alerts, bash_call, payload, states, unread, wait_for_state
from tests.support.waiting import wait_until

PROMPT, STOP = payload("UserPromptSubmit"), payload("Stop")
RULE = "─" * 40
AT_REST = f"{RULE}\n❯\xa0\n{RULE}\n? for shortcuts\x1b[2;3H"
SPINNING = AT_REST.replace("? for shortcuts", "esc to interrupt")
MENU = "Resume which?\n❯ 1. This one\n  2. That one"


def of(name, body):
    return body | {"session_id": name, "cwd": f"/src/{name}"}


@pytest.mark.slow
def test_the_killed_alert_once_the_idle_just_go_and_no_ghost_returns(machine, hub, fake_agent):
    agents = {name: fake_agent() for name in ("killed", "idle", "alive", "unwatched")}
    for name, agent in agents.items():
        agent.fire(of(name, payload("SessionStart") if name == "idle" else PROMPT))
    agents["killed"].die()
    agents["idle"].die()
    wait_until(
        lambda: states(hub) == {"killed": "error", "alive": "working", "unwatched": "working"}
    )
    assert alerts(hub) == ["error"]

    hub.kill()
    agents["unwatched"].die()
    agents["unwatched"].process.wait()
    brief = fake_agent()
    brief.fire(of("brief", PROMPT))
    brief.fire(of("brief", STOP))
    brief.quit()
    brief.process.wait()
    hub = machine.start_hub()
    wait_until(lambda: states(hub) == {"alive": "working"}, lambda: str(states(hub)))
    assert alerts(hub) == ["error", "completed", "error"]
    agents["alive"].die()
    wait_for_state(hub, "alive", "error")


@pytest.mark.slow
def test_the_screen_of_a_program_that_makes_no_reports(machine, hub, fake_agent):
    agent = fake_agent(session="foo")
    agent.draw(MENU)
    wait_for_state(hub, "foo", "waiting")
    agent.draw(AT_REST)
    wait_for_state(hub, "foo", "idle")

    agent.draw("nothing that a rule knows")
    wait_until(lambda: "not recognised" in machine.run("explain", "foo").stdout)
    agent.fire(PROMPT)
    assert states(hub) == {"foo": "working"}
    agent.draw(AT_REST)
    wait_for_state(hub, "foo", "idle")
    said = {
        w["witness"]: (w["state"], w["won"]) for w in machine.json("explain", "foo")["witnesses"]
    }
    assert (said["hooks"], said["screen"]) == (("working", False), ("idle", True))

    agent.draw(MENU)
    agent.fire(bash_call("PermissionRequest"))
    wait_until(lambda: unread(hub) == ["needs-attention"])
    machine.run("msg", "send", "foo", "-m", "hello")
    wait_until(lambda: "mail held: a dialog is open" in machine.run("ls").stdout)
    assert "1 unread. Held: a dialog is open." in machine.run("explain", "foo").stdout
    agent.draw(AT_REST)
    wait_for_state(hub, "foo", "idle")
    assert unread(hub) == []
    assert "completed" not in alerts(hub)

    agent.draw(SPINNING)
    agent.fire(PROMPT)
    machine.run("pty", "kill", "foo")
    wait_for_state(hub, "foo", None)
    assert "error" not in alerts(hub)


def test_a_session_outlives_an_agent_that_its_shell_started(machine, hub, fake_agent):
    agent = fake_agent(session="foo", in_shell=True)
    agent.fire(PROMPT)
    agent.die()
    wait_for_state(hub, "foo", "error")
    machine.run("ack", "foo")
    wait_until(lambda: [a["sessionId"] for a in hub.agents()] == [""])
    assert alerts(hub) == ["error"]


@pytest.mark.slow
@pytest.mark.parametrize("with_hub", [True, False])
def test_only_an_inboxs_own_agent_is_told_of_its_mail(machine, fake_agent, with_hub):
    hub = machine.start_hub() if with_hub else None
    bob = {"ST_AGENT": "bob"}
    machine.run("msg", "send", "bob", "-m", "hello", "--subject", "first")
    daemon = fake_agent(source="codex", arguments=["app-server"], env=bob)
    assert daemon.fire(of("daemon", payload("SessionStart"))) is None
    own = fake_agent(env=bob)
    context = own.fire(payload("SessionStart"))["hookSpecificOutput"]["additionalContext"]
    assert '"first"' in context
    own.fire(PROMPT)

    name = machine.run("msg", "send", "bob", "-m", "again").stdout.strip()
    nested = fake_agent(parent=own)
    assert nested.fire(of("nested", payload("SessionStart"))) is None
    assert nested.fire(of("nested", STOP)) is None
    nested.quit()
    assert name in own.fire(STOP)["reason"]
    hub = hub or machine.start_hub()
    wait_until(lambda: states(hub) == {"daemon": "idle", "bob": "working"})
    assert own.fire(STOP | {"stop_hook_active": True}) is None
    assert states(hub)["bob"] == "done"
    assert alerts(hub) == ["completed"] * 2


def test_a_nested_agent_is_not_the_sessions(hub, fake_agent):
    own = fake_agent(session="foo")
    own.fire(PROMPT)
    nested = fake_agent(parent=own)  # It would quit as soon as nothing referred to it.
    nested.fire(of("nested", STOP))
    assert states(hub) == {"foo": "working", "nested": "done"}


def test_a_transcript_tells_of_an_interrupt_even_while_no_hub_runs(machine, hub, fake_agent):
    transcript = machine.root / "transcript.jsonl"
    content = [{"type": "text", "text": "[Request interrupted by user]"}]
    interrupt = json.dumps({"type": "user", "message": {"content": content}}) + "\n"
    transcript.write_text(interrupt)
    agent, prompt = fake_agent(), PROMPT | {"transcript_path": str(transcript)}
    agent.fire(prompt)
    assert states(hub) == {"shop": "working"}
    with transcript.open("a", buffering=1) as file:
        file.write(interrupt)
        wait_for_state(hub, "shop", "idle")
        agent.fire(prompt)
        assert states(hub) == {"shop": "working"}
        hub.kill()
        file.write(interrupt)
    hub = machine.start_hub()
    wait_for_state(hub, "shop", "idle")
    assert alerts(hub) == []
