"""The plugins' own logic, with a hook script that only writes down what it is given."""

import json
import os
import subprocess
import sys
import tomllib

import pytest

from tests.connectors.homes import put
from tests.support.programs import need
from tests.support.waiting import PATIENCE, wait_until

PATH = os.environ["PATH"]


@pytest.fixture
def install(machine, agent, monkeypatch):
    state = machine.root / 'it\'s "a" $HOME'
    monkeypatch.setenv("PETBRIDGE_HOME", str(state))

    def install(name, script='printf "%s %s\\n" "$2" "$(tr -d "\\n")" >>"$HOME/got"'):
        agent("add", name)
        monkeypatch.setenv("PATH", PATH)
        put(state, {"hook.sh": script})
        (machine.home / "got").touch()

    return install


def received(machine, count):
    def lines():
        return (machine.home / "got").read_text().split("\n")[:-1]

    wait_until(lambda: len(lines()) >= count, lines)
    return [(line.partition(" ")[0], json.loads(line.partition(" ")[2])) for line in lines()]


def run(machine, *command, **options):
    options = {"env": machine.env, "cwd": machine.project, "timeout": PATIENCE} | options
    result = subprocess.run(command, capture_output=True, **options)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def feed_opencode(machine, events, times=1):
    put(machine.home, {".config/opencode/package.json": '{"type": "module"}'})
    program = f"""
        import {{ Petbridge }} from "{machine.home}/.config/opencode/plugins/petbridge.js";
        const plugin = await Petbridge({{ directory: "/src" }});
        for (let n = 0; n < {times}; n++)
          for (const [type, properties] of {json.dumps(events)})
            await plugin.event({{ event: {{ type, properties }} }});
    """
    run(machine, need("node"), "--input-type=module", "-e", program)


def feed_hermes(machine, events, times=1):
    program = f"""if True:
        import runpy, types
        hooks = {{}}
        plugin = runpy.run_path("{machine.home}/.hermes/plugins/petbridge/__init__.py")
        plugin["register"](types.SimpleNamespace(register_hook=hooks.__setitem__))
        for name, facts in {events!r} * {times}:
            assert hooks[name](**facts) is None
    """
    run(machine, sys.executable, "-c", program)


def test_opencode_reports_a_turns_edges_in_order_and_subagents_as_such(machine, install):
    install("opencode")

    def status(session, word):
        return "session.status", {"sessionID": session, "status": {"type": word}}

    asked = {"id": "p1", "permission": "bash", "patterns": ["secret command"]}
    events = [
        ("session.created", None),
        *[status("main", "busy")] * 2,
        ("message.updated", {"text": "secret prompt"}),
        ("session.created", {"info": {"id": "sub", "parentID": "main", "title": "secret"}}),
        ("permission.asked", asked),
        ("session.error", {"sessionID": "main", "error": {"name": "MessageAbortedError"}}),
        status("main", "idle"),
        status("main", "busy"),
        ("permission.replied", {"sessionID": "main", "requestID": "p2", "reply": "reject"}),
        status("main", "idle"),
    ]
    feed_opencode(machine, events)
    got = received(machine, 7)
    assert [(name, p["session_id"], p.get("agent_id")) for name, p in got[:4]] == [
        ("session.status", "main", None),
        ("session.created", "main", "sub"),
        ("permission.asked", "main", "sub"),
        ("session.error", "main", None),
    ]
    assert [payload.get("status") for _, payload in got[4:]] == ["busy", None, "idle"]
    assert got[-1][1]["refused"]
    assert "secret" not in str(got)


def test_hermes_finds_the_session_of_an_approval_and_of_a_subagent(machine, install):
    install("hermes")
    events = [
        ("pre_approval_request", {"turn_id": "main:t:1", "session_key": "k", "command": "secret"}),
        ("subagent_start", {"parent_session_id": "main", "child_session_id": "sub"}),
        ("on_session_end", {"session_id": "sub", "name": "x"}),
        ("api_request_error", {"session_id": "main", "retry_count": 1, "max_retries": 3}),
        ("api_request_error", {"session_id": "main", "retry_count": 2, "max_retries": 3}),
    ]
    feed_hermes(machine, events)
    got = [payload for _, payload in received(machine, 4)]
    assert {payload["session_id"] for payload in got} == {"main"}
    assert got[1]["agent_id"] == "sub"
    assert [payload["will_retry"] for payload in got[2:]] == [True, False]
    assert "secret" not in str(got)


@pytest.mark.parametrize(
    ("name", "feed", "event"),
    [
        ("opencode", feed_opencode, ("permission.asked", {"sessionID": "s"})),
        ("hermes", feed_hermes, ("pre_llm_call", {"session_id": "s"})),
    ],
)
def test_a_stuck_hook_script_neither_holds_up_the_agent_nor_its_exit(
    machine, install, name, feed, event
):
    install(name, "sleep 600")
    feed(machine, [event], times=10_000)


def test_codewhales_entries_put_its_environment_into_the_payload(machine, install):
    install("deepseek-tui")
    hooks = tomllib.loads((machine.home / ".codewhale/config.toml").read_text())["hooks"]["hooks"]
    commands = {hook["event"]: hook["command"] for hook in hooks}
    folder = '/src/"a" \\ $(b) é'
    env = machine.env | {"DEEPSEEK_SESSION_ID": "sess_1", "DEEPSEEK_WORKSPACE": folder}
    for event in ("session_start", "session_busy"):
        run(machine, "/bin/sh", "-c", commands[event], env=env, input=b'{"from": "idle"}')
    known = {"session_id": "sess_1", "cwd": folder}
    assert received(machine, 2) == [
        ("session_start", known | {"change": None}),
        ("session_busy", known | {"change": {"from": "idle"}}),
    ]
