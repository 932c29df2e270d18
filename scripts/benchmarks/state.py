"""How soon a real agent's state is right: from a person's key, or a kill, to the hub's stream.

    scripts/bench state [ROUNDS]

The agent's own time counts too, such as its request to the mock model.
"""

import os
import signal
import statistics
import sys
import time
from collections import defaultdict

from ding.session import control
from tests.support.agents import MAIN, real_agent
from tests.support.machine import Machine
from tests.support.waiting import wait_until

# Seconds that a person takes between two actions. Claude Code ignores keys on a fresh dialog.
PAUSE = 1.0


def measure(vendor, times):
    machine = Machine()
    try:
        agent = real_agent(machine, vendor)
        agent.connect()
        hub = machine.start_hub()
        session = agent.start("foo")
        with hub.stream() as frames:
            _walk(machine, agent, session, frames, times)
    finally:
        machine.close()


def _walk(machine, agent, session, frames, times):
    def key(name):
        return lambda: control.send(machine.state, "foo", [("key", name)])

    def submit(text):
        return lambda: control.send(machine.state, "foo", [("text", f"\x1b[200~{text}\x1b[201~\r")])

    def step(what, action, *states):
        time.sleep(PAUSE)
        began = time.perf_counter()
        action()
        for state in states:
            next(d for name, d, _ in frames if name == "agent" and d.get("state") == state)
        if what:
            times[what].append(time.perf_counter() - began)

    step("A prompt: working", submit("HOLD"), "working")
    step("Esc: idle", key("escape"), "idle")
    step("A prompt that asks: waiting", submit(agent.asking("touch a")), "waiting")
    step("No: idle", key("escape"), "idle")
    step("", submit(agent.asking("touch a; sleep 2")), "waiting")
    step("Yes: working", key("return"), "working")
    step("", lambda: None, "done")
    step("A whole turn: done", submit("hello"), "working", "done")
    step("A prompt that fails: error", submit("FAIL"), "error")
    step("/compact: idle", submit("/compact"), "working", "idle")
    step("", submit("hello"), "working", "done")
    step("/clear: idle", submit("/clear"), "idle")
    step("", submit("HOLD"), "working")
    pid = wait_until(lambda: control.find_session(machine.state, session.name)).pid
    step("SIGKILL: error", lambda: os.killpg(pid, signal.SIGKILL), "error")


def main(rounds):
    times = {vendor: defaultdict(list) for vendor in MAIN}
    report, sys.stdout = sys.stdout, sys.stderr  # A machine prints its hub's log as it closes.
    for vendor in MAIN * rounds:
        measure(vendor, times[vendor])
    sys.stdout = report
    print(f"| Median (worst) of {rounds}, in ms | {' | '.join(MAIN)} |\n| --- | --- | --- |")
    for what in times[MAIN[0]]:
        spans = ([1000 * span for span in times[vendor][what]] for vendor in MAIN)
        cells = (f"{statistics.median(each):.0f} ({max(each):.0f})" for each in spans)
        print(f"| {what} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
