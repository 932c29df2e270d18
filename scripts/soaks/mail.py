"""Sends mail amid random typing, dialogs, status changes and hub kills, and counts what is typed.

    scripts/soak mail [--messages 500] [--seed 0]
    scripts/soak mail --agent codex|claude-code [--outside] [--messages 200]

The hub and the session's host are real. With no --agent, the agent is a stand-in that logs each
keystroke's target. `real_mail` has the form with a real agent.
The seed fixes the order of the disturbances, though not how they interleave with the processes.
"""

import contextlib
import io
import random
import re
import sys
import time
from collections import Counter
from typing import NamedTuple

import click

from ding.mail.inbox import Inbox
from ding.mail.message import FILENAME, Message
from ding.mail.status import set_status
from scripts.soaks import real_mail
from tests.support.agents import MAIN
from tests.support.machine import Machine
from tests.support.stand_in import StandIn
from tests.support.waiting import wait_until

CONFIG = "[ding]\nmax_per_hour = 100000"
# Either side of the 2 s for which a key alone holds mail.
PAUSES = (0, 0, 0.05, 0.3, 2.3)


class Result(NamedTuple):
    announced: int
    notices: int
    disturbances: Counter
    faults: list[str]


class Soak:
    def __init__(self, machine, messages, seed):
        self.machine, self.left, self.random = machine, messages, random.Random(seed)
        self.hub = machine.start_hub(CONFIG)
        self.agent = StandIn(machine)
        self.inbox = Inbox(machine.mail, self.agent.name)
        self.sent = []
        # For each message sent while the status held mail, when that ended.
        self.not_before = {}

    def send_some(self):
        names = []
        for _ in range(min(self.left, self.random.randint(1, 4))):
            names.append(self.inbox.send(Message("hello", "ana")))
            time.sleep(self.random.choice((0, 0, 0.01, 0.1)))
        self.left -= len(names)
        self.sent += names
        time.sleep(self.random.choice(PAUSES))
        return names

    def calm(self):
        self.send_some()
        wait_until(lambda: announced(self.agent) >= len(self.sent), self.agent.info)

    def draft(self):
        self.agent.type("half")
        self.send_some()
        self.agent.type(" typed" + self.random.choice("\r\x15"))
        time.sleep(self.random.choice(PAUSES))

    def dialog(self):
        self.agent.type("ask\r")
        wait_until(lambda: self.agent.info().waiting, self.agent.info)
        self.send_some()
        self.agent.type("y")
        wait_until(lambda: not self.agent.info().waiting, self.agent.info)
        time.sleep(self.random.choice(PAUSES))

    def status(self):
        set_status(self.inbox, self.random.choice(("busy", "dnd")))
        self.not_before |= dict.fromkeys(self.send_some(), time.time())
        set_status(self.inbox, self.random.choice(("available", "away", "offline")))

    def hub_kill(self):
        if self.left:
            self.left -= 1
            self.sent.append(self.inbox.send(Message("in flight", "ana")))
        time.sleep(self.random.choice((0, 0.001, 0.005)))
        self.hub.kill()
        self.send_some()
        self.hub = self.machine.start_hub(CONFIG)

    def faults(self):
        pastes = self.agent.pastes()
        found = [f"typed into {p['into']}: {p['text']}" for p in pastes if p["into"] != "box"]
        named = [(name, p["at"]) for p in pastes for name in FILENAME.findall(p["text"])]
        counts = Counter(name for name, _ in named)
        found += [f"typed twice: {name}" for name, count in counts.items() if count > 1]
        found += [f"typed while busy: {n}" for n, at in named if at < self.not_before.get(n, 0)]
        if announced(self.agent) != len(self.sent):
            found.append(f"{len(self.sent)} sent, but {announced(self.agent)} announced")
        found += [f"lost: {name}" for name in set(self.sent) - set(self.inbox.unread())]
        return found


def announced(agent):
    counts = (re.match(r"\[petbridge\] (\d+) new", notice) for notice in agent.notices())
    return sum(int(count[1]) if count else 1 for count in counts)


def soak(machine, messages, seed):
    run = Soak(machine, messages, seed)
    steps = [run.calm, run.calm, run.draft, run.dialog, run.status, run.hub_kill]
    done = Counter()
    while run.left:
        for step in run.random.sample(steps, len(steps)):
            step()
            done[step.__name__] += 1
    run.calm()
    return Result(announced(run.agent), len(run.agent.notices()), done, run.faults())


@click.command(help=__doc__.splitlines()[0])
@click.option("--messages", type=click.IntRange(1, 20_000), default=500, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--agent", type=click.Choice(MAIN), help="A real agent, with a mock model.")
@click.option("--outside", is_flag=True, help="Run that agent in tmux, in no session.")
def main(messages, seed, agent, outside):
    if outside and not agent:
        raise click.UsageError("--outside needs --agent.")
    machine = Machine()
    try:
        if agent:
            result = Result(*real_mail.soak(machine, agent, messages, seed, outside=outside))
        else:
            result = soak(machine, messages, seed)
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            machine.close()
    rows = {"sent": messages, "announced": result.announced, "notices": result.notices}
    rows |= {name.replace("_", " "): count for name, count in sorted(result.disturbances.items())}
    print("| What | Count |\n| --- | --- |")
    for name, count in (rows | {"faults": len(result.faults)}).items():
        print(f"| {name} | {count} |")
    sys.exit("\n".join(result.faults) or 0)


if __name__ == "__main__":
    main()
