"""Real agents whose turn or start is cut short. What petbridge then says must be true."""

import time

import pytest

from ding.session import control
from petbridge.core.times import epoch
from tests.support.agents import Session, real_agent
from tests.support.requests import Person
from tests.support.three_agents import listed, start
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(300)


def test_a_codex_turn_that_stop_cut_is_no_failure_and_one_that_fails_with_no_hub_is(machine):
    agent, hub = real_agent(machine, "codex"), machine.start_hub()
    start(machine, agent, "api")
    for text in ("HOLD", "SAY: behind"):
        machine.run("prompt", "api", text)
    agent.model.wait_for("HOLD")
    machine.run("stop", "api")
    machine.run("resume", "api", "-d")
    machine.run("wait", "api")

    def outcomes():
        return [turn["outcome"] for turn in machine.json("log")]

    wait_until(lambda: outcomes() == ["interrupted", "done"], outcomes)
    assert "error" not in [each["status"] for each in machine.json("unread")]

    hub.kill()
    session = Session(machine, "api")
    session.enter("FAIL", agent.model)
    wait_until(lambda: control.find_session(machine.state, "api").report.state == "error")
    restart = time.time()
    machine.start_hub()
    wait_until(lambda: listed(machine, "api")["state"] == "error", lambda: listed(machine, "api"))
    failed = machine.json("log")[-1]
    assert failed["outcome"] == "error"
    assert epoch(failed["at"]) < restart
    assert epoch(listed(machine, "api")["since"]) < restart


def test_the_trust_menu_is_one_request_and_to_exit_there_is_no_crash(machine):
    agent = real_agent(machine, "claude-code")
    (folder := machine.root / "untrusted").mkdir()
    start(machine, agent, "api", f"--cwd={folder}")
    request = Person(machine).sees("menu", "exit")
    options = request["questions"][0]["options"]
    leave = next(number for number, label in enumerate(options, 1) if "exit" in label)
    machine.run("answer", request["id"], leave)
    wait_until(lambda: not machine.json("ls"))
    assert machine.json("resume", "--all") == []
