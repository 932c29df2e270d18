"""Break each thing, and see it named with its fix."""

import json
import os
import re
import signal
import sys
import time

import pytest

from ding.launch import module_command
from petbridge.client.autostart import MANAGERS
from petbridge.connectors import script
from tests.support.agents import real_agent
from tests.support.programs import free_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def doctor(machine, **options):
    """By check: the worst level, and all that was said."""
    result = machine.run("doctor", "--json", check=False, **options)
    findings = json.loads(result.stdout)
    assert result.returncode == any(finding["level"] == "error" for finding in findings)
    assert all(finding["fix"] or finding["level"] == "ok" for finding in findings)
    said = {}
    for finding in findings:
        line = "{level}: {summary} -> {fix}\n".format(**finding)
        said[finding["check"]] = said.get(finding["check"], "") + line
    return said


def test_config_hub_database_and_modes(machine):
    config = machine.home / ".config/petbridge/bridge.toml"
    machine.run("init")
    config.write_text("[bridge]\nprot = 1")
    machine.state.mkdir(exist_ok=True)
    machine.state.chmod(0o755)
    (machine.state / "petbridge.db").write_bytes(b"junk" * 100)
    said = doctor(machine)
    assert 'Did you mean "port"' in said["config"]
    assert "petbridge run" in said["hub"]
    assert "is damaged" in said["database"]
    assert f"chmod 700 {machine.state}" in said["file modes"]
    assert "no coding agent" in said["connectors"]

    machine.state.chmod(0o700)
    (machine.state / "petbridge.db").unlink()
    machine.start_hub('[bridge]\ntoken = "HUSH"')
    (machine.root / "bridge.toml").chmod(0o644)
    os.utime(machine.root / "bridge.toml", (time.time() + 1,) * 2)
    said = doctor(machine)
    assert said["hub"].startswith("ok")
    assert said["database"].startswith("ok")
    assert "Restart the hub" in said["config"]
    assert "holds a secret" in said["file modes"]
    assert "Fix: Run `chmod 600" in machine.run("doctor", check=False).stdout


def test_doctor_follows_a_connector_from_found_to_fired(machine):
    codex = real_agent(machine, "codex")
    hub = machine.start_hub()
    said = doctor(machine)
    assert said["codex"].startswith("ok: `petbridge start` connects it.")
    assert "run `petbridge agent add codex`" in said["codex"]
    assert "as tested" in said["codex version"]

    codex.connect(trust=False)
    said = doctor(machine)["codex"]
    assert "error: its hooks are not trusted" in said
    assert "/hooks" in said
    assert "never fired" in said
    assert hub.agents() == hub.unread() == []

    codex.trust_hooks()
    codex.run("hello")
    assert doctor(machine)["codex"].startswith("ok: its hook command reaches the hub; last fired")
    assert "PET_BRIDGE_URL" in doctor(machine, env={"PET_BRIDGE_URL": hub.url})["codex"]
    (machine.state / "hook.sh").write_text("exit 0")
    assert "nothing reached the hub" in doctor(machine)["codex"]
    hub.stop()  # It would put the script back.
    (machine.state / "hook.sh").unlink()
    assert "missing or out of date" in doctor(machine)["codex"]
    machine.run("agent", "disable", "codex")
    assert "disabled" in doctor(machine)["codex"]
    (machine.home / ".codex/hooks.json").write_text("{")
    (machine.root / "bin/codex").unlink()
    (machine.root / "bin/codex").write_text("#!/bin/sh\necho codex-cli 9.9.9")
    (machine.root / "bin/codex").chmod(0o755)
    said = doctor(machine)
    assert "hooks.json" in said["codex"]
    assert "9.9.9; the connector was tested with" in said["codex version"]


def test_sessions_and_held_mail(machine, hub):
    for name, command in {"quiet": "cat", "stuck": "cat", "crashed": "false"}.items():
        machine.run(
            "pty", "run", "-d", "--name", name, "--profile", "plain", "--", command, check=False
        )
    machine.run("status", "quiet", "--set", "busy")
    machine.run("msg", "send", "quiet", "-m", "hello")
    wait_until(lambda: any(agent["mail"] and agent["mail"]["unread"] for agent in hub.agents()))
    record = json.loads((machine.state / "sessions/stuck.json").read_text())
    os.kill(record["info"]["host_pid"], signal.SIGSTOP)
    said = doctor(machine)
    assert said["session quiet"].startswith("ok")
    assert "petbridge status quiet --set available" in said["mail quiet"]
    assert "does not answer" in said["session stuck"]
    assert "exited 1" in said["session crashed"]


def test_sinks_devices_broker_and_workers(machine):
    hub = machine.start_hub(f"""
        [notifications]
        max_unread = 1
        [[sink]]
        kind = "webhook"
        url = "http://127.0.0.1:{free_port()}/"
        [[device]]
        port = "{machine.root}/tty"
        [fleet]
        broker = "mqtt://127.0.0.1:{free_port()}"
        [[worker]]
        name = "absent"
        kind = "acp"
        command = ["no-such-worker"]
    """)
    hub.post("/events", [{"status": "error", "message": message} for message in "ab"])
    wait_until(lambda: hub.get("/health")["lastDeliveryError"])
    said = doctor(machine)
    for check in ("sink webhook", f"device {machine.root}/tty", "broker", "worker absent"):
        assert said[check].startswith("error"), said
    assert said["hub"].count("error: ") == 1
    assert "petbridge ack --all" in said["hub"]


def test_a_damaged_database_or_ledger_under_a_running_hub(machine):
    hub = machine.start_hub()
    hub.post("/events", [{"message": "x" * 400}] * 100)
    hub.stop()
    machine.start_hub()
    (machine.state / "ledger.db").write_bytes(b"junk" * 2000)
    with (machine.state / "petbridge.db").open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(4096)
        file.write(b"\xff" * (size - 4096))
    said = doctor(machine)
    assert re.match(r"error: .*petbridge.db is damaged \([^()]+\) -> Restore it", said["database"])
    assert re.match(r"error: .*ledger.db is damaged .* -> Delete it", said["ledger"])
    assert "connectors" in said


def test_a_check_that_cannot_run_is_an_error_and_the_rest_go_on(machine):
    machine.state.mkdir(mode=0o700)
    (machine.state / "hook.sh").mkdir(mode=0o700)
    said = doctor(machine)
    assert said["install"].startswith("error: it could not be checked")
    assert "connectors" in said


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_a_moved_install_is_named_wherever_its_old_path_is_kept(machine, manager, monkeypatch):
    monkeypatch.setattr(os, "environ", machine.env)
    monkeypatch.setattr(sys, "executable", str(machine.root / 'old "100%" venv/python'))
    script.install(machine.state)
    plan = MANAGERS[manager]([*module_command("petbridge"), "run"], {}, machine.state)
    plan.file.parent.mkdir(parents=True)
    plan.file.write_text(plan.text)
    hook, service = doctor(machine)["install"].splitlines()
    assert hook.startswith(f"error: {machine.state}/hook.sh runs {sys.executable}, ")
    assert "petbridge agent add" in hook
    assert service.startswith(f"error: {plan.file} runs {sys.executable}, ")
    assert "petbridge service install" in service

    plan.file.unlink()
    machine.run("agent", "add", "claude-code")
    assert doctor(machine)["install"].startswith("ok")
