"""Each driver in depth, on real workers. test_capabilities.py has the other workers."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.agents import real_agent
from tests.support.delegation import Delegation, repository
from tests.support.fake_worker import REPORT
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.timeout(600)

# A model to ask for, and what the worker calls its shell.
WORKERS = {
    "claude-code": ("claude-haiku-5-5", "Bash"),
    "codex": ("another-model", "Bash"),
    "gemini": ("gemini-2.5-pro", "execute"),
    "opencode": ("mock/b", "execute"),
}
# What the model is sent once a command that prints nothing has run.
AFTER_THE_COMMAND = r"^(?!.*Objective)(?s:.*)(exit(ed with)? code 0|no output|\(empty\))"


def with_worker(machine, vendor):
    """It is connected too, so that its own hooks would show as a second agent or approval."""
    agent = real_agent(machine, vendor)
    agent.stop_asking()
    agent.connect()
    repository(machine.project)
    return agent, Delegation(machine)


@pytest.mark.parametrize("vendor", WORKERS)
def test_a_real_worker_asks_writes_continues_stops_and_is_merged(machine, vendor):
    agent, tasks = with_worker(machine, vendor)
    hub, (model, tool) = tasks.start().hub, WORKERS[vendor]
    tasks.submit("t", agent.asking("touch made"), worker=vendor, model=model, worktree=True)
    assert tasks.request("t")["tool"] == tool
    [approval] = hub.get("/approvals")["approvals"]
    assert "touch made" in approval["detail"]
    assert [(each["key"], each["state"]) for each in hub.agents()] == [("task:t", "waiting")]
    agent.model.on(AFTER_THE_COMMAND, f"SAY: {json.dumps(REPORT)}")
    machine.run("approve", approval["id"])
    first = tasks.result("t")
    assert (first["status"], first["git"]["changed"]) == ("completed", ["made"]), first
    assert first["report"] == REPORT
    assert first["model"]["model"] == model
    assert first["usage"]["output_tokens"] > 0

    tasks.go_on("t", agent.asking("touch refused"))
    tasks.reply("t", "deny")
    second = tasks.result("t")
    assert (second["status"], second["session_id"]) == ("completed", first["session_id"])
    assert "Did it" not in second["output"]
    machine.run("wait", "t")
    wait_until(lambda: all(turn["changes"] and turn["tokens"] for turn in machine.json("log", "t")))
    turns = machine.json("log", "t")
    assert [(turn["changes"]["files"], bool(turn["tokens"])) for turn in turns] == [
        (1, True),
        (0, True),
    ]
    assert [row["agent"] for row in machine.json("usage", "--by=agent")] == ["t"]
    tasks.go_on("t", "FAIL")
    failed = tasks.result("t")
    assert (failed["error_code"], failed["session_id"]) == ("worker_error", first["session_id"])

    if vendor == "gemini":
        edit = {"file_path": "edited", "content": "the new text"}
        tasks.go_on("t", f"TOOL: write_file {json.dumps(edit)}")
        assert "the new text" in json.dumps(tasks.request("t"))
        tasks.reply("t", "deny")
        tasks.result("t")
    if vendor == "opencode":
        subagent = {"description": "d", "prompt": "RUN: touch a", "subagent_type": "general"}
        tasks.go_on("t", f"TOOL: task {json.dumps(subagent)}")
        assert tasks.result("t")["status"] == "completed"

    tasks.go_on("t", "HOLD")
    tasks.said("t", "tick")
    assert tasks.cancel("t")["status"] == "cancelled"
    assert tasks.send("/tasks/t/merge")["merged"]["files"] == [{"path": "made", "change": "added"}]
    wait_until(lambda: hub.agents() == [], hub.agents)
    # On a loaded machine, starting can take longer than one question may.
    question = {"workspace": str(machine.project), "worker": vendor}
    catalogue = wait_until(
        lambda: tasks.send("/workers/models", **question).get("catalogue"), timeout=4 * PATIENCE
    )
    offered = [offer["id"] for offer in catalogue["models"]]
    assert {"codex": "mock-model"}.get(vendor, model) in offered


def test_claude_code_asks_a_question_waits_for_its_subagent_and_can_lose_its_conversation(machine):
    agent, tasks = with_worker(machine, "claude-code")
    tasks.start().submit("t", "ASK", worker="claude", reasoning_level="low")
    [question] = tasks.request("t")["questions"]
    assert [option["value"] for option in question["options"]] == ["Red", "Blue"]
    tasks.reply("t", "accept", answers={question["question"]: "Turquoise"})
    agent.model.wait_for("Turquoise")
    assert tasks.result("t")["model"]["reasoning_level"] == "low"

    subagent = {"description": "d", "prompt": "RUN: touch late", "run_in_background": True}
    tasks.go_on("t", f"TOOL: Agent {json.dumps(subagent)}")
    wait_until(
        lambda: [e for e in tasks.events("t") if (e["attempt"], e["type"]) == (2, "model_output")]
    )
    tasks.reply("t", "allow")
    assert tasks.result("t")["git"]["changed"] == ["late"]

    (machine.project / "sub").mkdir()
    agent.model.on(r"^(?!.*Feedback)(?s:.*)moved-there", "RUN: touch after-cd")
    tasks.go_on("t", "RUN: cd sub && echo moved-there")
    assert tasks.request("t")["cwd"] == str(machine.project)
    tasks.reply("t", "allow")
    assert tasks.result("t")["git"]["changed"] == ["after-cd", "late"]

    shutil.rmtree(machine.home / ".claude/projects")
    tasks.go_on("t", "SAY: lost")
    assert tasks.result("t")["error_code"] == "session_not_resumable"


@pytest.mark.parametrize("vendor", ["opencode", "kilo"])
def test_asking_keeps_the_users_denials_and_outranks_their_allow_rules(machine, vendor):
    agent, tasks = with_worker(machine, vendor)
    rules = {"bash": {"*": "allow", "touch *": "deny", "touch ok*": "allow"}}
    (machine.project / f"{vendor}.json").write_text(json.dumps({"permission": rules}))
    agent.model.on("prevents you from using this", "RUN: touch okay")
    agent.model.on(AFTER_THE_COMMAND, "RUN: mkdir other")
    tasks.start().submit("t", "RUN: touch denied", worker=vendor)
    for command, verdict in (("touch okay", "allow"), ("mkdir other", "deny")):
        wait_until(lambda command=command: command in json.dumps(tasks.request("t")))
        tasks.reply("t", verdict)
    assert tasks.result("t")["status"] == "completed"
    made = {path.name for path in machine.project.iterdir()}
    assert made & {"denied", "okay", "other"} == {"okay"}


def test_claude_codes_plan_is_put_to_the_delegator(machine):
    agent, tasks = with_worker(machine, "claude-code")
    agent.model.on("Entered plan mode", 'TOOL: ExitPlanMode {"plan": "Finds its file."}')
    tasks.start().submit("t", "TOOL: EnterPlanMode {}", worker="claude")
    file = Path(re.search(r"no file at (\S+\.md)", agent.model.wait_for("no file at"))[1])
    tasks.result("t")
    file.parent.mkdir(exist_ok=True)
    file.write_text("First this, then that.")
    tasks.go_on("t", "TOOL: EnterPlanMode {}")
    assert "First this, then that." in json.dumps(tasks.request("t"))
    tasks.reply("t", "accept")
    agent.model.wait_for("approved")
    assert tasks.result("t")["status"] == "completed"


def test_claude_code_that_is_not_logged_in_fails_with_the_fix(machine):
    _, tasks = with_worker(machine, "claude-code")
    del machine.env["ANTHROPIC_API_KEY"]
    tasks.start().submit("t", "SAY: hello", worker="claude")
    result = tasks.result("t")
    assert result["error_code"] == "provider_config_missing"
    assert "Run claude yourself once" in json.dumps(result)


@pytest.mark.timeout(300)
def test_a_claude_code_worker_runs_a_repositorys_hooks_only_where_the_user_trusts_it(machine):
    real_agent(machine, "claude-code")
    tasks = Delegation(machine).start()
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}
    for folder in (machine.project, machine.home / "cloned"):
        (folder / ".claude").mkdir(parents=True)
        (folder / ".claude/settings.json").write_text(json.dumps(hook))
        tasks.submit(folder.name, "SAY: hello", worker="claude-code", workspace=str(folder))
        assert tasks.result(folder.name)["status"] == "completed"
        assert (folder / "ran").exists() == (folder == machine.project)
