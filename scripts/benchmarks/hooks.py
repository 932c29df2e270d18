"""What a very large hook or settings file costs the hub, and its other clients.

scripts/bench hooks
"""

import contextlib
import json
import time
from pathlib import Path

import psutil

from ding.mail.inbox import Inbox
from ding.mail.message import Message
from petbridge.hooks.envelope import Envelope, Sender
from tests.support import hooks
from tests.support.machine import Machine

# Many small values, which cost a parser most. About 70 bytes each.
ROW = {"line": 1234, "text": "a line of a tool's output, é", "tags": ["a"]}


def rows(megabytes):
    return [ROW] * (megabytes * 10**6 // (len(json.dumps(ROW)) + 2))


def large_payload(machine, hub):
    body = json.dumps(hooks.bash_call("PreToolUse", tool_response=rows(28))).encode()
    process = psutil.Process(hub.process.pid)
    before = sum(process.cpu_times()[:2])
    hub.socket.post("/hooks", content=Envelope("codex", "", Sender(1, 0), body).encode())
    assert hooks.states(hub) == {"shop": "working"}
    status = Path(f"/proc/{process.pid}/status").read_text()
    return {
        "A 28 MB payload: the hub's CPU, s": sum(process.cpu_times()[:2]) - before,
        "The same: the hub's peak memory, MB": int(status.split("VmHWM:")[1].split()[0]) / 1000,
    }


def large_settings(machine, hub):
    (machine.home / ".claude.json").write_text(json.dumps({"projects": {"/a": rows(24)}}))
    Inbox(machine.mail, "bob").send(Message("hello", "ana"))
    hook = hooks.start_hook(machine, "claude-code", hooks.payload("Stop"), {"ST_AGENT": "bob"})
    waits = []
    while hook.poll() is None:
        began = time.perf_counter()
        hub.get("/state")
        waits.append(time.perf_counter() - began)
    assert hooks.reply_of(hook)
    return {"A Stop with mail and 24 MB of settings: another's longest wait, ms": 1000 * max(waits)}


def main():
    print("| What | Result |\n| --- | --- |")
    for measure in (large_payload, large_settings):
        with contextlib.closing(Machine()) as machine:
            hub = machine.start_hub()
            hooks.fire(machine, "codex", hooks.payload("SessionStart"))
            for what, figure in measure(machine, hub).items():
                print(f"| {what} | {figure:.3g} |")


if __name__ == "__main__":
    main()
