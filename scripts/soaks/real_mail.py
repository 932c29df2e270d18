"""The mail soak with a real agent. It is judged by what the mock model is asked.

A person types drafts, answers dialogs and presses Esc. A few messages land in each such step, and
in a third of the steps the hub is killed as they do. Each step ends once its mail has arrived.
"""

import random
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing

from ding.mail.inbox import Inbox
from ding.mail.message import FILENAME, Message
from ding.mail.notice import MAX_NAMED, PREFIX
from ding.session import control
from tests.support.agents import Session, real_agent
from tests.support.codex_daemon import let_it_start_its_daemon
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until

CONFIG = "[ding]\nmax_per_hour = 100000"
# An agent outside a session is named after its folder.
NAME = "project"
PAUSES = (0, 0, 0.02, 0.1, 0.4)
# From a message's landing to its receipt, a quiet machine takes about this long.
IN_FLIGHT_SECONDS = 0.06
ESC, CLEAR_LINE = "\x1b", "\x15"


class Keyboard(Session):
    """Types from this process, since starting a command would take longer than any race."""

    def type(self, text):
        control.send(self.machine.state, self.name, [("text", text)])


class RealSoak:
    def __init__(self, machine, vendor, messages, seed, outside):
        self.machine, self.left, self.random = machine, messages, random.Random(seed)
        self.agent = real_agent(machine, vendor)
        self.model, self.inbox = self.agent.model, Inbox(machine.mail, NAME)
        self.agent.connect()
        self.hub = machine.start_hub(CONFIG)
        if outside:
            if vendor == "codex":
                let_it_start_its_daemon(machine)
            self.terminal = Tmux(machine)
            self.terminal.run(self.agent.program)
            self.terminal.wait_for(self.agent.ready)
        else:
            self.agent.start(NAME)
            self.terminal = Keyboard(machine, NAME)
        self.sent, self.typed, self.faults, self.done = [], [], [], Counter()
        self.settle()

    def send_some(self):
        """No more than one notice can name."""
        names = []
        for _ in range(min(self.left, self.random.randint(1, MAX_NAMED - 2))):
            time.sleep(self.random.choice(PAUSES) / 4 if names else 0)
            names.append(self.inbox.send(Message("hello", "ana")))
        self.left -= len(names)
        self.sent += names
        return names

    def maybe_kill_hub(self):
        """Call it just as a delivery can begin."""
        if self.random.random() < 1 / 3:
            time.sleep(self.random.uniform(0, IN_FLIGHT_SECONDS))
            self.hub.kill()
            self.check_log()
            self.hub = self.machine.start_hub(CONFIG)
            self.done["hub kill"] += 1

    def calm(self):
        self.send_some()
        self.maybe_kill_hub()

    def draft(self):
        first = f"draft {len(self.sent)}"
        self.paste(first)
        self.terminal.wait_for(first)
        self.send_some()
        self.maybe_kill_hub()
        self.pause()
        if self.random.random() < 0.5:
            self.submit(" goes on", after=first)
        else:
            self.terminal.type(CLEAR_LINE)
            self.terminal.wait_until_gone(first)

    def dialog(self):
        file, allowed = self.machine.project / f"made{len(self.sent)}", self.random.random() < 0.5
        self.submit(self.agent.asking(f"touch {file.name}"))
        self.terminal.wait_for(self.agent.dialog)
        self.send_and_see_it_wait("at a dialog")
        if file.exists() or self.agent.dialog not in self.terminal.screen():
            self.faults.append(f"the dialog about {file.name} was answered by nobody")
        # Claude Code ignores keys in a dialog's first moments.
        time.sleep(0.5)
        self.terminal.type("1" if allowed else ESC)
        self.terminal.wait_until_gone(self.agent.dialog)
        self.maybe_kill_hub()
        self.settle()
        if file.exists() != allowed:
            self.faults.append(f"the dialog about {file.name} got another answer")

    def esc(self):
        self.send_during_a_reply()
        self.terminal.type(ESC)
        self.maybe_kill_hub()

    def long_reply(self):
        self.send_during_a_reply()
        self.model.release()
        self.maybe_kill_hub()

    def send_during_a_reply(self):
        mark = f"reply {len(self.sent)}"
        self.model.hold()
        self.submit(f"{mark}\nHOLD")
        wait_until(lambda: "tick" in self.terminal.screen().partition(mark)[2], self.describe)
        self.send_and_see_it_wait("during a reply")

    def send_and_see_it_wait(self, where):
        names = self.send_some()
        time.sleep(0.3)
        self.faults += [f"announced {where}: {name}" for name in names if self.told()[name]]

    def paste(self, text):
        self.terminal.type(f"\x1b[200~{text}\x1b[201~")

    def submit(self, text, after=""):
        self.typed.append(after + text)
        self.terminal.type(f"\x1b[200~{text}\x1b[201~\r")
        wait_until(lambda: any(self.typed[-1] in each for each in self.heard()), self.describe)

    def pause(self):
        time.sleep(self.random.choice(PAUSES))

    def settle(self):
        def at_rest():
            agents = self.hub.agents()
            rests = [agent["state"] in ("idle", "done") for agent in agents] == [True]
            return rests and agents[0]["channel"] and not agents[0]["mail"]["unconfirmed"]

        wait_until(lambda: not set(self.sent) - set(self.told()), self.describe)
        wait_until(at_rest, self.describe)

    def heard(self):
        """All that was new in each request."""
        return ["\n".join([*each.context, each.text]) for each in self.model.requests()]

    def told(self):
        """By file name, in how many requests it was new."""
        return Counter(name for text in self.heard() for name in set(FILENAME.findall(text)))

    def check_log(self):
        if "Traceback" in (log := self.hub.output()):
            self.faults.append(log)

    def check(self):
        self.check_log()
        told = self.told()
        self.faults += [f"lost: {name}" for name in self.sent if not told[name]]
        self.faults += [f"doubled: {name}" for name, count in told.items() if count > 1]
        persons = [text for text in self.model.prompts() if PREFIX not in text]
        if persons != self.typed:
            self.faults.append(f"prompts were changed: {set(persons) ^ set(self.typed)}")

    def describe(self):
        missing = set(self.sent) - set(self.told())
        return "\n".join(
            map(str, [missing, self.heard()[-3:], self.hub.agents(), self.terminal.screen()])
        )


def soak(machine, vendor, messages, seed, *, outside):
    """Gives the fields of `mail.Result`."""
    run = RealSoak(machine, vendor, messages, seed, outside)
    steps = [run.calm, run.draft, run.dialog, run.esc, run.long_reply]
    try:
        while run.left:
            for step in run.random.sample(steps, len(steps)):
                if run.left:
                    step()
                    run.settle()
                    run.done[step.__name__] += 1
                    print(f"{len(run.sent)} of {messages}: {step.__name__}", file=sys.stderr)
    except AssertionError as error:
        run.faults.append(f"{step.__name__}: {error}")
    run.check()
    with closing(sqlite3.connect(machine.state / "ledger.db")) as ledger:
        for way, count in ledger.execute("SELECT way, count(*) FROM notices GROUP BY way"):
            run.done[f"notices by {way}"] = count
    return len(run.told()), sum(PREFIX in text for text in run.heard()), run.done, run.faults
