"""Approvals through the installed hook and a real hub."""

import contextlib
import json
import signal
import subprocess

import pytest

from tests.support.hooks import (
    approvals,
    bash_call,
    fire,
    payload,
    reply_of,
    start_hook,
    states,
)
from tests.support.machine import PETBRIDGE
from tests.support.waiting import wait_until

REQUEST = bash_call("PermissionRequest")


@contextlib.contextmanager
def approver(hub):
    with hub.stream("/stream?approver=shell") as frames:
        next(frame for frame in frames if frame[0] == "ready")
        yield


def held(machine, hub, body=REQUEST, source="claude-code"):
    """The waiting hook and its approval's id."""
    known = {approval["id"] for approval in approvals(hub)}
    hook = start_hook(machine, source, body)
    [id] = wait_until(lambda: {approval["id"] for approval in approvals(hub)} - known)
    return hook, id


def decision(hook):
    reply = reply_of(hook)
    return reply and reply["hookSpecificOutput"]["decision"]


def test_each_answer_reaches_its_own_hook_once_and_is_recorded_without_the_command(machine, hub):
    with approver(hub):
        first, first_id = held(machine, hub, bash_call("PermissionRequest", "rm \x1b[2Jsecret-x"))
        second, second_id = held(machine, hub, REQUEST | {"session_id": "s2"}, "codex")
        assert "| rm \\x1b[2Jsecret-x" in machine.run("approvals").stdout
        assert f"asks to use Bash; approval {first_id}" in machine.run("ls").stdout

        reason = 'not "now"\n>petbridge $HOME %s'
        machine.run("deny", second_id, "--reason", reason)
        assert decision(second) == {"behavior": "deny", "message": reason}
        assert first.poll() is None
        assert machine.run("approve", first_id.upper()).stdout == "Allowed Bash for shop.\n"
        assert decision(first) == {"behavior": "allow"}
        assert "Nothing was decided" in machine.run("approve", second_id, check=False).stderr
    assert states(hub) == {"shop": "working", "shop-2": "working"}
    record = [
        (d["tool"], d["verdict"], d["surface"]) for d in machine.json("approvals", "--decided")
    ]
    assert record == [("Bash", "allow", "shell"), ("Bash", "deny", "shell")]
    assert "allow" in machine.run("approvals", "--decided").stdout
    stored = b"".join(file.read_bytes() for file in machine.root.rglob("*") if file.is_file())
    assert b"secret-x" not in stored


def test_an_agent_cannot_approve(machine, hub):
    with approver(hub):
        hook, id = held(machine, hub)
        for variable in ("CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID"):
            refused = machine.run("approve", id, env={variable: "x"}, check=False)
            assert refused.returncode == 1
            assert variable in refused.stderr
        assert hub.tcp.post(f"/approvals/{id}", json={"decision": "allow"}).is_client_error
    assert decision(hook) is None


def test_what_is_never_held(machine):
    hub = machine.start_hub('[approvals]\nagents = ["codex", "named"]')
    assert fire(machine, "codex", REQUEST) is None
    rollout = machine.root / "rollout.jsonl"
    rollout.write_text('{"type":"turn_context","payload":{"approvals_reviewer":"auto_review"}}\n')
    named = {"ST_AGENT": "named"}
    with approver(hub):
        assert fire(machine, "claude-code", REQUEST) is None
        assert fire(machine, "codex", REQUEST | {"transcript_path": str(rollout)}) is None
        for tool in ("AskUserQuestion", "ExitPlanMode"):
            question = payload("PermissionRequest", session_id="s2", tool_name=tool)
            assert fire(machine, "claude-code", question, named) is None
            assert states(hub)["named"] == "waiting"
        hook = start_hook(machine, "claude-code", REQUEST | {"session_id": "s2"}, named)
        wait_until(lambda: approvals(hub))
    assert reply_of(hook) is None


def test_only_a_hidden_dialog_is_held_briefly(machine):
    hub = machine.start_hub('[approvals]\nhold = "200ms"')
    with approver(hub):
        beside_its_dialog, id = held(machine, hub)
        assert fire(machine, "codex", REQUEST) is None
        assert fire(machine, "claude-code", REQUEST | {"agent_id": "helper"}) is None
        assert [approval["id"] for approval in approvals(hub)] == [id]
    assert reply_of(beside_its_dialog) is None
    assert set(states(hub).values()) == {"waiting"}


def test_a_request_is_withdrawn_however_the_agent_gives_up(machine, hub):
    with approver(hub):
        for number, ending in enumerate(
            ["PostToolUse", "Stop", "SessionEnd", "SIGTERM", "SIGKILL"]
        ):
            own = {"session_id": f"s{number}"}
            hook, id = held(machine, hub, REQUEST | own)
            fire(machine, "claude-code", bash_call("PostToolUse", "another command") | own)
            assert approvals(hub)
            if ending.startswith("SIG"):
                hook.send_signal(signal.Signals[ending])
            else:
                fire(machine, "claude-code", bash_call(ending) | own)
                assert reply_of(hook) is None
            wait_until(lambda: not approvals(hub))
            assert hub.socket.post(f"/approvals/{id}", json={"decision": "allow"}).is_client_error
    assert hub.get("/decisions")["decisions"] == []


@pytest.mark.slow
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_hub_that_dies_or_hangs_while_holding_decides_nothing(machine, hub, fate):
    with approver(hub):
        hook, _ = held(machine, hub)
        hub.process.send_signal(fate)
        assert reply_of(hook) is None


def test_petbridge_hook_holds_as_the_script_does(machine, hub):
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    watch = machine.spawn(PETBRIDGE, "approvals", "--watch", "--json", **pipes)
    assert b"Watching" in watch.stderr.readline()
    hook = machine.spawn(PETBRIDGE, "hook", "codex", json.dumps(REQUEST), **pipes)
    asked = json.loads(watch.stdout.readline())
    assert (asked["name"], asked["detail"]) == ("shop", "touch a")
    machine.run("approve", asked["id"])
    assert decision(hook) == {"behavior": "allow"}
    assert json.loads(watch.stdout.readline()) == {"id": asked["id"], "gone": True}
