"""Each kind of worker, scripted, through a real hub."""

import json
import sys

import pytest
from acp import schema

from ding.errors import UserError
from petbridge.connectors.vendors.zcode.runtime import launch_zcode
from petbridge.connectors.workers.types import Failed
from petbridge.settings.workers import Worker
from petbridge.tasks.workers import Workers
from tests.support.delegation import FAKE, worker_table
from tests.support.fake_worker import QUESTION
from tests.support.waiting import wait_until

REPLIES = {
    "acp": ("allow_once", "reject_once", '"content": {"colour": "red"}'),
    "codex": ('"accept"', '"decline"', '{"colour": {"answers": ["red"]}}'),
    "zcode": ('"allow"', '"deny", "reason": "no"', '"answers": {"Which colour?": "red"}'),
}
ACP_MODELS = {
    "initialize": schema.InitializeRequest,
    "session/new": schema.NewSessionRequest,
    "session/load": schema.LoadSessionRequest,
    "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
    "session/prompt": schema.PromptRequest,
    "session/cancel": schema.CancelNotification,
}


def agent_of(tasks, state):
    return wait_until(lambda: [a for a in tasks.hub.agents() if a["state"] == state])[0]


@pytest.mark.parametrize("kind", REPLIES)
def test_a_worker_streams_asks_and_reports_and_is_one_agent(tasks, kind):
    hub = tasks.fake(kind).start().hub
    tasks.submit("t", "say hello; permit rm one; permit rm two; ask; gate go; report")

    first = tasks.request("t")
    [approval] = hub.get("/approvals")["approvals"]
    assert (approval["id"], approval["agent"]) == (first["request_id"], "task:t")
    assert "rm one" in approval["detail"]
    assert agent_of(tasks, "waiting")["key"] == "task:t"
    assert wait_until(hub.unread)[0]["status"] == "needs-attention"
    assert "rm one" not in json.dumps([hub.agents(), hub.unread(), hub.get("/events")])
    hub.post(f"/approvals/{approval['id']}", {"decision": "allow"})

    wait_until(lambda: tasks.request("t") != first)
    assert tasks.reply("t", "deny", reason="no")["ok"]
    wait_until(lambda: tasks.request("t")["kind"] == "question")
    assert hub.get("/approvals")["approvals"] == []
    [question] = tasks.mail(1)
    assert f"{QUESTION}\nOptions: red, blue" in question.body
    for wrong in ({"decision": "allow"}, {"decision": "accept", "answers": {"Which?": "red"}}):
        assert tasks.reply("t", **wrong)["error"] == "task_invalid"
    assert tasks.reply("t", "accept", {"agent": True}, answers={QUESTION: "red"})["ok"]
    agent_of(tasks, "working")
    tasks.open_gate("go")

    result = tasks.result("t")
    assert (result["status"], result["report"]["summary"]) == ("completed", "Did it.")
    assert result["output"].startswith("hello")
    assert all(reply in result["output"] for reply in REPLIES[kind])
    assert "hidden reasoning" not in json.dumps(tasks.events("t"))
    assert [(a["key"], a["state"]) for a in hub.agents()] == [("task:t", "done")]
    assert [unread["status"] for unread in hub.unread()] == ["completed"]
    assert tasks.mail(2)[1].subject == "Task t: completed"
    given = {"input_tokens": 11, "output_tokens": 0, "total_tokens": 11, "scope": "turn"}
    unknown = {"cached_input_tokens": None, "reasoning_tokens": None}
    assert result["usage"] == (given | unknown if kind == "zcode" else None)


@pytest.mark.parametrize("kind", ["acp", "zcode"])
def test_models_continuing_and_cancelling(tasks, kind):
    tasks.fake(kind).start()
    provider = {"acp": "p", "zcode": "zai"}[kind]
    catalogue = tasks.send("/workers/models", workspace=str(tasks.machine.project))["catalogue"]
    assert [model["id"] for model in catalogue["models"]] == [
        f"{provider}/small",
        f"{provider}/large",
    ]
    tasks.submit("typo", "say no", model="lrage")
    assert "no model 'lrage'. It has" in tasks.result("typo")["error"]

    tasks.hub.post("/workers/default-model", {"default": {"model": "large"}})
    tasks.submit("t", 'report {"needs_master_decision": true}', context="The brief")
    first = tasks.result("t")
    assert (first["status"], first["model"]["model"]) == ("waiting_for_master", f"{provider}/large")
    assert tasks.go_on("t", "say again")["receipt"]["attempt"] == 2
    second = tasks.result("t")
    assert (second["output"], second["session_id"]) == ("again", first["session_id"])

    tasks.open_gate("forgetful")
    tasks.go_on("t", "say lost")
    assert tasks.result("t")["error_code"] == "session_not_resumable"
    tasks.go_on("t", "ask; gate never")
    tasks.reply("t", "decline")
    assert json.dumps(tasks.heard()).count("The brief") == 2
    cancelled = tasks.cancel("t")
    assert cancelled["status"] == "cancelled"
    assert tasks.heard({"acp": "session/cancel", "zcode": "session/stop"}[kind])
    assert cancelled["session_id"] != first["session_id"]
    assert tasks.go_on("t", "say more")["error"] == "task_state"
    assert all(("jsonrpc" in message) == (kind == "acp") for message in tasks.heard())


