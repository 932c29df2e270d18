"""The real OpenCode, reached through its plugin."""

import json

from ding.session import start
from ding.session.info import SessionSpec
from petbridge.connectors import registry
from petbridge.connectors.planning import plan_launch
from petbridge.core.requests import Question
from tests.support.agents import Session, real_agent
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


def test_in_a_session_that_is_connected_for_one_launch(machine, reach, monkeypatch):
    agent = real_agent(machine, "opencode")
    hub = reach(agent)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    cwd, root = str(machine.project), str(machine.mail)
    spec = SessionSpec("a", ("opencode",), cwd, "a", root, None, registry.profiles())
    start.start(machine.state, plan_launch(machine.state, spec, connect=True)[0], env=machine.env)
    session = Session(machine, "a")
    session.wait_for(agent.ready, 2 * PATIENCE)
    hub.wait_for("a", state="idle", channel="plugin")

    session.submit(agent.asking("touch made"))
    session.wait_for(agent.dialog)
    hub.restart()
    request, content = hub.request()
    assert "touch made" in content.detail
    hub.answer(request)
    wait_until((machine.project / "made").exists)
    hub.wait_for("a", state="done")

    session.submit(agent.asking("touch refused"))
    hub.answer(hub.request()[0], "deny", reason="not that file")
    agent.model.wait_for("not that file")
    hub.wait_for("a", state="done")
    session.submit(agent.asking("touch refused"))
    hub.answer(hub.request()[0], "deny")
    wait_until(lambda: hub.agent("a").state in ("idle", "done"), lambda: hub.agent("a"))
    session.wait_until_gone(agent.dialog)
    assert not (machine.project / "refused").exists()

    options = [{"label": name, "description": name} for name in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Colour", "options": options, "multiple": True}
    session.submit(f"TOOL: question {json.dumps({'questions': [question]})}")
    request, content = hub.request()
    colours = ("Red", "Blue")
    assert content.questions == (Question("Which?", colours, multiple=True, descriptions=colours),)
    hub.answer(request, choices=(("Red", "Green"),))
    agent.model.wait_for("Red, Green")
    hub.wait_for("a", state="done")

    assert hub.delivered(hub.prompt("a", "HOLD")).vendor_id.startswith("msg_")
    session.wait_for("tick")
    hub.interrupt("a")
    hub.wait_for("a", state="idle")

    assert "st_msg_read" in hub.mail_arrives("a")
    assert "petbridge_st_msg_read" in agent.model.requests()[-1].tools
    assert not (machine.home / ".config/opencode/plugins").exists()
