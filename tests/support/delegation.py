"""A real hub with scripted workers, and a delegator whose inbox is `boss`."""

import json
import subprocess
import sys
from pathlib import Path

import psutil

from ding.family import runs
from ding.mail.inbox import Inbox
from ding.mail.message import parse
from tests.support.waiting import wait_until

FAKE = Path(__file__).with_name("fake_worker.py")


def worker_table(name, kind, command, **keys):
    values = {"name": name, "kind": kind, "command": list(map(str, command))} | keys
    return "[[worker]]\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in values.items())


def git(folder, *arguments):
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    env = {"PATH": "/usr/bin:/bin:/usr/local/bin", "GIT_CONFIG_GLOBAL": "/dev/null"}
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout


def repository(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "first")


def alive(pid):
    try:
        return runs(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False


class Delegation:
    def __init__(self, machine):
        self.machine = machine
        self.scratch = machine.root / "fake"
        self.scratch.mkdir()
        self.caller = {"inbox": "boss", "mail_root": str(machine.mail)}
        self.config = ""

    def fake(self, kind="acp", name=None, **keys):
        command = [sys.executable, "-IS", FAKE, kind, self.scratch]
        self.config += worker_table(name or kind, kind, command, **keys)
        return self

    def start(self):
        self.hub = self.machine.start_hub(self.config)
        return self

    def folder(self, name):
        (self.machine.project / name).mkdir(parents=True, exist_ok=True)
        return str(self.machine.project / name)

    def send(self, path, caller=None, **body):
        """The reply, whether or not it is a refusal."""
        body["caller"] = self.caller | (caller or {})
        return self.hub.socket.post(path, json=body).json()

    def offer(self, id, script, caller=None, **brief):
        brief = {"task_id": id, "objective": script, "workspace": str(self.machine.project)} | brief
        return self.send("/tasks", caller, brief=brief)

    def submit(self, id, script, caller=None, **brief):
        reply = self.offer(id, script, caller, **brief)
        assert reply["ok"], reply
        return reply["receipt"]

    def go_on(self, id, script, **sequel):
        return self.send(f"/tasks/{id}/continue", sequel={"feedback": script} | sequel)

    def reply(self, id, decision, caller=None, **reply):
        reply = {"request_id": self.request(id)["request_id"], "decision": decision} | reply
        return self.send(f"/tasks/{id}/reply", caller, reply=reply)

    def cancel(self, id):
        return self.hub.post(f"/tasks/{id}/cancel")["task"]

    def status(self, id):
        return self.hub.get(f"/tasks/{id}")["task"]

    def events(self, id):
        return self.hub.get(f"/tasks/{id}/events", limit=200, max_bytes=2**20)["page"]["events"]

    def request(self, id):
        return wait_until(lambda: self.status(id)["requests"], lambda: self.events(id))[0]

    def said(self, id, text):
        wait_until(lambda: text in json.dumps(self.events(id)), lambda: self.events(id))

    def result(self, id):
        wait_until(lambda: self.status(id)["finished_at"], lambda: self.events(id))
        return self.hub.get(f"/tasks/{id}/result")["result"]

    def open_gate(self, name):
        (self.scratch / name).touch()

    def heard(self, method=None):
        file = self.scratch / "heard.jsonl"
        messages = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return [message for message in messages if method in (None, message.get("method"))]

    def children(self):
        return list(map(int, (self.scratch / "children").read_text().split()))

    def mail(self, count):
        """The delegator's messages, once there are `count`. More than that is a failure."""
        inbox = Inbox(self.machine.mail, "boss")
        wait_until(lambda: len(inbox.unread()) >= count, inbox.unread)
        assert len(inbox.unread()) == count
        return [parse(inbox.locate(name).read_text()) for name in inbox.unread()]
