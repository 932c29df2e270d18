"""The fault campaign's steady load. Each kind notes what was accepted, and checks it at the end."""

import contextlib
import itertools
import random
import re
from collections import Counter

import httpx

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.message import FILENAME, Message
from scripts.soaks.mail import announced
from tests.support import hooks
from tests.support.waiting import wait_until

# For a backlog to drain once the faults have stopped.
SETTLING = 120


class Load:
    interval = 0.1

    def __init__(self, rig, seed):
        self.rig, self.random, self.accepted = rig, random.Random(seed), []
        self._numbers = itertools.count()

    def run(self, stop):
        while not stop.wait(self.interval):
            # Whatever it talks to may be dead or stalled just now.
            with contextlib.suppress(httpx.HTTPError, UserError, OSError):
                self.step(next(self._numbers))

    def settle(self, find_faults):
        """What is still wrong once the system has had time to catch up."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not find_faults(), timeout=SETTLING)
            return []
        return find_faults()


class Events(Load):
    """Every event with a 202 reaches the webhook, and its notification a reader."""

    interval = 0.03

    def __init__(self, rig, seed):
        super().__init__(rig, seed)
        self.notified = {}

    def step(self, number):
        status = "running" if number % 5 else "error"
        event = {"id": f"e{number}", "source": "soak", "status": status, "message": str(number)}
        self.rig.hub.tcp.post("/events", json=event).raise_for_status()
        self.accepted.append(event)
        if number % 50 == 0:
            for notification in self._read():
                self.rig.hub.post(f"/notifications/{notification['id']}/ack")

    def _read(self):
        unread = self.rig.hub.get("/notifications", limit=10_000)["notifications"]
        for notification in unread:
            self.notified[notification["id"]] = notification["eventId"]
        return unread

    def faults(self):
        def undelivered():
            taken = {body["id"] for body in self.rig.receiver.taken()}
            return [
                f"never reached the sink: {e['id']}" for e in self.accepted if e["id"] not in taken
            ]

        def disagreement():
            far = self.rig.far_hub.get("/notifications", limit=10_000)["notifications"]
            differing = {n["id"] for n in far} ^ {n["id"] for n in self._read()}
            return [f"the hubs disagree on {id}" for id in differing]

        found = self.settle(undelivered) + self.settle(disagreement)
        counts = Counter(self.notified.values())
        alerts = [event["id"] for event in self.accepted if event["status"] == "error"]
        return found + [f"{counts[id]} notifications for {id}" for id in alerts if counts[id] != 1]


class Mail(Load):
    """Every message stays in its inbox and is typed at most once, into an empty box."""

    def step(self, number):
        agent = self.random.choice(self.rig.agents)
        if number % 5 == 0:
            agent.type(self.random.choice(("half typed", "\x15ask\r", "y\x15")))
        self.accepted.append((agent, self._inbox(agent).send(Message("hello", "ana"))))

    def _inbox(self, agent):
        return Inbox(self.rig.machine.mail, agent.name)

    def faults(self):
        sent = Counter(agent for agent, _ in self.accepted)
        lasting = [agent for agent in self.rig.agents if agent not in self.rig.mortal]

        def unannounced():
            for agent in self.rig.agents:
                if (info := agent.info()).waiting or info.view == "draft":
                    agent.type("y\x15")
            behind = [agent for agent in lasting if announced(agent) != sent[agent]]
            return [f"{a.name} was told of {announced(a)} of {sent[a]}: {a.info()}" for a in behind]

        found = self.settle(unannounced)
        for agent in self.rig.agents:
            pastes = agent.pastes()
            found += [f"typed into {p['into']}: {p['text']}" for p in pastes if p["into"] != "box"]
            names = Counter(name for paste in pastes for name in FILENAME.findall(paste["text"]))
            found += [f"typed twice: {name}" for name, count in names.items() if count > 1]
            own = {name for to, name in self.accepted if to is agent}
            found += [f"lost: {name}" for name in own - set(self._inbox(agent).unread())]
        return found


class Approvals(Load):
    """A hook says "allow" only if that very request was allowed."""

    interval = 0.5

    def __init__(self, rig, seed):
        super().__init__(rig, seed)
        self.allowed, self.unasked = set(), []

    def step(self, number):
        command = f"touch file-{number}-"
        payload = hooks.bash_call("PermissionRequest", command, turn_id=str(number))
        hook = hooks.start_hook(self.rig.machine, "codex", payload)
        decision = self.random.choice(("allow", "deny", None))
        with contextlib.suppress(httpx.HTTPError):
            approval = wait_until(lambda: self._open(command) or hook.poll() is not None)
            if decision and approval is not True:
                self.allowed |= {command} if decision == "allow" else set()
                self.rig.hub.post(f"/approvals/{approval['id']}", {"decision": decision})
        if '"allow"' in str(hooks.reply_of(hook)).replace("'", '"'):
            (self.accepted if command in self.allowed else self.unasked).append(command)

    def _open(self, command):
        return next((a for a in hooks.approvals(self.rig.hub) if command in a["detail"]), None)

    def faults(self):
        return [f"allowed unasked: {command}" for command in self.unasked]


class Tasks(Load):
    """Every accepted task ends, runs at most once, and tells its delegator once."""

    interval = 2

    def step(self, number):
        id, tasks = f"t{number}", self.rig.tasks
        script = f"sh echo ran >>{tasks.scratch}/{id}.runs; report"
        if tasks.offer(id, script, workspace=tasks.folder(f"w{number % 3}"))["ok"]:
            self.accepted.append(id)

    def faults(self):
        tasks, inbox = self.rig.tasks, Inbox(self.rig.machine.mail, "boss")
        # The hub forgets the oldest of more than 500.
        recent = self.accepted[-400:]

        def unfinished():
            letters = [inbox.locate(name).read_text() for name in inbox.unread()]
            told = Counter(id for text in letters for id in set(re.findall(r"\bt\d+\b", text)))
            found = [
                f"{id} is {s['status']}"
                for id in recent
                if not (s := tasks.status(id))["finished_at"]
            ]
            return found + [f"{told[id]} messages about {id}" for id in recent if told[id] != 1]

        found = self.settle(unfinished)
        runs = tasks.scratch.glob("*.runs")
        return found + [f"ran twice: {file.stem}" for file in runs if file.read_text() != "ran\n"]
