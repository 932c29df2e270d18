"""Turns of one agent, with the hub stalled inside its hooks and the ledger locked.

Every message must be announced, by one notice that the agent really got, and after each hook the
hub must come to the state that the agent is really in.
"""

import argparse
import contextlib
import random
import signal
import sqlite3
import sys
import time
from collections import Counter

from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger
from ding.mail.message import FILENAME, Message
from tests.support import hooks
from tests.support.machine import Machine
from tests.support.waiting import wait_until

# Seconds: less than a hook's patience, about as long, and until the hook has ended.
LENGTHS = (0.05, 0.95, 1.2, None)


class Agent:
    def __init__(self, machine, seed):
        self.machine, self.random = machine, random.Random(seed)
        self.hub = machine.start_hub("[ding]\nmax_per_hour = 100000")
        self.inbox = Inbox(machine.mail, "bob")
        self.sent, self.told, self.done, self.faults = [], Counter(), Counter(), []
        # Seconds that an undisturbed hook takes. A fault comes at a random point within that.
        self._usual = 0.05
        with contextlib.closing(Ledger(machine.state)) as ledger:
            ledger.announced(self.inbox)

    def turn(self, id, disturbed=True):
        self._fire("UserPromptSubmit", id, disturbed)
        self._expect("working", id)
        if disturbed and self.random.random() < 0.7:
            self.sent.append(self.inbox.send(Message("hello", "ana")))
        if reply := self._fire("Stop", id, disturbed):
            self.told.update(FILENAME.findall(reply["reason"]))
            self._expect("working", id)
            self._fire("Stop", id, False, stop_hook_active=True)
        self._expect("done", id)

    def _fire(self, event, turn, disturbed, **fields):
        body, began = hooks.payload(event, prompt_id=turn, **fields), time.monotonic()
        hook = hooks.start_hook(self.machine, "claude-code", body, {"ST_AGENT": "bob"})
        if not disturbed:
            reply = hooks.reply_of(hook)
            self._usual = time.monotonic() - began
            return reply
        fault = self.random.choice((self._stall_hub, self._stall_hub, self._lock_ledger))
        length = self.random.choice(LENGTHS)
        time.sleep(self.random.uniform(0, self._usual))
        with fault():
            hook.wait() if length is None else time.sleep(length)
        self.done[fault.__name__.replace("_", " ").strip()] += 1
        return hooks.reply_of(hook)

    @contextlib.contextmanager
    def _stall_hub(self):
        self.hub.process.send_signal(signal.SIGSTOP)
        yield
        self.hub.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def _lock_ledger(self):
        with contextlib.closing(sqlite3.connect(self.machine.state / "ledger.db")) as ledger:
            ledger.execute("BEGIN IMMEDIATE")
            yield

    def _expect(self, state, turn):
        try:
            wait_until(lambda: hooks.states(self.hub) == {"bob": state})
        except AssertionError:
            self.faults.append(f"turn {turn}: {hooks.states(self.hub)}, and not {state}")


def soak(machine, turns, seed):
    """The counts, and the faults that were found."""
    agent = Agent(machine, seed)
    for number in range(turns):
        agent.turn(str(number))
    for number in range(2):
        agent.turn(f"calm {number}", disturbed=False)
    faults = [f"told {n} times: {name}" for name in agent.sent if (n := agent.told[name]) != 1]
    if "Traceback" in agent.hub.output():
        faults.append(agent.hub.output())
    return {"turns": turns, "messages": len(agent.sent), **agent.done}, agent.faults + faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with contextlib.closing(Machine()) as machine:
        counts, faults = soak(machine, options.turns, options.seed)
    print("| What | Count |\n| --- | --- |")
    for name, count in (counts | {"faults": len(faults)}).items():
        print(f"| {name} | {count} |")
    sys.exit("\n".join(faults[:50]) or 0)


if __name__ == "__main__":
    main()
