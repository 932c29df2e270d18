"""The limits of a running hub and of a session's host."""

import contextlib
import json
import subprocess
import sys

import pytest

from ding.errors import UserError
from ding.session import control, wire
from ding.terminal.facts import Display
from tests.support import hooks
from tests.support.caller import Caller
from tests.support.delegation import Delegation, repository
from tests.support.machine import PETBRIDGE
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

KIB, MIB = 2**10, 2**20


def padded(body, size):
    """As JSON of exactly `size` bytes."""
    empty = len(json.dumps(body | {"padding": ""}))
    return json.dumps(body | {"padding": "x" * (size - empty)}).encode()


def test_a_posted_body(hub):
    def status(content):
        return hub.tcp.post("/events", content=content).status_code

    assert [status(padded({}, 64 * KIB + more)) for more in (0, 1, 64 * MIB)] == [202, 413, 413]
    assert [status(json.dumps([{}] * count)) for count in (1000, 1001)] == [202, 400]
    nested = (f'{{"a": {"[" * depth}{"]" * depth}}}' for depth in (63, 64, 30_000))
    assert list(map(status, nested)) == [202, 400, 400]
    assert [status(json.dumps({"id": "i" * length})) for length in (200, 201)] == [202, 400]


def test_unread_notifications_and_posted_agents(hub):
    for batch in range(210):
        event = {"status": "error", "message": "m" * 500, "workspace": "w" * 500}
        hub.post("/events", [event | {"task": f"{batch}-{n}"} for n in range(50)])
    unread = hub.get("/notifications", limit=10_000)["notifications"]
    assert (len(unread), unread[-1]["task"]) == (10_000, "10-0")
    assert (len(hub.agents()), hub.get("/health")["unreadOverflow"]) == (1000, 500)
    hub.post("/notifications/ack-all")
    assert hub.unread() == []


def test_tokens(hub):
    def create(number):
        return hub.socket.post("/tokens", json={"name": f"t{number}", "scopes": ["read"]})

    assert all(create(number).is_success for number in range(500))
    assert "500" in create(500).json()["message"]


@pytest.mark.parametrize("hub_is_up", [True, False])
def test_a_hooks_payload(machine, hub_is_up):
    hub = machine.start_hub() if hub_is_up else None
    hooks.fire(machine, "codex", padded(hooks.payload("UserPromptSubmit"), 32 * MIB))
    hooks.fire(machine, "codex", padded(hooks.payload("Stop"), 32 * MIB + 1))
    hub = hub or machine.start_hub()
    # Hooks are taken in order, so once this one shows, the Stop has had its chance.
    hooks.fire(machine, "codex", hooks.payload("SessionStart", session_id="s2", cwd="/src/later"))
    hooks.wait_for_state(hub, "later", "idle")
    assert hooks.states(hub)["shop"] == "working"


def test_open_approvals(machine):
    def open_ids():
        return {approval["id"] for approval in hooks.approvals(hub)}

    def ask(known):
        body = hooks.bash_call("PermissionRequest", session_id=str(len(requests)))
        hook = hooks.start_hook(machine, "codex", body)
        wait_until(lambda: open_ids() - known or hook.poll() is not None)
        return hook

    hub = machine.start_hub('[approvals]\nhold = "10m"')
    # An approver that did not read its stream would be cut off, and every hold would end.
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    approver = machine.spawn(PETBRIDGE, "approvals", "--watch", **pipes)
    assert b"Watching" in approver.stderr.readline()
    requests = []
    # On a busy machine a hook may give up on the hub, as it should. Another takes its place.
    while len(known := open_ids()) < 200:
        assert len(requests) < 300, f"only {len(known)} are held"
        requests.append(ask(known))
    assert hooks.fire(machine, "codex", hooks.bash_call("PermissionRequest")) is None
    assert open_ids() == known
    approver.terminate()
    assert {hooks.reply_of(request) for request in requests} == {None}


