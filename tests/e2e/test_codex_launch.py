"""The real Codex, as a session runs it."""

import psutil

from ding.family import runs
from ding.session import start
from ding.session.info import SessionSpec
from petbridge.connectors import registry
from petbridge.connectors.planning import plan_launch
from tests.support.agents import Session, real_agent
from tests.support.waiting import wait_until


def servers(machine):
    """The processes of the session's own app-server."""
    [listed] = machine.json("pty", "ls")
    family = psutil.Process(listed["hostPid"]).children(recursive=True)
    return [process for process in family if runs(process) and "app-server" in process.cmdline()]


def test_one_launch_is_connected_with_no_edit_and_still_asks_for_trust(machine, monkeypatch):
    agent, hub = real_agent(machine, "codex"), machine.start_hub()
    folder = machine.home / "untrusted"
    folder.mkdir()
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CODEX_HOME", raising=False)
    command, profiles = ("codex", "-c", 'model="chosen"'), registry.profiles()
    spec = SessionSpec("a", command, str(folder), "a", str(machine.mail), None, profiles)
    start.start(machine.state, plan_launch(machine.state, spec, connect=True)[0], env=machine.env)
    session = Session(machine, "a")
    session.wait_for("Trust this folder?")
    session.send("key:return")
    session.wait_for(agent.ready)
    session.wait_for("chosen")

    session.submit(agent.calling("st_msg_send", {"to": "b", "body": "hello"}))
    wait_until(lambda: [(a["name"], a["state"]) for a in hub.agents()] == [("a", "done")])
    [message] = (machine.mail / "b/inbox").iterdir()
    assert "from: a" in message.read_text()
    assert "hooks" in machine.run("explain", "a").stdout
    settings = (machine.home / ".codex/config.toml").read_text()
    assert "hooks" not in settings
    assert "mcp_servers" not in settings
    assert machine.json("pty", "ls")[0]["command"] == list(command)

    server = servers(machine)
    assert server
    session.submit("/quit")
    wait_until(lambda: not any(map(runs, server)), "the app-server's end")
