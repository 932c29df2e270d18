"""Real agents through every situation: the right state, and exactly the right notifications."""

import json
import os
import shlex
import signal
import subprocess
import time
from collections import Counter

import pytest

from ding.files import write_atomically
from tests.support.agents import (
    MAIN,
    REACTION_SECONDS,
    RUNNING,
    Session,
    real_agent,
    submit_in_tmux,
)
from tests.support.hooks import alerts, history, states, unread, wait_for_state
from tests.support.machine import PETBRIDGE
from tests.support.tmux import Tmux
from tests.support.waiting import PATIENCE, wait_until

WAIT, DONE, ERROR = "needs-attention", "completed", "error"


class Walk:
    """One agent, and the notifications that it should have made so far."""

    def __init__(self, machine, hub, agent, name, terminal):
        self.machine, self.hub, self.agent, self.name = machine, hub, agent, name
        self.terminal = terminal
        self.expected = []

    def reaches(self, state, *new_alerts):
        wait_for_state(self.hub, self.name, state)
        self.expected += new_alerts
        wait_until(lambda: len(alerts(self.hub)) >= len(self.expected), self.feed)
        assert alerts(self.hub) == self.expected, self.feed()

    def feed(self):
        return str([(event["type"], event["status"]) for event in history(self.hub, "message")])

    def begin(self):
        self.agent.model.hold()
        asked = len(self.agent.model.prompts())
        self.terminal.submit("HOLD")
        wait_until(lambda: "HOLD" in "".join(self.agent.model.prompts()[asked:]))
        self.reaches("working")
        assert unread(self.hub) == []

    def turn(self):
        self.begin()
        self.agent.model.release()
        self.reaches("done", DONE)
        assert unread(self.hub) == [DONE]

    def escape(self):
        self.begin()
        self.terminal.wait_for(RUNNING)
        self.press_escape()

    def press_escape(self):
        self.terminal.send("key:escape")
        self.reaches("idle")
        # Codex's hook tells of the interrupt before its screen does. A prompt that is submitted
        # in between runs, and is also put back as a draft.
        self.terminal.wait_until_gone(self.agent.dialog)
        self.terminal.wait_until_gone(RUNNING)

    def dialog(self, command):
        self.terminal.submit(self.agent.asking(command))
        self.terminal.wait_for(self.agent.dialog)
        self.reaches("waiting", WAIT)
        assert unread(self.hub) == [WAIT]

    def no(self):
        self.dialog("touch refused")
        self.press_escape()
        assert unread(self.hub) == []
        assert not (self.machine.project / "refused").exists()

    def yes(self):
        self.dialog("touch a; until [ -e go ]; do sleep 0.1; done")
        self.terminal.send("key:return")
        self.reaches("working")
        assert unread(self.hub) == []
        (self.machine.project / "go").touch()
        self.reaches("done", DONE)

    def failure(self):
        self.terminal.submit("FAIL")
        self.reaches("error", ERROR)
        self.terminal.wait_until_gone(RUNNING)

    def kill(self):
        self.begin()
        key = next(agent["key"] for agent in self.hub.agents() if agent["name"] == self.name)
        process = self.hub.get("/witnesses", key=key)["witnesses"][-1]
        os.kill(int(process["evidence"].split()[-1]), signal.SIGKILL)
        self.reaches("error", ERROR)
        self.machine.run("ack", self.name)
        self.reaches(None)


def connected(machine, vendor):
    agent = real_agent(machine, vendor)
    agent.connect()
    return agent, machine.start_hub()


def connect_beside_the_users_status_line(machine, claude):
    settings = json.loads((machine.home / ".claude/settings.json").read_text())
    own = {"type": "command", "command": "grep -q session_id && echo my own line"}
    claude.write(".claude/settings.json", settings | {"statusLine": own})
    claude.connect("--status-line")


def ask_question(walk):
    if walk.agent.name == "claude-code":
        return walk.terminal.submit("ASK")
    options = '[{"label":"Red","description":"Warm"},{"label":"Blue","description":"Cool"}]'
    question = f'{{"id":"c","header":"Colour","question":"Which colour?","options":{options}}}'
    return walk.terminal.submit(f'TOOL: request_user_input {{"questions":[{question}]}}')


