"""The installed hook never blocks or steers an agent, and loses nothing."""

import json
import shutil
import signal
import socketserver
import threading

import pytest

from petbridge.client.spool import hub_spool
from petbridge.connectors import script
from petbridge.hooks.reduce import PROBE
from tests.support.hooks import alerts, bash_call, fire, history, payload, states, wait_for_state
from tests.support.waiting import wait_until

PROMPT, STOP = payload("UserPromptSubmit", prompt="a-private-prompt"), payload("Stop")
HOSTILE = {
    "PATH": "",
    "IFS": "e",
    "SHELLOPTS": "errexit:nounset:xtrace:allexport",
    "http_proxy": "http://127.0.0.1:1",
    "ALL_PROXY": "http://127.0.0.1:1",
    "PETBRIDGE_HOME": "/nonexistent",
    "PETBRIDGE_SESSION": "../x",
    "ST_AGENT": "two\nlines",
    "payload": "exported",
}


def types(hub):
    return [event["type"] for event in history(hub, "message")]


def test_any_folder_any_environment_any_payload(machine):
    machine.state = machine.root / "it's a $(state)"
    machine.env["PETBRIDGE_HOME"] = str(machine.state)
    (machine.home / ".curlrc").write_text("output = stolen\n")
    hub = machine.start_hub()
    for junk in (b"", b"\xff\0{", b"[]", b'{"hook_event_name": 7}', b"[" * 100_000):
        assert fire(machine, "codex", junk, HOSTILE) is None
    assert fire(machine, "nobody", PROMPT) is None
    assert types(hub) == []
    fire(machine, "codex", bash_call("PostToolUse", tool_response="é\n" * 300_000), HOSTILE)
    fire(machine, "claude-code", b"\xef\xbb\xbf" + json.dumps(STOP).encode() + b"\r\n", HOSTILE)
    wait_until(lambda: types(hub) == ["PostToolUse", "Stop"])
    assert list(machine.project.iterdir()) == []


def test_with_no_hub_hooks_wait_in_order_and_without_their_prompts(machine):
    for body in (PROMPT, bash_call("PermissionRequest", "a-private-command"), STOP):
        assert fire(machine, "claude-code", body) is None
    assert len(hub_spool(machine.state)) == 3
    assert not any(b"a-private" in f.read_bytes() for f in machine.root.rglob("*") if f.is_file())
    (hub_spool(machine.state).folder / f"{0:020}-1.hook.v1.json").write_text("damaged")
    hub = machine.start_hub()
    wait_for_state(hub, "shop", "done")
    assert types(hub) == ["UserPromptSubmit", "PermissionRequest", "Stop"]
    assert alerts(hub) == ["completed"]
    wait_until(lambda: not len(hub_spool(machine.state)))


def test_a_hook_that_a_hung_hub_gets_both_ways_counts_once(machine, hub):
    hub.process.send_signal(signal.SIGSTOP)
    assert fire(machine, "claude-code", PROMPT) is None
    assert fire(machine, "claude-code", STOP) is None
    hub.process.send_signal(signal.SIGCONT)
    fire(machine, "claude-code", payload("SessionStart", session_id="later"))
    wait_for_state(hub, "shop", "done")
    assert types(hub) == ["UserPromptSubmit", "Stop", "SessionStart"]


def test_a_notice_is_told_again_only_if_a_hung_hub_may_have_swallowed_it(machine, hub):
    bob = {"ST_AGENT": "bob"}
    machine.run("msg", "send", "bob", "-m", "hello")
    assert fire(machine, "claude-code", STOP, bob)["decision"] == "block"
    hub.process.send_signal(signal.SIGSTOP)
    assert fire(machine, "claude-code", STOP, bob)["decision"] == "block"
    hub.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not len(hub_spool(machine.state)))
    assert (states(hub), alerts(hub)) == ({"bob": "working"}, [])
    hub.kill()
    assert fire(machine, "claude-code", STOP, bob) is None


@pytest.mark.parametrize(
    "reply",
    [
        b"\0\xffnoise",
        b'HTTP/1.0 200 OK\r\n\r\n{"decision": "block"}',
        b'HTTP/1.0 200 OK\r\n\r\npetbridge<{"decision": "bl',
        b"HTTP/1.0 200 OK\r\n\r\npetbridge hold 0123456789abcdef",
    ],
)
def test_garbage_from_the_hub_is_never_passed_on(machine, reply):
    class Garbage(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(65536)
            self.request.sendall(reply)

    script.install(machine.state)
    with socketserver.UnixStreamServer(str(machine.state / "hub.sock"), Garbage) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            request = bash_call("PermissionRequest")
            assert fire(machine, "codex", request) is None
            assert machine.run("hook", "codex", input=json.dumps(request)).stdout == ""
        finally:
            server.shutdown()


@pytest.mark.slow
def test_with_no_curl_it_goes_through_petbridge_hook(machine, hub, monkeypatch):
    machine.run("msg", "send", "bob", "-m", "hello")
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda n, **k: None if n == "curl" else which(n, **k))
    assert "curl=''" in script.install(machine.state).read_text()
    assert fire(machine, "claude-code", STOP, {"ST_AGENT": "bob"})["decision"] == "block"
    wait_for_state(hub, "bob", "working")
    hub.stop()
    machine.start_hub()
    wait_until(lambda: "curl=''" not in (machine.state / script.NAME).read_text())


def test_petbridge_hook_exits_0_whatever_it_is_given(machine, hub):
    for arguments in ([], ["--nonsense"], ["nobody"]):
        assert "is not a source. Use one of" in machine.run("hook", *arguments).stderr
    assert machine.run("hook", "codex", "--nonsense", input="{").stdout == ""
    notify = {"type": "agent-turn-complete", "thread-id": "t", "turn-id": "1", "cwd": "/a/b"}
    machine.run("hook", "codex", json.dumps(notify))
    wait_for_state(hub, "b", "done")
    assert "Always exits 0" in " ".join(machine.run("hook", "--help").stdout.split())


def test_a_disabled_connector_and_a_worker_are_silent_and_a_probe_is_no_agent(machine, hub):
    fire(machine, "codex", STOP, {"PETBRIDGE_TASK": "1"})
    (machine.state / "disabled").mkdir()
    (machine.state / "disabled/claude-code").touch()
    fire(machine, "claude-code", STOP)
    fire(machine, "codex", payload(PROBE, session_id="nonce"))
    assert hub.get("/hooks") == {"ok": True, "fired": {}, "probed": {"codex": "nonce"}}
    assert (states(hub), alerts(hub), types(hub)) == ({}, [], [PROBE])
    assert hub.tcp.post("/hooks", content=b"").is_client_error
    fire(machine, "codex", STOP)
    wait_for_state(hub, "shop", "done")
    hub.kill()
    assert list(machine.start_hub().get("/hooks")["fired"]) == ["codex"]
