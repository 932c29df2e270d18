"""Prompts, mail and events between two hubs, with the link cut and stalled and the hubs killed.

All that was accepted must arrive once, and prompts in order. The two views must then agree.
"""

import argparse
import contextlib
import random
import sys
import time
from collections import Counter

from ding.mail.inbox import Inbox
from tests.support.caller import Caller
from tests.support.hooks import history
from tests.support.hosts import Pair, listed, standing
from tests.support.machine import Machine
from tests.support.waiting import wait_until

# Seconds: unnoticed, past a call's time to arrive, and past the silence that ends a link.
STALLS = (0.3, 0.3, 6, 13)
PATIENCE = 120


class Traffic:
    def __init__(self, pair, seed):
        self.pair, self.random = pair, random.Random(seed)
        self.prompts, self.events, self.there, self.back = [], [], [], []
        self.done = Counter()

    def send(self):
        pair, number = self.pair, str(len(self.prompts))
        pair.near.post("/agents/shop@box/prompts", {"text": number})
        self.prompts.append(number)
        sent = pair.laptop.run("msg", "send", "bob@box", "--from", "ana", "-m", number)
        self.there.append(sent.stdout.strip())
        sent = pair.box.run("msg", "send", "ana@laptop", "--from", "bob", "-m", number)
        self.back.append(sent.stdout.strip())
        pair.far.post("/events", {"task": f"t{number}", "status": "error", "message": number})
        self.events.append(number)

    def disturb(self):
        fault = self.random.choice((*[self.cut, self.stall] * 2, self.near_kill, self.far_kill))
        fault()
        self.done[f"{fault.__name__.replace('_', ' ')}s"] += 1
        self.pair.network.mend("box")
        # Sometimes the next fault comes while the queues are being emptied.
        time.sleep(self.random.uniform(0, 2))

    def cut(self):
        self.pair.network.cut("box")
        self.send()

    def stall(self):
        self.pair.network.stall("box")
        until = time.monotonic() + self.random.choice(STALLS)
        self.send()
        time.sleep(max(0, until - time.monotonic()))

    def near_kill(self):
        self.pair.near.kill()
        self.pair.start_near()

    def far_kill(self):
        """With the link down, which would otherwise start a hub of its own there."""
        self.pair.network.stall("box")
        self.pair.far.kill()
        self.pair.network.cut("box")
        self.pair.start_far()


def soak(pair, rounds, seed):
    """The counts, and the faults that were found."""
    agent, traffic, faults = Caller(pair.box), Traffic(pair, seed), []
    agent.hook("SessionStart")
    wait_until(lambda: [each["channel"] for each in pair.near.agents()] == ["mod"])
    for _ in range(rounds):
        traffic.send()
        traffic.disturb()

    def posted(kind):
        return [each["message"] for each in history(pair.near, kind) if each["message"].isdecimal()]

    def far_view():
        return {name.replace("@devbox", "@box"): state for name, state in listed(pair.far).items()}

    for what, got, wanted in [
        ("prompts", lambda: agent.taken, lambda: traffic.prompts),
        ("mail there", Inbox(pair.box.mail, "bob").unread, lambda: traffic.there),
        ("mail back", Inbox(pair.laptop.mail, "ana").unread, lambda: traffic.back),
        ("events", lambda: posted("message"), lambda: traffic.events),
        ("notifications", lambda: posted("notification"), lambda: traffic.events),
        ("agents", lambda: listed(pair.near), far_view),
        ("queued", lambda: standing(pair.near, "box")["prompts"], lambda: 0),
    ]:
        try:
            wait_until(lambda got=got, wanted=wanted: got() == wanted(), timeout=PATIENCE)
        except AssertionError:
            faults.append(f"{what}: {got()}, and not {wanted()}")
    agent.leave()
    faults += [hub.output() for hub in (pair.near, pair.far) if "Traceback" in hub.output()]
    return {"of each kind sent": len(traffic.prompts), **traffic.done}, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with contextlib.closing(Machine()) as machine, contextlib.ExitStack() as stack:
        counts, faults = soak(Pair(machine, stack), options.rounds, options.seed)
    print("| What | Count |\n| --- | --- |")
    for name, count in (counts | {"faults": len(faults)}).items():
        print(f"| {name} | {count} |")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
