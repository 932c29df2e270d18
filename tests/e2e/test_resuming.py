"""Real agents come back as they last were."""

import json

import pytest

from tests.e2e.test_terminal import wait_for_view
from tests.support.agents import Session, real_agent
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(300)


def start(machine, vendor, *flags):
    agent = real_agent(machine, vendor)
    machine.env["PET_BRIDGE_PORT"] = "0"
    machine.run("start", agent.program, "-d", "--name=api", "--", *flags)
    machine.run("prompt", "api", "SAY: first", "--wait")
    return agent, Session(machine, "api")


def rows_of(folder, kind):
    lines = (
        line for f in sorted(folder.rglob("*.jsonl")) for line in f.read_text().split("\n")[:-1]
    )
    return [row for row in map(json.loads, lines) if row["type"] == kind]


def prompts(machine):
    return [turn["prompt"] for turn in machine.json("read", "api", "--turns=99")["turns"]]


def test_claude_code_resumes_in_its_last_mode_and_with_its_last_model(machine):
    _, session = start(machine, "claude-code", "--permission-mode=acceptEdits", "--model", "haiku")
    session.submit("/model opus")
    session.wait_for("Yes, switch")
    session.send("key:return")
    session.wait_for("Set model to")
    session.send("key:shift+tab")
    session.wait_for("plan mode on")
    settings = machine.home / ".claude/settings.json"
    for _ in range(2):  # with no turn since `/model`, and then with one
        machine.run("stop", "api")
        # As another agent's `/model` does.
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"model": "sonnet"}))
        machine.run("resume", "api", "-d")
        session.wait_for("plan mode on")
        machine.run("prompt", "api", "SAY: again", "--wait")
        responses = rows_of(machine.home / ".claude/projects", "assistant")
        assert "opus" in responses[-1]["requestedModel"]


def test_claude_code_resumes_a_conversation_opened_from_inside_it_and_takes_a_path_as_text(machine):
    start(machine, "claude-code")
    [first] = [row["sessionId"] for row in machine.json("ls")]
    machine.run("stop", "api")
    machine.run("start", "claude", "-d", "--name=other")
    # Otherwise the hook of its first conversation can arrive after that of the resumed one.
    wait_until(lambda: machine.json("ls")[0]["sessionId"])
    Session(machine, "other").submit(f"/resume {first}")
    wait_until(lambda: [row["sessionId"] for row in machine.json("ls")] == [first])
    machine.run("stop", "other")
    machine.run("resume", "other", "-d")
    Session(machine, "other").wait_for("SAY: first")

    text = "/logs/build.log shows an error\nSAY: seen"
    assert machine.run("prompt", "other", text, "--wait").stdout == "seen\n"
    assert "as a command" in machine.run("prompt", "other", "/clear", check=False).stderr


def test_codex_resumes_in_its_own_home_and_last_permissions_after_a_launch_that_failed(machine):
    agent, work = real_agent(machine, "codex"), machine.home / "work"
    (machine.home / ".codex").rename(work)
    machine.env["PET_BRIDGE_PORT"] = "0"
    machine.start_hub()
    flags = ("--", "-csandbox_mode=danger-full-access", "-capproval_policy=never", "-mmock-model")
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

    session = Session(machine, "api")
    wait_for_view(machine, "empty", "api")
    session.paste("/permissions")
    session.press_until("return", lambda: "Read Only" in session.screen())
    session.send("4")
    wait_until(lambda: ":read-only" in str(rows_of(work / "sessions", "event_msg")[-5:]))
    machine.run("stop", "api")
    machine.run("resume", "api", "-d")
    machine.run("prompt", "api", "SAY: third", "--wait")
    turns = [row["payload"] for row in rows_of(work / "sessions", "turn_context")]
    assert [(turn["sandbox_policy"]["type"], turn["approval_policy"]) for turn in turns] == [
        *[("danger-full-access", "never")] * 2,
        ("read-only", "on-request"),
    ]
