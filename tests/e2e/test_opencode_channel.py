"""The real OpenCode, reached through its plugin."""

from tests.support.agents import real_agent
from tests.support.tmux import Tmux
from tests.support.waiting import PATIENCE, wait_until


def test_outside_a_session_from_the_home_screen(machine, reach):
    agent = real_agent(machine, "opencode")
    agent.connect()
    hub, terminal = reach(agent), Tmux(machine)
    terminal.run("opencode")
    wait_until(lambda: agent.ready in terminal.screen(), terminal.screen, timeout=2 * PATIENCE)
    hub.wait_for("project", state="idle", channel="plugin")
    terminal.press("Tab")
    terminal.type("my draft")
    terminal.wait_for("my draft")
    hub.mail_arrives("project")
    terminal.wait_for("▣  Plan")
    terminal.wait_for("my draft")
    assert list(hub.states()) == ["project"]
