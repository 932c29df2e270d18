"""However a real agent is set up, mail arrives once in its main conversation, or is seen held."""

import json
import os
import re
import threading
from unittest import mock

import psutil
import pytest

from ding.mail.inbox import Inbox
from ding.mail.message import Message
from ding.processes import terminal_of
from ding.session import control
from petbridge.connectors.registry import find
from petbridge.turns import stuck
from tests.e2e.setups import NO_BOX, SETUPS, SUBAGENT, Setup, claude_keys, prompt
from tests.e2e.test_channel_faults import FIRST
from tests.support.agents import real_agent
from tests.support.machine import PETBRIDGE
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until

NAME = "a"
CHANNELS = {"best": (), "keys": ("--channel", "keys")}
# An agent with no channel of its own is typed to either way.
MATRIX = [
    (name, channel)
    for name, setup in SETUPS.items()
    for channel in CHANNELS
    if channel == "keys" or setup.vendor in FIRST
]


class Watched:
    """An agent in a session, with a terminal attached as a person would have it.

    It looks at the hub and the session from this process, since commands would cost the most.
    """

    def __init__(self, machine, setup, channel, start_hub):
        self.machine, self.agent = machine, real_agent(machine, setup.vendor)
        for path, content in setup.files.items():
            add_to(machine.home / path, content)
        machine.env |= setup.env
        self.agent.connect()
        self.hub = start_hub()
        self.channel = FIRST.get(setup.vendor, "keys") if channel == "best" else "keys"
        flags = CHANNELS[channel]
        self.session = self.agent.start(NAME, *flags, arguments=setup.arguments, wait=False)
        self.terminal = Terminal(machine, PETBRIDGE, "pty", "attach", NAME, rows=30)
        self._over = threading.Event()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        while not self._over.is_set():
            self.terminal.read()

    def close(self):
        self._over.set()
        self._reader.join()
        self.terminal.close()

    def info(self):
        return control.find_session(self.machine.state, NAME)

    def describe(self):
        return f"{self.hub.agent(NAME)}\n{self.info().held}\n{self.session.screen()}"

    def wait_until_free(self):
        wait_until(lambda: not self.info().held, self.describe)

    def wait_until_done(self):
        def done():
            agent = self.hub.agent(NAME)
            return (agent.state, agent.mail.held, agent.mail.unconfirmed) == ("done", "", 0)

        wait_until(done, self.describe)

    def send(self):
        return Inbox(self.machine.mail, NAME).send(Message("hello", "ana"))

    def alerts(self):
        return [each.message for each in self.hub.unread() if each.status == "needs-attention"]

    def send_and_see_it_held(self, reason):
        """The person is told why, once, when the wait has been long enough."""
        filename = self.send()
        wait_until(lambda: reason in self.hub.agent(NAME).mail.held, self.describe)
        with mock.patch.object(stuck, "STUCK_SECONDS", 0):
            self.hub.do(self.hub.deliveries._channels.changed.fire)
            [alert] = wait_until(self.alerts, self.describe)
        if self.hub.agent(NAME).state != "waiting":  # which has a notification of its own
            assert alert.startswith(f"Mail for {NAME} is stuck: ")
            assert reason in alert
            assert "petbridge explain" not in alert  # which stands in for a fix
        assert filename not in self.session.screen()
        assert self.mentions(filename) == 0
        return filename

    def mentions(self, filename):
        requests = self.agent.model.requests()
        return sum(filename in str([each.text, each.context]) for each in requests)

    def enter(self, scene):
        if scene.columns:
            self.terminal.resize(scene.columns, 30)
            wait_until(lambda: self._width() == scene.columns, self.describe)
        if scene.keys:
            self.session.send(*scene.keys)
        self.session.wait_for(scene.shows)

    def _width(self):
        """As the agent sees it."""
        tty = os.open(terminal_of(psutil.Process(self.info().pid)), os.O_RDONLY | os.O_NOCTTY)
        try:
            return os.get_terminal_size(tty).columns
        finally:
            os.close(tty)

    def told(self, filename):
        """How often the main conversation has been told, by the vendor's own record if it can."""
        conversation = self.hub.agent(NAME).session_id
        with mock.patch.dict(os.environ, self.machine.env, clear=True):
            history = find(self.agent.name).history(conversation)
        if history is None:
            return self.mentions(filename)
        return sum(turn.prompt.count(filename) for turn in history.last(99))

    def see_it_arrive(self, filename):
        wait_until(lambda: self.told(filename), self.describe)


