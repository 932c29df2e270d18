"""Keeps a used state folder of the current format in tests/formats, for later releases to open.

Run it once when a release adds a migration: .venv/bin/python -m scripts.keep_format
"""

import contextlib
import json
import shutil
from pathlib import Path

from petbridge.store.database import MIGRATIONS
from tests.support import hooks
from tests.support.delegation import FAKE, Delegation, worker_table
from tests.support.machine import Machine
from tests.support.programs import free_port
from tests.support.waiting import wait_until

FORMATS = Path(__file__).parents[1] / "tests/formats"
# These name this machine's programs, or live only as long as a process.
LEFT_OUT = shutil.ignore_patterns("hook.sh", "*.sock", "*.lock", "*.log", "*-shm")


def use(machine):
    """Leave something of every kind that is stored. Returns what a test cannot know otherwise."""
    tasks = Delegation(machine)
    worker = ["python3", shutil.copy(FAKE, machine.root), "acp", tasks.scratch]
    tasks.config = f"""
        [bridge]
        name = "laptop"
        [[sink]]
        kind = "webhook"
        url = "http://127.0.0.1:{free_port()}/"
        sources = ["ci"]
        {worker_table("acp", "acp", worker)}
    """
    hub = tasks.start().hub
    secret = machine.json("token", "create", "esp32", "--scope", "read")["secret"]
    for id in ("read", "unread"):
        hub.post("/events", {"id": id, "source": "ci", "status": "error", "message": id})
    hub.post(f"/notifications/{hub.unread()[-1]['id']}/ack")

    with hub.stream("/stream?approver=shell") as frames:
        next(frames)
        hook = hooks.start_hook(machine, "codex", hooks.bash_call("PermissionRequest"))
        (approval,) = wait_until(lambda: hooks.approvals(hub))
        machine.run("deny", approval["id"])
        hooks.reply_of(hook)
    tasks.submit("kept", "say hello; report")
    tasks.result("kept")

    machine.run("pty", "run", "-d", "--name", "shell", "--profile", "plain", "--", "cat")
    message = machine.run("msg", "send", "shell", "-m", "hello").stdout.strip()
    wait_until(lambda: message in machine.run("pty", "peek", "shell").stdout)
    machine.run("pty", "kill", "shell")
    machine.run("pet", "use", "wick")
    hub.stop()
    machine.run("notify", "--source", "cron", "--status", "completed", "--message", "spooled")
    hooks.fire(machine, "claude-code", hooks.payload("Stop", session_id="spooled"))
    return {"secret": secret, "message": message, "mail_root": str(machine.mail)}


if __name__ == "__main__":
    with contextlib.closing(Machine()) as machine:
        facts = use(machine)
        kept = FORMATS / str(max(MIGRATIONS))
        shutil.copytree(machine.state, kept / "state", ignore=LEFT_OUT)
        (kept / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
