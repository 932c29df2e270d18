"""What must hold however petbridge is installed. scripts/test-installs reruns it on each form."""

import shutil
import subprocess
import time
from pathlib import Path

from petbridge.cli import OLD_NAMES
from petbridge.cli.root import COMMANDS
from tests.support.machine import PETBRIDGE
from tests.support.small_claude import append, turn_rows
from tests.support.waiting import wait_until


def test_every_command_has_help(machine):
    listing = machine.run("--help").stdout
    assert ("  land " in listing, "uninstall" in listing, "approvals" in listing) == (
        True,
        True,
        False,
    )
    for name in COMMANDS:
        assert f"petbridge {name}" in machine.run(name, "--help").stdout


def test_under_an_old_name_it_is_that_command(machine, hub):
    for name, (command, *_) in OLD_NAMES.items():
        (machine.root / name).symlink_to(PETBRIDGE)
        process = machine.spawn(machine.root / name, "--help", stdout=subprocess.PIPE)
        assert f"petbridge {command}".encode() in process.communicate()[0]
    flags = ["--source", "cron", "--status", "error", "--message", "It broke"]
    assert machine.spawn(machine.root / "pet-notify", *flags).wait() == 0
    assert [notification["message"] for notification in hub.unread()] == ["It broke"]


def test_prices_search_and_certificates_have_their_libraries(machine, hub):
    asked, answered = turn_rows("1", "Needle", "ok", time.time())
    answered["message"] |= {"id": "1", "model": "claude-sonnet-4-5", "usage": {"input_tokens": 9}}
    for row in (asked, answered):
        append(machine.home / ".claude/projects/p/one.jsonl", row)
    assert hub.get("/usage")["rows"][0]["cost"] > 0
    assert len(machine.json("search", "needle")) == 1
    assert machine.json("phone", "--lan", "--address=127.0.0.1")["fingerprint"]


def test_the_pages_pet_and_hooks_are_inside(machine, hub):
    for path in ("/", "/pet"):
        assert "<script" in hub.tcp.get(path).raise_for_status().text
    assert "wick" in machine.run("pet", "ls").stdout
    machine.run("init")
    machine.run("agent", "add", "opencode", "--tasks")
    assert list(machine.home.glob(".config/opencode/plugins/*"))


def test_the_firmware_is_inside_and_talks_to_the_hub(machine):
    machine.spawn(PETBRIDGE, "device", "sim", stdout=subprocess.DEVNULL)
    hub = machine.start_hub(f'[[device]]\nport = "{machine.state}/sim/port"')
    wait_until(lambda: any(d["connected"] for d in hub.get("/health").get("devices", [])))


def test_a_session_gets_a_clean_environment_and_outlives_an_upgrade(machine):
    def start(program, *arguments, **options):
        return machine.spawn(program, *arguments, env={"LD_LIBRARY_PATH": "/own"}, **options)

    def screen():
        return machine.run("pty", "peek", "shell").stdout

    program = Path(shutil.copy(PETBRIDGE, machine.root))
    machine.env["PET_BRIDGE_PORT"] = "0"
    hub = start(program, "run", stdout=subprocess.PIPE)
    assert b"listening" in hub.stdout.readline()
    machine.run("agent", "add", "codex")
    entries = (machine.home / ".codex/hooks.json").read_bytes()
    script = "env | grep -E '^(_PYI|PYINSTALLER|LD_)'; echo started; exec cat"
    assert (
        start(program, "pty", "run", "-d", "--name", "shell", "--", "sh", "-c", script).wait() == 0
    )
    wait_until(lambda: "started" in screen())
    assert screen().split() == ["LD_LIBRARY_PATH=/own", "started"]

    # An upgrade puts another file in its place, under the running hub and host.
    program.unlink()
    program.write_text("another version")
    assert machine.json("ls")[0]["name"] == "shell"
    hub.terminate()
    assert hub.wait() == 0
    machine.start_hub()
    machine.run("pty", "send", "shell", "still here")
    wait_until(lambda: "still here" in screen())
    machine.run("agent", "add", "codex")
    assert (machine.home / ".codex/hooks.json").read_bytes() == entries
    machine.run("pty", "kill", "shell")


def test_a_hook_does_not_start_petbridge(machine, hub):
    machine.run("agent", "add", "claude-code")
    payload = b'{"hook_event_name": "UserPromptSubmit", "session_id": "s"}'
    script = (machine.state / "hook.sh").read_text()
    marked = script.replace("PETBRIDGE_HOME=$home ", f"touch {machine.root}/started; ")
    assert marked != script
    command = ["sh", "-c", marked, "sh", "claude-code"]
    subprocess.run(command, input=payload, env=machine.env, check=True)
    assert [agent["state"] for agent in hub.agents()] == ["working"]
    assert not (machine.root / "started").exists()
