"""The fault campaign: steady load while every part is killed and stalled. Linux only.

The seed fixes the order of the faults, though not how they interleave with the load.
"""

import argparse
import contextlib
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil

from scripts.soaks.rig import MAX_HISTORY, Rig
from scripts.soaks.workload import Approvals, Events, Mail, Tasks
from tests.support.waiting import wait_until

OTHER_FAULTS = (
    *(Rig.stall_hub, Rig.fill_disk, Rig.jump_clock, Rig.kill_host, Rig.stall_host),
    *(Rig.fail_sink, Rig.stall_sink, Rig.kill_broker, Rig.stall_broker),
)
# How far each may rise between the middle and the end of the calm.
ALLOWED_GROWTH = {"memory, MB": 3, "descriptors": 15, "database, MB": 0.75}


def break_things(rig, kills):
    """Each other fault comes once in any nine hub kills, and at least once."""
    done, deck = Counter(), []
    for round in range(max(kills, len(OTHER_FAULTS))):
        deck = deck or rig.random.sample(OTHER_FAULTS, len(OTHER_FAULTS))
        for fault in [deck.pop()] + [Rig.kill_hub] * (round < kills):
            time.sleep(rig.random.uniform(0, 1))
            fault(rig)
            done[fault.__name__.replace("_", " ")] += 1
    return done


def use_after_filling(rig):
    """Turn the history over a few times, and measure the hub."""
    for batch in range(4 * MAX_HISTORY // 500):
        rig.hub.post("/events", [{"source": "bulk", "message": f"{batch} {n}"} for n in range(500)])
    hub = psutil.Process(rig.hub.process.pid)
    return {
        "memory, MB": hub.memory_info().rss / 1e6,
        "descriptors": hub.num_fds(),
        "database, MB": (rig.machine.state / "petbridge.db").stat().st_size / 1e6,
    }


def campaign(kills, sessions, seed):
    """The counts, and the faults that were found."""
    with contextlib.ExitStack() as stack:
        rig = Rig(stack, sessions, random.Random(seed))
        loads = [kind(rig, seed) for kind in (Events, Mail, Approvals, Tasks)]
        stop = threading.Event()
        with ThreadPoolExecutor(len(loads)) as pool:
            running = [pool.submit(load.run, stop) for load in loads]
            try:
                counts = dict(sorted(break_things(rig, kills).items()))
                wait_until(lambda: all(load.accepted for load in loads), "each load to get through")
                *_, middle, _, _, end = (use_after_filling(rig) for _ in range(7))
            finally:
                stop.set()
                for load in running:
                    load.result()
        faults = [fault for load in loads for fault in load.faults()]
        for name, allowed in ALLOWED_GROWTH.items():
            counts[name] = f"{middle[name]:.4g}, then {end[name]:.4g}"
            if end[name] > middle[name] + allowed:
                faults.append(f"{name} did not level off: {counts[name]}")
        logs = [*rig.logs, rig.hub.output(), rig.far_hub.output()]
        faults += [f"a hub's log has a traceback:\n{log}" for log in logs if "Traceback" in log][:3]
        return counts | {type(load).__name__.lower(): len(load.accepted) for load in loads}, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="of the hub")
    parser.add_argument("--sessions", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts, faults = campaign(options.kills, options.sessions, options.seed)
    print("| What | Count |\n| --- | --- |")
    for name, count in (counts | {"faults": len(faults)}).items():
        print(f"| {name} | {count} |")
    sys.exit("\n".join(faults[:50]) or 0)


if __name__ == "__main__":
    main()
