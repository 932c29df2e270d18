"""Real agents come back as they last were, and lose no queued prompt on the way."""

import pytest

from tests.support.agents import Session, real_agent
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(300)


def start(machine, vendor, *flags):
    agent = real_agent(machine, vendor)
    machine.env["PET_BRIDGE_PORT"] = "0"
    machine.run("start", agent.program, "-d", "--name=api", "--", *flags)
    machine.run("prompt", "api", "SAY: first", "--wait")
    return agent, Session(machine, "api")


def prompts(machine):
    return [turn["prompt"] for turn in machine.json("read", "api", "--turns=99")["turns"]]


@pytest.mark.parametrize("vendor", ["claude-code", "codex"])
def test_prompts_that_are_queued_across_a_stop_each_arrive_once_and_in_order(machine, vendor):
    start(machine, vendor)
    sent = ["SAY: first"]
    for number in range(1, 9):
        sent.append(f"SAY: number {number}.")
        machine.run("prompt", "api", sent[-1])
    machine.run("stop", "api")
    machine.run("resume", "api", "-d")
    wait_until(lambda: prompts(machine) == sent, lambda: prompts(machine))


def test_claude_code_resumes_in_its_last_mode_and_with_its_last_model(machine):
    _, session = start(machine, "claude-code", "--permission-mode=acceptEdits", "--model", "haiku")
    session.submit("/model opus")
    session.wait_for("Yes, switch")
    session.send("key:return")
    session.wait_for("Set model to")
    session.send("key:shift+tab")
    session.wait_for("plan mode on")
    for _ in range(2):
        machine.run("stop", "api")
        machine.run("resume", "api", "-d")
        session.wait_for("plan mode on")
        assert "Haiku" not in session.screen()


def test_claude_code_resumes_a_conversation_opened_from_inside_it_and_takes_a_path_as_text(machine):
    start(machine, "claude-code")
    [first] = [row["sessionId"] for row in machine.json("ls")]
    machine.run("stop", "api")
    machine.run("start", "claude", "-d", "--name=other")
    Session(machine, "other").submit(f"/resume {first}")
    wait_until(lambda: [row["sessionId"] for row in machine.json("ls")] == [first])
    machine.run("stop", "other")
    machine.run("resume", "other", "-d")
    Session(machine, "other").wait_for("SAY: first")

    text = "/logs/build.log shows an error\nSAY: seen"
    assert machine.run("prompt", "other", text, "--wait").stdout == "seen\n"
    assert "as a command" in machine.run("prompt", "other", "/clear", check=False).stderr


def test_codex_resumes_in_the_home_that_it_was_started_with_after_a_launch_that_failed(machine):
    agent, work = real_agent(machine, "codex"), machine.home / "work"
    (machine.home / ".codex").rename(work)
    machine.env["PET_BRIDGE_PORT"] = "0"
    machine.start_hub()
    flags = ("--", "--sandbox", "read-only", "--model", "mock-model")
    machine.run("start", agent.program, "-d", "--name=api", *flags, env={"CODEX_HOME": str(work)})
    machine.run("prompt", "api", "SAY: first", "--wait")
    machine.run("stop", "api")

    def on_record():
        kept = ("id", "name", "state", "sessionId", "workspace")
        return [[row[key] for key in kept] for row in machine.json("ls", "--all")]

    before, program = on_record(), machine.root / "bin/codex"
    working = program.rename(machine.root / "bin/working")
    program.write_text("#!/bin/sh\necho broken install; exit 3\n")
    program.chmod(0o755)
    assert "Cannot resume api" in machine.run("resume", "api", "-d", check=False).stderr
    working.replace(program)
    assert on_record() == before
    assert "error" not in [each["status"] for each in machine.json("unread")]
    assert machine.json("resume", "--all") == []

    machine.run("resume", "api", "-d")
    assert machine.run("prompt", "api", "SAY: second", "--wait").stdout == "second\n"
    assert prompts(machine) == ["SAY: first", "SAY: second"]
    assert "read-only" in machine.json("pty", "ls")[0]["command"]
