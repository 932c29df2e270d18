"""What `agent add` installs, at work in each vendor's real program."""

import json

import pytest

from tests.support.agents import MAIN, real_agent
from tests.support.hooks import alerts, approvals
from tests.support.machine import PETBRIDGE
from tests.support.waiting import PATIENCE, wait_until


def wait_for_only(hub, agent, state):
    def shown():
        return [(each["source"], each["state"]) for each in hub.agents()]

    wait_until(lambda: shown() == [(agent.name, state)], lambda: f"{state}: {hub.agents()}")


def wait_for_alerts(hub, *statuses):
    wait_until(lambda: alerts(hub) == list(statuses), lambda: f"{statuses}: {alerts(hub)}")


def test_only_the_user_trusts_codexs_hooks_and_status_agrees_with_codex(machine):
    def trusted():
        ours = machine.json("agent", "status", "codex")["trusted"]
        return ours, {hook["trustStatus"] for hook in codex.hooks()}

    codex = real_agent(machine, "codex")
    assert "Hooks need review" in machine.run("agent", "add", "codex").stdout
    assert trusted() == (False, {"untrusted"})
    codex.trust_hooks()
    machine.run("agent", "disable", "codex")
    machine.run("agent", "add", "codex", "--tasks")
    assert trusted() == (True, {"trusted"})

    file = machine.home / ".codex/hooks.json"
    file.write_text(file.read_text().replace("3600", "60"))
    assert trusted() == (False, {"trusted", "modified"})


@pytest.mark.parametrize("vendor", [*MAIN, "gemini", "opencode"])
def test_in_one_repository_mail_tools_need_no_approval_and_task_tools_do(machine, vendor):
    agent = real_agent(machine, vendor)
    hub = machine.start_hub()
    agent.connect("--project", "--tasks")
    machine.env["ENABLE_TOOL_SEARCH"] = "false"  # Else Claude Code names no MCP tool up front.
    session = agent.start("solo")

    def give(prompt):
        hub.post("/agents/solo/prompts", {"text": prompt})

    def take_turn(prompt):
        done = alerts(hub).count("completed")
        give(prompt)
        wait_until(lambda: alerts(hub).count("completed") > done, session.screen)

    def servers_are_up():
        take_turn(f"ready {len(agent.model.requests())}?")
        tools = " ".join(agent.model.requests()[-1].tools)
        return "pet_emit_event" in tools and "task_cancel" in tools

    wait_until(servers_are_up, session.screen, timeout=2 * PATIENCE)
    take_turn(agent.calling("pet_emit_event", {"message": "Hello pet", "source": vendor}))
    assert "Hello pet" in json.dumps(hub.get("/events"))
    assert "needs-attention" not in alerts(hub)

    give(agent.calling("task_cancel", {"task_id": "t"}, server="petbridge-tasks"))
    wait_until(lambda: "needs-attention" in alerts(hub), session.screen)
    assert len(agent.model.tool_results()) == 1


def test_geminis_hooks_alone_show_a_turn_as_working_waiting_done_and_failed(machine):
    agent = real_agent(machine, "gemini")
    hub = machine.start_hub()
    agent.connect()
    agent.model.on(r"finished \d", "HOLD")
    # The plain profile reads no screen, so that hooks are the only witness.
    session = agent.start("solo", "--profile", "plain", "--channel", "keys")
    session.enter(agent.asking("touch a && echo finished $((1))"), agent.model)
    session.wait_for(agent.dialog)
    wait_for_only(hub, agent, "waiting")
    wait_for_alerts(hub, "needs-attention")
    # Its hook cannot decide, so the request is read from the screen and answered by keys.
    assert "touch a" in wait_until(lambda: approvals(hub))[0]["detail"]

    session.send("key:return")
    agent.model.wait_for("finished 1")
    wait_for_only(hub, agent, "working")
    agent.model.release()
    wait_for_only(hub, agent, "done")
    wait_for_alerts(hub, "needs-attention", "completed")

    session.enter("FAIL", agent.model)
    wait_for_only(hub, agent, "error")

    def outcomes():
        return [turn["outcome"] for turn in machine.json("read", "solo", "--turns", "9")["turns"]]

    wait_until(lambda: outcomes() == ["done", "error"], outcomes)


def test_copilots_api_error_is_reported_though_it_then_exits(machine):
    agent = real_agent(machine, "copilot")
    hub = machine.start_hub()
    agent.connect()
    agent.model.on("break down", "FAIL")
    agent.run("break down")
    agent.model.wait_for("break down")
    wait_for_alerts(hub, "error")


@pytest.mark.parametrize("vendor", ["gemini", "copilot"])
def test_hooks_announce_mail_with_no_session(machine, vendor):
    def send():
        return machine.run("msg", "send", "solo", "-m", "hi").stdout.strip()

    agent = real_agent(machine, vendor)
    agent.connect()
    earlier = send()
    agent.model.on(earlier, "HOLD")
    machine.spawn(*agent.headless("begin"), env={"ST_AGENT": "solo"})
    agent.model.wait_for(earlier)
    assert "begin" in agent.model.prompts()[0]
    later = send()
    agent.model.release()
    assert agent.model.wait_for(later) in agent.model.prompts()


def test_codexs_notify_program_alone_reports_a_finished_turn(machine):
    codex = real_agent(machine, "codex")
    config = machine.home / ".codex/config.toml"
    config.write_text(f"notify = {json.dumps([PETBRIDGE, 'hook', 'codex'])}\n{config.read_text()}")
    hub = machine.start_hub()
    codex.run("hi")
    wait_for_alerts(hub, "completed")


def test_a_request_that_codex_reviews_itself_is_not_held(machine):
    codex = real_agent(machine, "codex")
    hub = machine.start_hub('[approvals]\nhold = "10m"')
    codex.connect()
    with hub.stream("/stream?approver=shell"):
        session = codex.start("solo", arguments=["-c", "approvals_reviewer=auto_review"])
        session.submit(codex.asking("touch a"))
        wait_until(codex.model.tool_results, session.screen)
    assert hub.get("/decisions")["decisions"] == []
