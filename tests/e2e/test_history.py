"""What the real programs write is read back as turns, and a launch resumes as the same one."""

import json
import os
from unittest import mock

import pytest

from petbridge.connectors.registry import find
from tests.support.agents import real_agent
from tests.support.machine import PETBRIDGE
from tests.support.waiting import wait_until

FIRST = "Café, two lines.\nSAY: hello"
LAUNCHES = {
    "claude-code": [FIRST, "--effort", "low"],
    "codex": ["-a", "on-request", FIRST],
    "opencode": ["--prompt", FIRST, "-m", "mock/b"],
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_conversation_is_read_and_resumed(machine, name):
    agent, connector = real_agent(machine, name), find(name)
    agent.connect()
    hub = machine.start_hub()
    session = agent.start("a", arguments=LAUNCHES[name], wait=False)
    agent.model.wait_for("SAY: hello")
    conversation = wait_until(lambda: next((a.get("sessionId") for a in hub.agents()), None))
    with mock.patch.dict(os.environ, machine.env, clear=True):
        history, other = connector.history(conversation), connector.history(f"{conversation}0")

    def wait_for_turn(prompt, outcome):
        def arrived():
            return [
                t for t in history.last(1) if (t.prompt.strip(), t.outcome) == (prompt, outcome)
            ]

        return wait_until(arrived, lambda: f"{history.last(3)}\n{session.screen()}")[0]

    def submit(prompt):
        wait_until(lambda: not machine.json("pty", "ls")[0]["held"], session.screen)
        session.submit(prompt)

    first = wait_for_turn(FIRST, "done")
    assert first.reply == "hello"
    assert history.turn(first.id).prompt == first.prompt
    assert history.exists()
    assert history.title()
    assert not other.exists()

    command = f"{PETBRIDGE} approve 1234 2> refused"
    submit(agent.asking(command))
    session.wait_for(agent.dialog)
    action = wait_until(lambda: (found := history.action()) and found.detail and found)
    assert (action.detail, action.running) == (command, True)
    wait_until(lambda: session.send("key:return") or (machine.project / "refused").exists())
    second = wait_for_turn(agent.asking(command), "done")
    assert (second.reply, history.action().running) == ("done", False)
    assert "only a person may approve" in (machine.project / "refused").read_text()
    assert [turn.id for turn in history.since(second.at)] == [second.id]

    submit("FAIL")
    assert "scripted failure" in wait_for_turn("FAIL", "error").error

    machine.run("pty", "kill", "a")
    arguments = connector.command_line().resuming(LAUNCHES[name], conversation)
    assert "hello" not in json.dumps(arguments)
    session = agent.start("a", arguments=arguments, wait=False)
    session.wait_for("scripted failure")
    submit("SAY: back")
    assert wait_for_turn("SAY: back", "done").reply == "back"
    assert len(history.last(99)) == 4
