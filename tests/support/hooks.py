"""Firing the installed hook as an agent would, and watching what a hub makes of it."""

import contextlib
import itertools
import json
import subprocess

from petbridge.connectors import script
from petbridge.connectors.install.setup import Setup
from tests.support.waiting import PATIENCE, wait_until


def payload(event, **fields):
    return {"session_id": "s1", "cwd": "/src/shop", "hook_event_name": event} | fields


def bash_call(event, command="touch a", **fields):
    return payload(event, tool_name="Bash", tool_input={"command": command}, **fields)


def start_hook(machine, source, body, env=None):
    """The running hook, which has had its payload."""
    if not (machine.state / script.NAME).exists():
        script.install(machine.state)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    hook = machine.spawn("/bin/sh", "-c", Setup(machine.state).command(source), env=env, **pipes)
    # A hook with nothing to do may end without reading.
    with contextlib.suppress(BrokenPipeError), hook.stdin:
        hook.stdin.write(body if isinstance(body, bytes) else json.dumps(body).encode())
    hook.stdin = None
    return hook


def reply_of(hook):
    """What it printed, once it has ended as a hook always must."""
    output, errors = hook.communicate(timeout=PATIENCE)
    assert (hook.returncode, errors) == (0, b"")
    return json.loads(output) if output else None


def fire(machine, source, body, env=None):
    return reply_of(start_hook(machine, source, body, env))


def states(hub):
    return {agent["name"]: agent["state"] for agent in hub.agents()}


def wait_for_state(hub, name, state):
    """A `state` of None is an agent that has left."""
    wait_until(
        lambda: states(hub).get(name) == state,
        lambda: f"{name} to be {state}: {hub.agents()} {_witnesses(hub)}",
    )


def _witnesses(hub):
    return [hub.socket.get("/witnesses", params={"key": a["key"]}).text for a in hub.agents()]


def history(hub, kind):
    """Everything of one kind that the hub's stream has ever carried."""
    with hub.stream(headers={"Last-Event-ID": "0"}) as frames:
        past = itertools.takewhile(lambda frame: frame[0] != "ready", frames)
        return [data for name, data, _ in past if name == kind]


def alerts(hub):
    """The status of every notification so far, withdrawn or not."""
    return [notification["status"] for notification in history(hub, "notification")]


def unread(hub):
    return [notification["status"] for notification in hub.unread()]


def approvals(hub):
    return hub.get("/approvals")["approvals"]
