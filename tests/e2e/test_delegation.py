"""Real Codex as the delegator, and real OpenCode as its worker."""

import pytest

from tests.support.agents import real_agent
from tests.support.delegation import Delegation, repository
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(600)


def test_codex_delegates_to_opencode_goes_idle_and_is_woken_by_the_result(machine):
    codex = real_agent(machine, "codex")
    codex.connect("--tasks")
    worker, tasks = real_agent(machine, "opencode"), Delegation(machine)
    worker.connect()
    repository(machine.project)
    hub = tasks.start().hub
    session = codex.start("boss")

    def state():
        return next((each["state"] for each in hub.agents() if each["session"] == "boss"), None)

    brief = {"task_id": "t", "worker": "opencode", "objective": worker.asking("touch made")}
    session.submit(codex.calling("task_submit", brief, "petbridge_tasks"))
    # Delegating is never approved beforehand.
    session.wait_for('Allow the petbridge-tasks MCP server to run tool "task_submit"?')
    assert hub.get("/tasks")["tasks"] == []
    session.send("key:return")
    codex.model.wait_for('"inbox":"boss"')
    wait_until(lambda: state() == "done", session.screen)

    tasks.request("t")
    [approval] = machine.json("approvals")
    assert not (machine.project / "made").exists()
    codex.model.on(
        r"New message from petbridge",
        codex.calling("task_result", {"task_id": "t"}, "petbridge_tasks"),
    )
    machine.run("approve", approval["id"])
    codex.model.wait_for("[petbridge] New message from petbridge")
    assert (machine.project / "made").exists()
    assert tasks.mail(1)[0].subject == "Task t: completed"
    codex.model.wait_for('"changed":["made"]')
    assert tasks.result("t")["delegator_usage"]["total_tokens"] > 0
