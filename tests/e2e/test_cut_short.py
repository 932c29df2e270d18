"""Real agents whose turn or start is cut short. What petbridge then says must be true."""

import psutil
import pytest

from tests.e2e.test_to_main import UNASKED, listed, start
from tests.support.agents import Session, real_agent
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(300)


@pytest.mark.parametrize("vendor", UNASKED)
def test_an_interrupt_ends_the_running_command_or_says_that_it_may_not(machine, vendor):
    agent, file = real_agent(machine, vendor), machine.project / "pid"
    if vendor == "opencode":
        agent.stop_asking()
    start(machine, agent, "api")
    machine.run("prompt", "api", "RUN: sh -c 'echo $$ > pid; exec tail -f pid'")
    command = psutil.Process(int(wait_until(lambda: file.exists() and file.read_text())))
    wait_until(lambda: vendor == "opencode" or listed(machine, "api")["tool"])
    if "may still be running" not in machine.run("interrupt", "api").stderr:
        wait_until(lambda: not command.is_running() or command.status() == psutil.STATUS_ZOMBIE)
    assert machine.run("prompt", "api", "SAY: next", "--wait").stdout == "next\n"


def test_a_codex_turn_that_stop_cut_is_no_failure_after_the_resume(machine):
    agent = real_agent(machine, "codex")
    start(machine, agent, "api")
    for text in ("HOLD", "SAY: behind"):
        machine.run("prompt", "api", text)
    agent.model.wait_for("HOLD")
    machine.run("stop", "api")
    machine.run("resume", "api", "-d")
    machine.run("wait", "api")
    assert [turn["outcome"] for turn in machine.json("log")] == ["interrupted", "done"]
    assert "error" not in [each["status"] for each in machine.json("unread")]


def test_a_codex_turn_that_fails_while_the_hub_is_down_is_an_error(machine):
    agent, hub = real_agent(machine, "codex"), machine.start_hub()
    start(machine, agent, "api")
    machine.run("prompt", "api", "SAY: one", "--wait")
    hub.kill()
    Session(machine, "api").enter("FAIL", agent.model)
    wait_until(lambda: "scripted failure" in machine.run("pty", "peek", "api").stdout)
    machine.start_hub()
    wait_until(lambda: listed(machine, "api")["state"] == "error", lambda: listed(machine, "api"))


def test_the_trust_menu_is_one_request_and_to_exit_there_is_no_crash(machine):
    agent = real_agent(machine, "claude-code")
    (folder := machine.root / "untrusted").mkdir()
    start(machine, agent, "api", f"--cwd={folder}")
    [request] = machine.json("requests")
    options = request["questions"][0]["options"]
    leave = next(number for number, label in enumerate(options, 1) if "exit" in label)
    machine.run("answer", request["id"], leave)
    wait_until(lambda: not machine.json("ls"))
    assert machine.json("resume", "--all") == []
