"""Numbered prompts to a real agent, amid stops, resumes, interrupts and kills of the hub.

Each must reach the mock model in order and once, and end with an outcome of its own. One whose turn
was cut before the model was asked must be in the conversation that the model gets with later turns.
Only an interrupt may drop a prompt, as Esc does.
"""

import argparse
import contextlib
import random
import re
import sys
import time
from collections import Counter

from tests.support.agents import real_agent
from tests.support.machine import Machine
from tests.support.waiting import wait_until

BATCH = 4


def soak(machine, vendor, count, seed):
    agent, dice, done, outcomes = real_agent(machine, vendor), random.Random(seed), Counter(), {}
    hub, troubles = machine.start_hub(), []
    machine.run("start", agent.program, "-d", "--name=a")
    machine.run("prompt", "a", "hello", "--wait")
    for first in range(0, count, BATCH):
        ids = {
            number: hub.post("/agents/a/prompts", {"text": f"SAY: #{number}"})["prompt"]["id"]
            for number in range(first, min(first + BATCH, count))
        }
        time.sleep(dice.uniform(0, 1.2))
        done[trouble := dice.choice(["stops", "interrupts", "hub kills"])] += 1
        troubles.append(trouble)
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
    machine.run("prompt", "a", "RECITE", "--wait")
    kept = [int(number) for number in re.findall(r"SAY: #(\d+)", agent.model.recited())]
    assert kept == sorted(set(kept)), f"twice or out of order in the conversation: {kept}"
    unasked = {number for number in outcomes if number not in asked}
    assert all(outcomes[number]["outcome"] != "done" for number in unasked), unasked
    for number in unasked:
        trouble = troubles[number // BATCH]
        assert number in kept or trouble == "interrupts", f"#{number} was lost to {trouble}"
        done[f"cut by {trouble}, {'read with the next turn' if number in kept else 'dropped'}"] += 1
    return done + Counter({"prompts": count})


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
