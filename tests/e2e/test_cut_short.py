"""Real agents whose turn or start is cut short. What petbridge then says must be true."""

import json
import re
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
    wait_until(lambda: machine.json("log")[-1]["outcome"] == "error", lambda: machine.json("log"))
    failed = machine.json("log")[-1]
    assert epoch(failed["at"]) < restart
    assert epoch(listed(machine, "api")["since"]) < restart


def test_the_trust_menu_is_one_request_and_to_exit_there_is_no_crash(machine):
    agent = real_agent(machine, "claude-code")
    (folder := machine.root / "untrusted").mkdir()
    start(machine, agent, "api", f"--cwd={folder}")
    [request] = wait_until(Person(machine).listed)
    options = request["questions"][0]["options"]
    leave = next(number for number, label in enumerate(options, 1) if "exit" in label)
    assert Person(machine).sees("menu", "exit")["id"] == request["id"]
    machine.run("answer", request["id"], leave)
    wait_until(lambda: not machine.json("ls"))
    assert machine.json("resume", "--all") == []


@pytest.mark.parametrize("vendor", ["codex", "claude-code"])
def test_a_prompt_that_stop_kept_from_the_model_goes_once_after_the_resume(machine, vendor):
    agent, hub, gate = real_agent(machine, vendor), machine.start_hub(), machine.root / "gate"
    # The user's own hook holds one turn between its start and the model.
    hook = {"type": "command", "command": f"if rm {gate}; then sleep 60; fi"}
    file = machine.home / (".codex/hooks.json" if vendor == "codex" else ".claude/settings.json")
    settings = json.loads(file.read_text()) if file.exists() else {}
    agent.write(file, settings | {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    agent.connect()
    machine.run("start", agent.program, "-d", "--name=api")
    # A conversation's first prompt, and then a later one, each with another queued behind it.
    rounds = (("first", "behind the first"), ("later", "behind the later"))
    for replies in rounds:
        gate.touch()
        posted = [hub.post("/agents/api/prompts", {"text": f"SAY: {each}"}) for each in replies]
        wait_until(lambda: not gate.exists())
        machine.run("stop", "api")
        machine.run("resume", "api", "-d")
        results = [hub.get(f"/agents/api/prompts/{p['prompt']['id']}", wait=40) for p in posted]
        assert [(r["outcome"], r["reply"]) for r in results] == [("done", r) for r in replies]
    machine.run("prompt", "api", "RECITE", "--wait")
    said = re.findall("SAY: [a-z ]+", agent.model.recited())
    assert said == [f"SAY: {each}" for replies in rounds for each in replies]