def test_tasks(machine):
    tasks = Delegation(machine).fake().start()
    tasks.submit("first", "gate never", context="c" * 200_000, requirements=["r" * 4000] * 200)
    wait_until(lambda: tasks.status("first")["status"] == "running")
    assert not tasks.offer("text", "report", context="c" * 200_001)["ok"]
    assert not tasks.offer("list", "report", requirements=["r"] * 201)["ok"]
    assert tasks.offer("brief", "report", requirements=["r" * 10_000] * 200)["error"] == "too_large"
    for number in range(200):
        tasks.submit(f"t{number}", "report")
    assert tasks.offer("one-more", "report")["error"] == "bridge_busy"


def test_a_session(machine):
    name = "s" * 32
    counter = (
        "import sys, tty; tty.setraw(0); print('raw'); print(len(sys.stdin.read(2**20))); input()"
    )
    machine.run("pty", "run", "-d", "--name", name, "--", sys.executable, "-uc", counter)
    longer = machine.run("pty", "run", "-d", "--name", f"{name}s", "--", "true", check=False)
    assert "up to 32" in longer.stderr

    wait_until(lambda: "raw" in control.peek(machine.state, name))
    with pytest.raises(UserError, match="1 MiB"):
        control.send(machine.state, name, [("text", "x" * (MIB + 1))])
    with contextlib.ExitStack() as stack:
        largest = stack.enter_context(control.Connection(machine.state, name))
        largest.ask(wire.Attach(Display(1000, 1000)), wire.Repaint)
        largest.ask(wire.Send((("text", "x" * MIB),)), wire.Done)
        wait_until(lambda: str(MIB) in largest.ask(wire.Peek(), wire.Text).text)
        with pytest.raises(UserError, match="does not understand"):
            largest.ask(wire.Attach(Display(1001, 1000)), wire.Repaint)

        for _ in range(63):
            stack.enter_context(control.Connection(machine.state, name))
        with pytest.raises(UserError, match="64 clients"):
            control.Connection(machine.state, name)


def test_prompts(machine, hub):
    hooks.fire(machine, "claude-code", hooks.payload("UserPromptSubmit"))
    agent = Caller(machine)
    wait_until(lambda: [each["channel"] for each in hub.agents()] == ["mod"])

    def is_taken(size):
        return hub.socket.post("/agents/shop/prompts", json={"text": "x" * size}).is_success

    with open("/dev/zero") as endless:
        fed = machine.spawn(PETBRIDGE, "prompt", "shop", "-", stdin=endless, stderr=subprocess.PIPE)
    assert b"256 KiB" in fed.communicate()[1]
    assert [is_taken(256 * KIB + more) for more in (1, 64 * MIB)] == [False, False]
    assert [is_taken(256 * KIB) for _ in range(101)] == [True] * 100 + [False]
    assert len(machine.json("prompt", "shop", "--list")) == 100
    agent.leave()


def test_what_a_channel_tells(hub):
    def status(count, size):
        about = {"source": "claude-code", "channel": "mod", "instance": "i"}
        body = padded(about | {"news": [{"type": "closed", "id": "r"}] * count}, size)
        return hub.socket.post("/channels/tell", content=body).status_code

    sizes = [(100, MIB), (101, MIB), (1, MIB + 1), (1, 64 * MIB)]
    assert [status(*each) for each in sizes] == [200, 400, 413, 413]


def test_a_diff(machine):
    repository(machine.project)
    tasks = Delegation(machine).fake().start()
    tasks.submit("t", "sh yes a-line-of-text | head -c 60000000 >large", worktree=True)
    tasks.result("t")
    diff = tasks.hub.get("/tasks/t/diff")["diff"]
    assert (diff["truncated"], len(diff["patch"])) == (True, 4 * MIB)
    machine.run("task", "merge", "t")
    assert (machine.project / "large").stat().st_size == 60_000_000