@pytest.mark.parametrize("vendor", MAIN)
def test_in_a_session(machine, vendor):
    agent, hub = real_agent(machine, vendor), machine.start_hub()
    if vendor == "claude-code":
        connect_beside_the_users_status_line(machine, agent)
    else:
        agent.connect()
    # Else Codex asks questions only while it plans.
    flags = ["--enable", "default_mode_request_user_input"] if vendor == "codex" else []
    session = agent.start("foo", arguments=flags)
    walk = Walk(machine, hub, agent, "foo", session)
    walk.reaches("idle")
    walk.turn()
    [listed] = hub.agents()
    assert (listed["source"], listed["session"]) == (vendor, "foo")
    assert listed["sessionId"]
    if vendor == "claude-code":  # Its status line gives usage, and still shows the user's own.
        session.wait_for("my own line")
        wait_until(lambda: (hub.agents()[0]["usage"] or {}).get("context"), hub.agents)
    walk.escape()
    walk.no()

    walk.yes()

    ask_question(walk)
    session.wait_for("Warm" if vendor == "codex" else "A warm colour")
    walk.reaches("waiting", WAIT)
    session.send("key:return")
    walk.reaches("done", DONE)

    walk.failure()
    session.submit("/compact")
    walk.reaches("idle")
    walk.turn()
    session.submit("/clear")
    walk.reaches("idle")
    walk.turn()
    [cleared] = hub.agents()
    assert cleared["key"] == listed["key"]
    assert cleared["sessionId"] != listed["sessionId"]

    session.submit("/quit" if vendor == "codex" else "/exit")
    walk.reaches(None)
    assert unread(hub) == [DONE]


@pytest.mark.parametrize("vendor", MAIN)
def test_a_background_subagent_then_sigkill(machine, vendor):
    agent, hub = connected(machine, vendor)
    walk = Walk(machine, hub, agent, "foo", agent.start("foo"))
    if vendor == "codex":
        walk.terminal.submit('TOOL: multi_agent_v1.spawn_agent {"message":"HOLD"}')
    else:
        prompt = 'TOOL: Agent {"description":"wait","prompt":"HOLD"}'
        waiter = machine.spawn(PETBRIDGE, "prompt", "foo", prompt, "--wait", stdout=subprocess.PIPE)
    wait_until(
        lambda: any(p.strip().endswith("HOLD") for p in agent.model.prompts()),
        lambda: str(agent.model.requests()),
    )
    # By the transcript, since the subagent's first hook may follow the main turn's Stop.
    wait_until(lambda: [turn["outcome"] for turn in machine.json("log", "foo")] == ["done"])
    walk.reaches("working")
    assert vendor == "codex" or waiter.poll() is None
    agent.model.release()
    walk.reaches("done", DONE)
    if vendor == "claude-code":
        # The model says "done" once the subagent has started, and "ok" once it has ended.
        assert (waiter.communicate(timeout=PATIENCE)[0], waiter.returncode) == (b"ok\n", 0)
        logged = [(turn["prompt"], turn["reply"]) for turn in machine.json("log", "foo")]
        assert logged == [(prompt, "ok")]
        assert "task-notification" not in machine.run("log", "foo").stdout
    walk.kill()


class TmuxTerminal:
    """An agent outside any session."""

    def __init__(self, machine, agent, *arguments):
        self.tmux = Tmux(machine)
        self.tmux.run(shlex.join([*agent.command, *arguments]))
        self.wait_for, self.wait_until_gone = self.tmux.wait_for, self.tmux.wait_until_gone
        self.wait_for(agent.ready)

    def submit(self, text):
        submit_in_tmux(self.tmux, text)

    def send(self, key):
        time.sleep(REACTION_SECONDS)
        self.tmux.press({"key:escape": "Escape", "key:return": "Enter"}[key])


@pytest.mark.parametrize("vendor", MAIN)
def test_outside_a_session(machine, vendor):
    agent, hub = connected(machine, vendor)
    terminal = TmuxTerminal(machine, agent, *["--no-daemon"] * (vendor == "codex"))
    walk = Walk(machine, hub, agent, "project", terminal)
    walk.turn()
    if vendor == "codex":
        assert wait_until(lambda: hub.agents()[0]["usage"])["context"] >= 0
    else:
        walk.yes()
    walk.escape()
    walk.no()
    walk.failure()
    terminal.submit("/compact")
    walk.reaches("idle")
    [before] = hub.agents()
    terminal.submit("/clear")
    wait_until(lambda: "FAIL" not in terminal.tmux.screen())
    if vendor == "claude-code":  # Codex tells of a new conversation only at its first prompt.
        wait_until(lambda: {each["sessionId"] for each in hub.agents()} - {before["sessionId"]})
    terminal.wait_for(agent.ready)
    walk.turn()
    assert states(hub) == {"project": "done"}
    walk.kill()

    assert agent.run("hello").returncode == 0
    walk.reaches(None, DONE)