def test_every_acp_message_fits_the_official_models(tasks):
    tasks.fake().start().submit("t", "permit ls; ask", model="large")
    tasks.reply("t", "allow")
    wait_until(lambda: tasks.request("t")["kind"] == "question")
    tasks.reply("t", "accept", answers={QUESTION: "red"})
    tasks.result("t")
    tasks.go_on("t", "permit ls; gate never")
    tasks.request("t")
    tasks.cancel("t")
    assert tasks.hub.get("/approvals")["approvals"] == []

    for message in tasks.heard():
        body = message.get("params") or message["result"]
        replies = {
            "outcome": schema.RequestPermissionResponse,
            "action": schema.AcceptElicitationResponse,
        }
        model = ACP_MODELS.get(message.get("method")) or replies[next(iter(body))]
        assert model.model_validate(body).model_dump(by_alias=True, exclude_unset=True) == body
    assert {message.get("method") for message in tasks.heard()} == {*ACP_MODELS, None}
    assert {"outcome": {"outcome": "cancelled"}} in [m.get("result") for m in tasks.heard()]


def test_a_request_that_codex_gives_up_is_withdrawn(tasks):
    tasks.fake("codex").start().submit("t", "retract; gate never")
    tasks.request("t")
    tasks.open_gate("retract")
    tasks.said("t", "withdrawn")
    assert tasks.hub.get("/approvals")["approvals"] == []
    assert [agent["state"] for agent in tasks.hub.agents()] == ["working"]


def test_codex_is_asked_to_show_all_that_a_request_grants(tasks):
    tasks.fake("codex").start().submit("t", "report")
    tasks.result("t")
    assert tasks.heard("initialize")[0]["params"]["capabilities"] == {"experimentalApi": True}


def test_zcode_is_not_done_until_its_background_subagents_have_reported(tasks):
    tasks.fake("zcode").start().submit("t", "say early; background go")
    wait_until(lambda: tasks.heard("session/subagents"))
    tasks.open_gate("go")
    result = tasks.result("t")
    assert (result["status"], result["output"]) == ("completed", "early\nlate")


def test_a_program_installed_while_the_hub_runs_is_a_worker_with_no_config(tasks):
    programs = tasks.machine.root / "programs"
    programs.mkdir()

    def install(name):
        (programs / name).write_text(f"#!/bin/sh\nexec {sys.executable} {FAKE} acp {tasks.scratch}")
        (programs / name).chmod(0o700)

    def workers():
        return [(w["name"], w["permissions"]) for w in tasks.hub.get("/workers")["workers"]]

    tasks.hub = tasks.machine.start_hub("", {"PATH": str(programs)})
    assert "Install one of claude-code, codex," in tasks.offer("t", "report")["message"]
    assert "program of worker claude-code" in tasks.offer("t", "x", worker="Claude")["message"]
    install("opencode")
    install("gemini")
    assert workers() == [("gemini", "ask"), ("opencode", "ask")]
    tasks.submit("t", "report")
    assert (tasks.result("t")["worker"], tasks.result("t")["status"]) == ("gemini", "completed")

    tasks.hub.stop()
    config = '[[worker]]\nname = "opencode"\npermissions = "allow"'
    tasks.hub = tasks.machine.start_hub(config, {"PATH": str(programs)})
    assert workers() == [("opencode", "allow"), ("gemini", "ask")]


def test_a_worker_of_an_unknown_kind_is_refused_with_the_kinds_that_there_are():
    with pytest.raises(UserError, match=r"kind 'cursor'.* acp, claude-code, codex"):
        Workers([Worker(name="cursor")])


