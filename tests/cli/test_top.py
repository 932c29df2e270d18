"""`top` and `jump` in a real terminal, against a real hub."""

import json

import pytest

from tests.hooks.test_holding import decision, held
from tests.support.hooks import bash_call, fire, payload, wait_for_state
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
PAGER = ("--", "sh", "-c", r"printf '\033[35minside\n'; cat")


def test_top_answers_acknowledges_toggles_busy_attaches_and_outlasts_the_hub(machine, hub):
    machine.run("pty", "run", "-d", "--name", "pager", *PAGER)
    terminal = Tmux(machine)
    terminal.run("petbridge top; echo left $?")
    terminal.wait_for("> pager")
    terminal.wait_for("inside")
    assert "\x1b[38;5;5m" in terminal.screen(colours=True)
    terminal.press("b")
    terminal.wait_for("(busy)")
    assert machine.run("status", "pager").stdout == "busy\n"
    terminal.press("Enter")
    terminal.wait_until_gone("> pager")
    terminal.wait_for("inside")
    assert fire(machine, "claude-code", payload("Stop")) is None
    terminal.press("C-\\")
    terminal.wait_for("1 unread")
    terminal.press("a")
    terminal.wait_until_gone("1 unread")

    for key, verdict in [("n", "deny"), ("y", "allow")]:
        long = "\n".join(f"echo {verdict} {number}" for number in range(30))
        hook, _ = held(machine, hub, bash_call("PermissionRequest", long))
        terminal.wait_for(f"| echo {verdict} 0")
        terminal.press("Space")
        terminal.wait_for(f"| echo {verdict} 29")
        terminal.wait_for("y allow")
        terminal.press(key)
        assert decision(hook)["behavior"] == verdict
        assert hub.get("/decisions")["decisions"][0]["surface"] == "top"
    wait_for_state(hub, "shop", "working")

    hub.stop()
    terminal.wait_for("Lost the hub")
    machine.start_hub()
    terminal.wait_for("pager")
    terminal.press("q")
    terminal.wait_for("left 0")
    assert terminal.variable("cursor_flag") == "1"


def test_top_rings_when_someone_starts_to_wait(machine, hub):
    terminal = Tmux(machine)
    terminal.run("petbridge top")
    terminal.wait_for("No agents are running")
    assert terminal.variable("window_bell_flag") == "0"
    hub.post("/events", {"source": "ci", "task": "deploy", "status": "waiting"})
    wait_until(lambda: terminal.variable("window_bell_flag") == "1")


def agent_in_a_pane(machine, terminal):
    """A stand-in that is called claude, and runs its hook as Claude Code does."""
    fire(machine, "claude-code", payload("SessionEnd", session_id="other"))
    program = machine.root / "claude"
    program.write_text(
        "import subprocess, sys\n"
        f"subprocess.run(['sh', '{machine.state}/hook.sh', 'claude-code'],"
        f" input={json.dumps(payload('Stop')).encode()!r})\n"
        "print('I am the agent'); sys.stdin.read()\n"
    )
    return terminal.tmux("new-window", "-d", "-P", "-F", "#{pane_id}", "python3", program).strip()


def test_jump_goes_to_an_agents_pane_from_inside_and_outside_tmux(machine, hub):
    inner, outer = Tmux(machine), Tmux(machine)
    assert machine.run("jump").stderr == "No agent needs you.\n"
    pane = agent_in_a_pane(machine, inner)
    wait_for_state(hub, "shop", "done")
    assert machine.json("jump")["pane"]["id"] == pane

    outer.run("TMUX= petbridge jump")
    outer.wait_for("I am the agent")
    assert hub.unread() == []

    inner.tmux("select-window", "-t", "0")
    outer.wait_until_gone("I am the agent")
    inner.run("petbridge jump shop")
    outer.wait_for("I am the agent")

    hub.post("/events", {"source": "ci", "task": "deploy", "status": "error"})
    assert "in no session" in machine.run("jump", "deploy", check=False).stderr


def test_a_key_binding_opens_a_session_once_and_attaching_marks_it_read(machine, hub):
    report = r"printf '\033]7501;state=working\007'; read x; printf '\033]7501;state=done\007'"
    machine.run(
        "pty", "run", "-d", "--name", "job", "--", "sh", "-c", f"{report}; echo inside; cat"
    )
    wait_for_state(hub, "job", "working")
    machine.run("pty", "send", "job", "--seq", "key:return")
    wait_until(hub.unread)
    inner, outer = Tmux(machine), Tmux(machine)
    inner.tmux("bind", "j", "run-shell", "petbridge jump job")
    outer.run(f"clear; TMUX= tmux -S {inner.variable('socket_path')} attach")
    wait_until(lambda: inner.tmux("list-clients"))
    for _ in range(2):
        outer.press("C-b", "j")
        outer.wait_for("inside")
        wait_until(lambda: not hub.unread() and machine.json("jump", "job")["pane"])
        inner.tmux("select-window", "-t", "0")
        outer.wait_until_gone("inside")
    assert inner.variable("session_windows") == "2"