def test_two_codex_sessions_are_never_confused_even_across_a_hub_restart(machine):
    agent, hub = connected(machine, "codex")
    one, two = agent.start("one"), agent.start("two")
    one.submit("HOLD")
    two.submit(agent.asking("touch a"))
    wait_until(lambda: states(hub) == {"one": "working", "two": "waiting"} and unread(hub))
    assert len({listed["sessionId"] for listed in hub.agents()} - {""}) == 2

    hub.kill()
    agent.model.release()
    one.wait_until_gone("esc to interrupt")
    hub = machine.start_hub()
    wait_until(lambda: states(hub) == {"one": "done", "two": "waiting"})
    made = [(n["task"], n["status"]) for n in history(hub, "notification")]
    assert made == [("two", WAIT), ("one", DONE)]


def record_posts(machine):
    """Returns the file that gets the payload of each hook that starts curl from now on."""
    posts, script = machine.root / "posts", machine.state / "hook.sh"
    recording = f'post() {{ printf "%s\\n" "$payload" >>{posts}'
    write_atomically(script, script.read_text().replace("post() {", recording).encode())
    return posts


def test_beside_its_app_server_a_tool_call_of_codex_starts_no_curl_and_is_told_once(machine):
    agent, hub = real_agent(machine, "codex"), machine.start_hub()
    machine.run("start", "codex", "-d", "--name", "a")
    machine.run("prompt", "a", "SAY: ready", "--wait")
    posts = record_posts(machine)

    def told():
        return [event["type"] for event in history(hub, "message") if "ToolUse" in event["type"]]

    # The mock calls its first tool sooner than any model, and before Codex's channel may listen.
    # So it calls until the hub has heard one, and then once more.
    write_atomically(gate := machine.project / "gate", b"not-heard")
    agent.model.on("not-heard", "RUN: cat gate")
    agent.model.on("was-heard", "RUN: echo last")
    machine.run("prompt", "a", "RUN: cat gate")
    wait_until(told, agent.model.requests)
    write_atomically(gate, b"was-heard")
    machine.run("wait", "a")

    every = ["PreToolUse", "PostToolUse"] * len(agent.model.tool_results())
    wait_until(lambda: len(heard := told()) >= 3 and heard == every[-len(heard) :], told)
    assert "UserPromptSubmit" in posts.read_text()
    assert "ToolUse" not in posts.read_text()


def test_what_claude_codes_mod_reports_starts_no_curl_and_is_told_once(machine):
    agent, hub = real_agent(machine, "claude-code"), machine.start_hub()
    machine.run("start", "claude", "-d", "--name", "a", "--", "--allowedTools=WebSearch")
    machine.run("prompt", "a", "SAY: ready", "--wait")
    posts, earlier = record_posts(machine), len(history(hub, "message"))
    (machine.project / "notes").write_text("first-call")
    agent.model.on("first-call", "RUN: cat second-call")
    agent.model.on("second-call", 'TOOL: WebSearch {"query": "pets"}')
    agent.model.on("Web search results", "HOLD")

    machine.run("prompt", "a", "RUN: cat notes")
    (session := Session(machine, "a")).wait_for("tick")
    session.submit("SAY: typed into the turn")

    def posted():
        return [json.loads(line)["hook_event_name"] for line in posts.read_text().splitlines()]

    by_hooks = ["PreToolUse", "PostToolUse", "UserPromptSubmit"]  # The first two are the search's.
    wait_until(lambda: posts.exists() and posted() == by_hooks, session.screen)

    def told():
        types = [event["type"] for event in history(hub, "message")[earlier:]]
        return Counter(each for each in types if "ToolUse" in each or "Prompt" in each)

    # The order is not compared: the search's hooks can overtake the mod's batch.
    once_each = Counter(UserPromptSubmit=2, PreToolUse=3, PostToolUse=2, PostToolUseFailure=1)
    wait_until(lambda: told() >= once_each, told)
    assert told() == once_each
