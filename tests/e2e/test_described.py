"""A real program that petbridge knows only from a `[[connector]]` table."""

import pytest

from tests.support.agents import real_agent
from tests.support.requests import Person
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(400)

# Claude Code under another name, so with none of its hooks, mod or transcripts.
DESCRIPTION = r"""
[[connector]]
name = "acme"
command = ["acme"]
input = '❯\xa0'
working = 'esc to interrupt'
dialog = '(?i)esc to cancel'
failure = 'API Error'
new = ["--session-id", "{id}"]
resume = ["--resume", "{id}"]
"""


def test_it_has_state_prompts_mail_requests_and_resume(machine):
    agent = real_agent(machine, "claude-code")
    program = machine.root / "bin/acme"
    program.write_text(f'#!/bin/sh\n{agent.command[0]} "$@"\n')
    program.chmod(0o755)
    hub = machine.start_hub(DESCRIPTION)

    def becomes(state):
        seen = [("acme", state)]
        wait_until(lambda: [(a["source"], a["state"]) for a in hub.agents()] == seen, hub.agents)

    machine.run("start", "acme", "-d", "--name", "fixer")
    machine.run("prompt", "fixer", "HOLD")
    becomes("working")
    agent.model.release()
    becomes("done")

    machine.run("prompt", "fixer", agent.asking("touch made"))
    becomes("waiting")
    machine.run("answer", Person(machine).sees("menu", "touch made")["id"], "1")
    wait_until((machine.project / "made").exists)
    becomes("done")

    machine.run("msg", "send", "fixer", "--from", "ana", "-m", "hello")
    agent.model.wait_for("from ana")
    machine.run("wait", "fixer")
    assert machine.json("prompt", "fixer", "FAIL", "--wait", check=False)["outcome"] == "error"
    machine.run("stop", "fixer")
    machine.run("resume", "fixer", "-d")
    machine.run("prompt", "fixer", "SAY: back", "--wait")
    screen = machine.run("pty", "peek", "fixer").stdout
    assert "from ana" in screen
    assert agent.model.prompts()[-1] == "SAY: back"
