"""Numbered prompts to a real agent, amid stops, resumes, interrupts and kills of the hub.

Each must reach the mock model in order and once, unless a stop or an interrupt came first, and end
with an outcome of its own.
"""

import argparse
import contextlib
import random
import sys
import time
from collections import Counter

from tests.support.agents import real_agent
from tests.support.machine import Machine
from tests.support.waiting import wait_until

BATCH = 4


def soak(machine, vendor, count, seed):
    agent, dice, done, outcomes = real_agent(machine, vendor), random.Random(seed), Counter(), {}
    hub = machine.start_hub()
    machine.run("start", agent.program, "-d", "--name=a")
    machine.run("prompt", "a", "hello", "--wait")
    for first in range(0, count, BATCH):
        ids = {
            number: hub.post("/agents/a/prompts", {"text": f"SAY: #{number}"})["prompt"]["id"]
            for number in range(first, min(first + BATCH, count))
        }
        time.sleep(dice.uniform(0, 1.2))
        done[trouble := dice.choice(["stops", "interrupts", "hub kills"])] += 1
        if trouble == "stops":
            machine.run("stop", "a")
            machine.run("resume", "a", "-d")
        elif trouble == "interrupts":
            hub.socket.post("/agents/a/interrupt")
        else:
            hub.kill()
            hub = machine.start_hub()
        for number, id in ids.items():
            outcomes[number] = result = outcome_of(hub, id)
            done[f"outcome: {result['outcome']}"] += 1
            assert result["outcome"] != "done" or result["reply"] == f"#{number}", (number, result)
            assert result["outcome"] in ("done", "interrupted", "exited"), (trouble, result)
    asked = [int(text.rpartition("#")[2]) for text in agent.model.prompts() if "#" in text]
    assert asked == sorted(set(asked)), f"twice or out of order: {asked}"
    unasked = [number for number in outcomes if number not in asked]
    assert all(outcomes[number]["outcome"] != "done" for number in unasked), unasked
    return done + Counter({"prompts": count, "cut before they reached the model": len(unasked)})


def outcome_of(hub, id):
    def ask():
        return hub.get(f"/agents/a/prompts/{id}", wait=5)

    wait_until(lambda: ask()["outcome"] != "pending", lambda: (ask(), hub.agents()))
    return ask()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", default="claude-code")
    parser.add_argument("--prompts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with contextlib.closing(Machine()) as machine:
        try:
            done = soak(machine, options.agent, options.prompts, options.seed)
        except AssertionError as fault:
            sys.exit(f"{fault}\n{machine.run('pty', 'peek', 'a', check=False).stdout}")
    print("| What | Count |\n| --- | --- |")
    for name, count in sorted(done.items()):
        print(f"| {name} | {count} |")


if __name__ == "__main__":
    main()
