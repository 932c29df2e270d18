"""Real OpenCode and Codex as workers, and real Codex as the delegator."""

import json

import pytest

from tests.support.agents import real_agent
from tests.support.delegation import Delegation, repository, worker_table
from tests.support.fake_worker import REPORT
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.timeout(600)

WORKERS = {
    "opencode": ("acp", ["opencode", "acp"], "mock/b", "execute"),
    "codex": ("codex", [], "another-model", "Bash"),
}


def with_worker(machine, vendor):
    """It is connected too, so that its own hooks would show as a second agent or approval."""
    agent, (kind, command, *_) = real_agent(machine, vendor), WORKERS[vendor]
    agent.connect()
    repository(machine.project)
    tasks = Delegation(machine)
    tasks.config = worker_table(vendor, kind, command)
    return agent, tasks


@pytest.mark.parametrize("vendor", WORKERS)
def test_a_real_worker_asks_writes_continues_and_stops(machine, vendor):
    agent, tasks = with_worker(machine, vendor)
    hub, (*_, model, tool) = tasks.start().hub, WORKERS[vendor]
    tasks.submit("t", agent.asking("touch made"), model=model)
    assert tasks.request("t")["tool"] == tool
    [approval] = hub.get("/approvals")["approvals"]
    assert "touch made" in approval["detail"]
    assert [(each["key"], each["state"]) for each in hub.agents()] == [("task:t", "waiting")]
    agent.model.on(
        r"^(?!.*Objective)(?s:.*)(exited with code 0|no output)", f"SAY: {json.dumps(REPORT)}"
    )
    machine.run("approve", approval["id"])
    first = tasks.result("t")
    assert (first["status"], first["git"]["changed"]) == ("completed", ["made"])
    assert (first["report"], first["model"]["model"]) == (REPORT, model)
    assert first["usage"]["total_tokens"] > 0

    tasks.go_on("t", agent.asking("touch refused"))
    tasks.reply("t", "deny")
    assert tasks.result("t")["session_id"] == first["session_id"]
    assert "Did it" not in tasks.result("t")["output"]
    assert not (machine.project / "refused").exists()

    tasks.go_on("t", "HOLD")
    tasks.said("t", "tick")
    assert tasks.cancel("t")["status"] == "cancelled"
    tasks.submit("refused", "FAIL")
    assert tasks.result("refused")["error_code"] == "worker_error"
    assert [each["key"] for each in hub.agents()] == ["task:refused"]
    # On a loaded machine, starting can take longer than one question may.
    question = {"workspace": str(machine.project)}
    catalogue = wait_until(
        lambda: tasks.send("/workers/models", **question).get("catalogue"),
        lambda: tasks.send("/workers/models", **question),
        timeout=4 * PATIENCE,
    )
    offered = [offer["id"] for offer in catalogue["models"]]
    assert {"opencode": "mock/b", "codex": "mock-model"}[vendor] in offered


def test_codex_delegates_to_opencode_goes_idle_and_is_woken_by_the_result(machine):
    codex = real_agent(machine, "codex")
    codex.connect("--tasks")
    worker, tasks = with_worker(machine, "opencode")
    hub = tasks.start().hub
    session = codex.start("boss")

    def state():
        return next((each["state"] for each in hub.agents() if each["session"] == "boss"), None)

    brief = {"task_id": "t", "objective": worker.asking("touch made")}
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
