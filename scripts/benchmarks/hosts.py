"""Links through real `ssh` and `sshd`: how soon a far event shows, and what idle links cost."""

import argparse
import contextlib
import itertools
import statistics
import time
from pathlib import Path

import psutil

from tests.support.hosts import host_table
from tests.support.machine import Machine
from tests.support.sshd import Sshd
from tests.support.waiting import wait_until


def latencies(near, hubs, agents, count):
    times = []
    with near.stream() as frames:
        for number, hub in zip(range(count), itertools.cycle(hubs)):
            event = {"task": f"t{number % agents}", "status": "completed", "message": str(number)}
            started = time.perf_counter()
            hub.post("/events", event)
            next(d for n, d, _ in frames if n == "message" and d["message"] == str(number))
            times.append((time.perf_counter() - started) * 1000)
            time.sleep(0.03)
    return times


def nanoseconds(processes):
    """From the scheduler, since the usual CPU times count in whole ticks."""
    threads = (f"/proc/{p.pid}/task/{t.id}/schedstat" for p in processes for t in p.threads())
    return sum(int(Path(path).read_text().split()[0]) for path in threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=20)
    parser.add_argument("--agents", type=int, default=20)
    parser.add_argument("--events", type=int, default=400)
    parser.add_argument("--idle", type=int, default=60, help="seconds")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        machines = [
            stack.enter_context(contextlib.closing(Machine())) for _ in range(options.hosts + 1)
        ]
        laptop, hubs, tables = machines.pop(), [], ""
        for number, machine in enumerate(machines):
            hubs.append(machine.start_hub())
            tables += host_table(f"box{number}", Sshd(machine).destination)
            events = [{"task": f"t{n}", "status": "running"} for n in range(options.agents)]
            hubs[-1].post("/events", events)
        near = laptop.start_hub(tables)
        wait_until(lambda: len(near.agents()) == options.hosts * options.agents, timeout=180)
        times = latencies(near, hubs, options.agents, options.events)

        # Past the time that idle worker threads take to end.
        time.sleep(12)
        hub = psutil.Process(near.process.pid)
        here = [hub, *hub.children(recursive=True)]
        everything = psutil.Process().children(recursive=True)
        groups = (here, [process for process in everything if process not in here])
        before = list(map(nanoseconds, groups))
        time.sleep(options.idle)
        spent = (nanoseconds(group) - was for group, was in zip(groups, before, strict=True))
        near_cost, far_cost = (100 * each / 1e9 / options.idle for each in spent)
    p50, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print("| Hosts | Agents each | p50 ms | p95 ms | Idle here, % of a core | All far sides, % |")
    print("| --- | --- | --- | --- | --- | --- |")
    figures = f"{p50:.1f} | {p95:.1f} | {near_cost:.2f} | {far_cost:.2f}"
    print(f"| {options.hosts} | {options.agents} | {figures} |")


if __name__ == "__main__":
    main()