def add_to(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    before = file.read_text() if file.exists() else ""
    if isinstance(content, dict):
        old = json.loads(before or "{}")
        for key, value in content.items():
            old[key] = old.get(key, {}) | value if isinstance(value, dict) else value
        before, content = "", json.dumps(old)
    file.write_text(before + content)


@pytest.fixture
def watch(machine, start_inner_hub):
    made = []

    def watch(setup, channel):
        made.append(Watched(machine, setup, channel, start_inner_hub))
        made[-1].wait_until_free()
        made[-1].hub.wait_for(NAME, channel=made[-1].channel)
        return made[-1]

    yield watch
    for each in made:
        each.close()


@pytest.mark.parametrize(("name", "channel"), MATRIX)
def test_mail_arrives_once_in_every_scene(watch, name, channel):
    desk, sent, held = watch(SETUPS[name], channel), [], False
    for scene in SETUPS[name].scenes:
        print(f"Scene: {scene.name}")
        desk.enter(scene)
        if scene.held and desk.channel == "keys":
            sent.append(desk.send_and_see_it_held(scene.held))
            held = True
            continue
        if not held:
            if not scene.held:
                desk.wait_until_free()  # else the end of a turn might take the mail
            sent.append(desk.send())
        if held := scene.held == "dialog":  # the agent itself starts no turn behind one
            continue
        desk.see_it_arrive(sent[-1])
        if not scene.held:
            desk.wait_until_done()
            desk.wait_until_free()  # so no stray key is left in the box
            assert (desk.hub.agent(NAME).channel, desk.alerts()) == (desk.channel, [])
    assert [desk.told(filename) for filename in sent] == [1] * len(sent)


@pytest.mark.parametrize("channel", CHANNELS)
def test_mail_never_goes_to_the_subagent_that_is_on_screen(watch, channel):
    desk = watch(Setup("claude-code", ()), channel)
    desk.session.send(*prompt(SUBAGENT))
    desk.session.wait_for("◯ general-purpose")
    desk.session.send("key:down", "key:down", "key:return")
    desk.session.wait_for("Message @general-purpose")
    desk.session.send("x", "key:backspace")  # which puts the cursor in the subagent's box
    desk.agent.model.release()
    desk.hub.wait_for(NAME, state="done")
    if channel == "keys":
        filename = desk.send_and_see_it_held(NO_BOX)
        desk.session.send("key:escape")
    else:
        filename = desk.send()
    desk.see_it_arrive(filename)
    assert desk.mentions(filename) == 1


def test_a_notice_that_is_not_taken_is_erased_and_holds_up_no_other(watch, machine):
    desk = watch(Setup("claude-code", ()), "keys")
    # The session read the key map when it started, but Claude Code follows changes to it.
    [(path, keys)] = claude_keys(enter="newline").items()
    add_to(machine.home / path, keys)

    def enter_makes_a_line():
        """Under the old key map, only the second word is left in the box."""
        desk.session.send("probe", "key:return", "tail")
        desk.session.wait_for("tail")
        has_both = re.search(r"probe\s*\n\s+tail", desk.session.screen())
        desk.session.send("\x7f" * len("probe\ntail"))
        desk.session.wait_until_gone("tail")
        desk.wait_until_free()
        return has_both

    wait_until(enter_makes_a_line, desk.describe)
    for _ in range(2):
        filename = desk.send()
        desk.session.wait_for(filename)
        desk.session.wait_until_gone(filename)
        desk.wait_until_free()
        assert desk.mentions(filename) == 0


@pytest.mark.parametrize(
    ("vendor", "binary"),
    [
        ("claude-code", "@anthropic-ai/claude-code/bin/claude.exe"),
        ("codex", "@openai/*/*/*/bin/codex"),
    ],
    ids=["claude-code", "codex"],
)
def test_a_kill_outside_a_session_is_seen_whatever_the_process_is_called(machine, vendor, binary):
    agent = real_agent(machine, vendor)
    agent.connect()
    hub = machine.start_hub()
    renamed = machine.root / "assistant"
    renamed.symlink_to(next(agent.folder.parent.glob(binary)))
    terminal = Terminal(machine, renamed, "HOLD")

    def wait_for(state):
        terminal.until(lambda: [each["state"] for each in hub.agents()] == [state], state)

    terminal.until(agent.model.prompts, "the prompt")
    wait_for("working")
    terminal.process.kill()
    wait_for("error")
    terminal.close()