def test_permissions_decide_who_can_allow(tasks):
    tasks.fake(name="ask").fake(name="delegator", permissions="delegator")
    tasks.fake("zcode", name="allow", permissions="allow").start()
    for name in ("ask", "delegator", "allow"):
        tasks.submit(name, "permit ls", {"agent": True}, worker=name, workspace=tasks.folder(name))

    assert '"allow"' in tasks.result("allow")["output"]
    assert tasks.heard("session/create")[0]["params"]["mode"] == "yolo"
    assert "Only a person" in tasks.reply("ask", "allow", {"agent": True})["message"]
    assert tasks.reply("ask", "accept", {"agent": True})["error"] == "task_invalid"
    assert tasks.reply("delegator", "allow", {"agent": True, "inbox": "other"})["ok"] is False
    assert "Task delegator asks to use execute" in [message.subject for message in tasks.mail(2)]
    assert tasks.reply("delegator", "allow", {"agent": True})["ok"]
    assert "allow_once" in tasks.result("delegator")["output"]
    assert tasks.reply("ask", "deny", {"agent": True})["ok"]
    assert "reject_once" in tasks.result("ask")["output"]


@pytest.mark.slow
def test_a_worker_that_misbehaves_fails_its_own_task_with_the_cause(tasks):
    tasks.fake(max_tasks=20).fake("zcode")
    tasks.config += worker_table("absent", "acp", ["no-such-program"])
    tasks.config += worker_table(
        "mute", "acp", [sys.executable, "-c", "input(); input()"], timeout="1s"
    )
    tasks.start().submit("bystander", "gate go", workspace=tasks.folder("bystander"))
    cases = {
        "prose": ("acp", "raw Welcome!; gate never", "invalid_json", "'Welcome!'"),
        "array": ("acp", "raw [1]; gate never", "invalid_json", "Not a JSON-RPC message"),
        "line": ("acp", "flood line", "invalid_json", "A line is over"),
        "text": ("acp", "flood text", "worker_error", "2000000 characters"),
        "messages": ("acp", "flood messages", "worker_error", "stopped for sending"),
        "stderr": ("acp", "flood stderr", "worker_error", "stopped for sending"),
        "exit": ("acp", "child bare; sh echo oops; exit 3", "worker_lost", "code 3"),
        "quota": ("zcode", "fail Quota exceeded", "zcode_usage_exhausted", "Quota exceeded"),
        "absent": ("absent", "say hi", "runtime_not_found", "cannot find no-such-program"),
        "mute": ("mute", "say hi", "timeout", "limit of 1s"),
    }
    for id, (worker, script, _, _) in cases.items():
        tasks.submit(id, script, worker=worker, workspace=tasks.folder(id))
    for id, (_, _, code, cause) in cases.items():
        result = tasks.result(id)
        assert (id, result["status"], result["error_code"]) == (id, "failed", code)
        assert cause in result["error"]
        assert result["held"] is None
    tasks.open_gate("go")
    assert tasks.result("bystander")["status"] == "completed"
    tasks.mail(len(cases) + 1)
    health = tasks.hub.get("/health")
    assert [worker["name"] for worker in health["workers"] if worker["error"]] == ["absent"]
    assert any("no-such-program" in problem for problem in health["problems"])
    assert "Traceback" not in tasks.hub.output()


def test_zcode_is_found_with_its_provider_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("petbridge.connectors.vendors.zcode.runtime.RESOURCES", ["~/app"])
    worker = Worker(name="z", kind="zcode")

    def write(path, content):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("\ufeff" + json.dumps(content))
        return str(tmp_path / path)

    def failure():
        with pytest.raises(Failed) as caught:
            launch_zcode(worker, {})
        return caught.value.code

    assert launch_zcode(worker, {}) == (["zcode", "app-server", "--stdio"], {})
    bundle = write("app/glm/zcode.cjs", "")
    builtin = write("app/config/provider/zcode-builtin.json", {"config": {"a": 1}})
    assert failure() == "provider_config_missing"
    write(".zcode/v2/setting.json", {"dataBaseDir": str(tmp_path / "moved")})
    write("moved/.zcode/v2/provider_config.json", {"config": {}})
    assert failure() == "provider_config_invalid"
    rules = {"config": {"providerConfigRules": {"providerRules": [{}]}}}
    personal = write("moved/.zcode/v2/provider_config.json", rules)
    command, env = launch_zcode(worker, {})
    assert command == ["node", bundle, "app-server", "--stdio"]
    assert list(env.values()) == [builtin, personal, str(tmp_path / "moved")]
