"""Real agents' permission requests, answered through a held hook or left to their own dialog."""

import subprocess
import time

import pytest

from ding.session.session import SWALLOW_SECONDS
from petbridge.hooks.holding import BANNER
from tests.support.agents import MAIN, RUNNING, real_agent, submit_in_tmux
from tests.support.hooks import alerts, approvals, unread, wait_for_state
from tests.support.machine import PETBRIDGE
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until


def start_approver(machine):
    command = (PETBRIDGE, "approvals", "--watch")
    watch = machine.spawn(*command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert b"Watching" in watch.stderr.readline()
    return watch


@pytest.mark.parametrize("vendor", MAIN)
def test_allow_runs_it_deny_does_not_and_every_failure_leaves_the_dialog(machine, vendor):
    agent = real_agent(machine, vendor)
    agent.connect()
    hub = machine.start_hub()
    # With no channel, and a screen that is not read, a held hook is the only way in.
    session = agent.start("foo", "--channel", "keys", "--profile", "plain")

    def ask(file):
        session.submit(agent.asking(f"touch {file}"))
        [approval] = wait_until(lambda: approvals(hub))
        assert approval["detail"].startswith(f"touch {file}")
        wait_for_state(hub, "foo", "waiting")
        return approval["id"]

    def escape_its_own_dialog():
        session.wait_for(agent.dialog)
        session.press_until("escape", lambda: agent.dialog not in session.screen())
        session.wait_until_gone(RUNNING)

    session.submit(agent.asking("touch unwatched"))
    session.wait_for(agent.dialog)
    if vendor == "claude-code":  # Its dialog shows meanwhile, so it needs no approver.
        wait_until(lambda: approvals(hub))
    escape_its_own_dialog()
    wait_for_state(hub, "foo", "idle")

    start_approver(machine)
    machine.run("approve", ask("allowed"))
    wait_for_state(hub, "foo", "done")
    machine.run("deny", ask("denied"), "--reason", "not on a Friday")
    agent.model.wait_for("not on a Friday")
    wait_for_state(hub, "foo", "done")

    # At the keyboard. Codex shows no dialog while its hook waits, so a key must call it up.
    earlier = len(alerts(hub))
    late = ask("typed; until [ -e go ]; do sleep 0.1; done")
    wait_until(lambda: unread(hub) == ["needs-attention"])
    if vendor == "codex":
        terminal = Tmux(machine)
        terminal.run("petbridge pty attach foo")
        terminal.wait_for(BANNER)
        terminal.press("y")
        terminal.wait_for(agent.dialog)
        terminal.wait_until_gone(BANNER)
        # Keys take the dialog over under a new id, which has a notification of its own.
        wait_until(lambda: len(alerts(hub)) == earlier + 2, lambda: alerts(hub))
        assert late not in [approval["id"] for approval in approvals(hub)]
        assert not (machine.project / "typed").exists()
    session.wait_for(agent.dialog)
    wait_until(lambda: enter(session) or agent.dialog not in session.screen())
    wait_until(lambda: not approvals(hub))
    assert machine.run("deny", late, check=False).returncode == 1
    (machine.project / "go").touch()
    wait_for_state(hub, "foo", "done")
    asked = ["needs-attention"] * (2 if vendor == "codex" else 1)
    assert alerts(hub)[earlier:] == [*asked, "completed"]

    ask("orphaned")
    hub.kill()
    session.wait_for(agent.dialog)
    assert {file.name for file in machine.project.glob("[!.]*")} == {"allowed", "typed", "go"}


def enter(session):
    """After a banner keys are dropped until there is a pause, so quick retries never get in."""
    time.sleep(SWALLOW_SECONDS)
    session.send("key:return")


def test_codex_outside_a_session_gets_its_dialog_when_the_hold_runs_out(machine):
    agent = real_agent(machine, "codex")
    agent.connect()
    hub = machine.start_hub('[approvals]\nhold = "2s"')
    terminal = Tmux(machine)
    terminal.run("codex --no-daemon")
    terminal.wait_for(agent.ready)
    with hub.stream("/stream?approver=shell") as frames:
        next(frame for frame in frames if frame[0] == "ready")
        submit_in_tmux(terminal, agent.asking("touch late"))
        opened, closed = (
            next(data for name, data, _ in frames if name == "approval") for _ in "12"
        )
        terminal.wait_for(agent.dialog)
    assert closed == {"id": opened["id"], "gone": True}
    assert not (machine.project / "late").exists()
