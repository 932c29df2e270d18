"""Each "yes" in the table of docs/connectors.md, against the real program.

A vendor joins by its connector's `tested`, and its file in tests/support/vendors.
"""

import pytest

from petbridge.connectors import registry
from petbridge.connectors.capabilities import Capability
from tests.e2e.test_workers import WORKERS as IN_DEPTH
from tests.support.agents import real_agent
from tests.support.capabilities import Scenario
from tests.support.delegation import Delegation, repository

pytestmark = pytest.mark.timeout(600)

PROVED = [connector for connector in registry.every() if connector.tested]
# test_workers.py takes the others through the same, and more.
WORKERS = [c for c in PROVED if Capability.WORKER not in c.lacks and c.name not in IN_DEPTH]
# Any that is not named comes between these.
FIRST, LAST = [Capability.START], [Capability.ERROR, Capability.RESUME]
IN_A_TERMINAL = [
    *FIRST,
    *(each for each in Capability if each not in (*FIRST, *LAST, Capability.WORKER)),
    *LAST,
]


@pytest.mark.parametrize("connector", PROVED, ids=lambda connector: connector.name)
def test_an_agent_does_all_that_its_connector_declares(machine, connector):
    scenario = Scenario(machine, connector)
    for capability in filter(scenario.can, IN_A_TERMINAL):
        try:
            getattr(scenario, capability.name.lower())()
        except Exception as error:
            error.add_note(f"{connector.name} declares {capability.name}: {capability.value}.")
            raise


@pytest.mark.parametrize("connector", WORKERS, ids=lambda connector: connector.name)
def test_a_worker_asks_whatever_its_settings_and_can_be_continued(machine, connector):
    agent = real_agent(machine, connector.name)
    agent.stop_asking()
    # So that its own hooks would show as a second agent or request.
    agent.connect()
    repository(machine.project)
    tasks = Delegation(machine).start()
    tasks.submit("t", agent.asking("touch made"), worker=connector.name, worktree=True)
    tasks.request("t")
    [request] = machine.json("requests")
    assert "touch made" in request["detail"]
    assert [(each["key"], each["state"]) for each in tasks.hub.agents()] == [("task:t", "waiting")]
    machine.run("answer", request["id"], "allow")
    first = tasks.result("t")
    assert (first["status"], first["git"]["changed"]) == ("completed", ["made"]), first

    tasks.go_on("t", "FAIL")
    second = tasks.result("t")
    assert (second["error_code"], second["session_id"]) == ("worker_error", first["session_id"])
    # It alone tells of a failure in the words of a reply.
    if connector.name == "copilot":
        tasks.go_on("t", "SAY: Error: is what the log said")
        assert tasks.result("t")["status"] == "completed"
