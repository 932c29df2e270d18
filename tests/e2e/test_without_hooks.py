"""Real agents, seen through their transcripts and Codex's notify program."""

import json

import pytest

from tests.support.agents import real_agent
from tests.support.machine import PETBRIDGE
from tests.support.waiting import wait_until


@pytest.mark.parametrize("vendor", ["codex", "claude-code"])
def test_sync_reports_turns_until_the_agent_has_hooks(machine, vendor):
    agent = real_agent(machine, vendor)
    machine.env |= {"PET_NOTIFY_TIMEOUT_MS": "30000", "PET_AGENT_SYNC_ACTIVE_WINDOW_MS": "600000"}
    hub = machine.start_hub()
    if vendor == "codex":
        config = machine.home / ".codex/config.toml"
        config.write_text(f'notify = ["{PETBRIDGE}", "notify"]\n' + config.read_text())

    def statuses_after(prompt):
        agent.run(prompt)
        machine.run("sync")
        return [unread["status"] for unread in hub.unread()]

    assert statuses_after("SAY: my-secret") == ["completed"]
    assert [(a["state"], a["workspace"]) for a in hub.agents()] == [("done", str(machine.project))]
    assert statuses_after("FAIL") == ["error", "completed"]
    assert "my-secret" not in json.dumps(hub.get("/events"))

    if vendor == "codex":  # It has the most witnesses that could tell of one turn twice.
        hub.post("/notifications/ack-all")
        agent.connect()
        statuses_after("SAY: hello")
        (unread,) = wait_until(hub.unread)
        assert unread["agent"].startswith("hook:")
