"""Claude Code's own channels, on the real program."""

import json

import trio

from petbridge.connectors.channel import Taken
from petbridge.core.access import Refusal
from petbridge.turns.calling import Callers
from tests.e2e.test_main_job import FILE, NAME, Desk, calling
from tests.support.agents import Session, real_agent, submit_in_tmux
from tests.support.hooks import alerts
from tests.support.inner_hub import files_with
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until


def wait_for_channel(hub, channel):
    wait_until(lambda: [agent["channel"] for agent in hub.agents()] == [channel], hub.agents)


def read_each_notice(agent):
    agent.model.on(r"New message from \w+: (\S+\.md)", calling(agent, "st_msg_read", filename=FILE))


def test_outside_a_session_mail_wakes_it_past_a_draft_and_after_esc(machine):
    agent = real_agent(machine, "claude-code")
    hub = machine.start_hub()
    agent.connect()
    read_each_notice(agent)
    terminal, desk = Tmux(machine), Desk(machine, agent, "project")
    terminal.run("claude")
    terminal.wait_for(agent.ready)
    wait_for_channel(hub, "mod")
    terminal.type("half typed")
    terminal.wait_for("half typed")

    past_draft, note = desk.send()
    agent.model.wait_for("please review the diff")
    assert (note, "half typed" in terminal.screen()) == ("", True)

    def report():
        return machine.run("doctor", check=False).stdout

    wait_until(lambda: "inbox-socket answers" in report(), report)
    assert "mod answers, and is in use" in report()

    terminal.press("C-u")
    terminal.wait_until_gone("half typed")
    submit_in_tmux(terminal, "HOLD")
    terminal.wait_for("tick")
    after_esc, _ = desk.send()
    terminal.press("Escape")
    assert "Another Claude session" in agent.model.wait_for(after_esc)
    told = agent.model.prompts()
    assert ["".join(told).count(each) for each in (past_draft, after_esc)] == [1, 1]
    assert "half typed" not in "".join(told)


def test_prompts_arrive_as_given_each_with_its_turn_and_can_be_interrupted(
    machine, start_inner_hub
):
    agent = real_agent(machine, "claude-code")
    hub = start_inner_hub()
    agent.connect()
    session = agent.start(NAME)
    hub.wait_for(NAME, channel="mod")
    session.paste("half typed")
    texts = ["HOLD", "!touch a\nzebra 猫 " + "many words " * 10_000 + "\nSAY: second"]

    first, second = (hub.prompt(NAME, text) for text in texts)
    session.wait_for("tick")
    hub = start_inner_hub()
    hub.wait_for(NAME, state="working")
    assert hub.interrupt(NAME) == Taken()

    turns = [hub.delivered(each).vendor_id for each in (first, second)]
    hub.wait_for(NAME, state="done")
    assert agent.model.prompts()[-1].endswith(texts[1])
    [transcript] = machine.home.glob(".claude/projects/*/*.jsonl")

    def asked():
        rows = (json.loads(line) for line in transcript.read_text().split("\n")[:-1])
        users = (row for row in rows if row["type"] == "user")
        return [row["promptId"] for row in users if row["message"]["content"] in texts]

    wait_until(lambda: asked() == turns, lambda: f"{turns} in {asked()}")
    assert "half typed" in session.screen()
    assert not (machine.project / "a").exists()
    wait_until(lambda: not files_with(machine.state, "zebra"))


def test_with_a_mod_that_does_not_load_it_goes_on_and_mail_comes_by_the_next_channel(machine):
    agent = real_agent(machine, "claude-code")
    hub = machine.start_hub()
    agent.connect()
    agent.write(".claude/skills/petbridge/hooks/mod.js", "export function register( {")
    agent.start(NAME)
    desk = Desk(machine, agent)
    wait_for_channel(hub, "inbox-socket")

    filename, _ = desk.send()

    desk.see_it_arrive(filename)
    assert len(desk.mentions(filename)) == 1
    report = machine.run("doctor", check=False).stdout
    assert "mod: it has not connected; inbox-socket is in use" in report


def test_moved_to_the_background_it_is_still_one_agent_with_its_tools(machine):
    agent = real_agent(machine, "claude-code")
    hub = machine.start_hub()
    agent.connect()
    read_each_notice(agent)
    session, desk = agent.start(NAME), Desk(machine, agent)
    session.submit("SAY: before")
    desk.wait_for("done")
    before = desk.row()["sessionId"]

    session.send("key:left")
    session.wait_for("moved to the background")
    wait_until(lambda: desk.row()["sessionId"] != before, hub.agents)
    session.send("key:escape")
    session.wait_for(agent.ready)
    wait_for_channel(hub, "mod")
    earlier = len(alerts(hub))
    filename, _ = desk.send()

    agent.model.wait_for("please review the diff")
    desk.wait_for("done", unconfirmed=0)
    assert [each["name"] for each in hub.agents()] == [NAME]
    assert alerts(hub)[earlier:] == ["completed"]
    assert "".join(agent.model.prompts()).count(filename) == 1


def test_one_launch_is_connected_with_its_settings_untouched_and_outlasts_a_failed_poll(
    machine, start_inner_hub, monkeypatch
):
    poll, polls, failing = Callers.poll, [], []

    async def poll_or_fail(self, caller):
        polls.append(caller)
        with trio.CancelScope() as waiting:
            failing.append(waiting)
            return await poll(self, caller)
        raise Refusal(503, "failed", "This poll failed.")

    monkeypatch.setattr(Callers, "poll", poll_or_fail)
    agent, hub = real_agent(machine, "claude-code"), start_inner_hub()
    settings = (machine.home / ".claude/settings.json").read_text()
    own = ("--settings", '{"model": "my-choice"}', "SAY: launched")
    machine.run("start", "claude", "-d", "--name=api", "--", *own)
    agent.model.wait_for("launched")
    Session(machine, "api").wait_for("my-choice")
    hub.wait_for("api", channel="mod")

    machine.run("prompt", "api", "HOLD")
    agent.model.wait_for("HOLD")
    hub.wait_for("api", state="working", channel="mod")
    so_far = len(polls)
    hub.do(failing[-1].cancel)
    wait_until(lambda: len(polls) > so_far)
    agent.model.release()
    assert machine.run("prompt", "api", "SAY: next", "--wait", "--timeout=15s").stdout == "next\n"

    read_each_notice(agent)
    machine.run("msg", "send", "api", "-m", "please review the diff")
    agent.model.wait_for("please review the diff")
    assert (machine.home / ".claude/settings.json").read_text() == settings
    assert not (machine.home / ".claude/skills").exists()
