"""A fleet on one Mosquitto: latency and cost as it grows, and a minute's cut under load."""

import argparse
import contextlib
import itertools
import statistics
import time

import psutil

from scripts.benchmarks.hub import cpu_seconds
from tests.support.broker import Broker, Relay
from tests.support.machine import Machine
from tests.support.waiting import wait_until

EVENTS = 300


def start_hubs(stack, ports):
    hubs = []
    for number, port in enumerate(ports):
        machine = stack.enter_context(contextlib.closing(Machine()))
        config = f'[bridge]\nname = "hub{number}"\n[fleet]\nbroker = "mqtt://127.0.0.1:{port}"'
        hubs.append(machine.start_hub(config))
    return hubs


def latency(machine, hub_count, agents):
    broker = Broker(machine)
    with contextlib.ExitStack() as stack:
        hubs = start_hubs(stack, [broker.port] * hub_count)
        for hub in hubs:
            hub.post("/events", [{"task": f"t{n}", "status": "running"} for n in range(agents)])
        wait_until(lambda: all(len(hub.agents()) == hub_count * agents for hub in hubs))
        processes = [psutil.Process(each.process.pid) for each in (*hubs, broker)]
        before, times = sum(map(cpu_seconds, processes)), []
        with hubs[0].stream() as frames:
            for number, hub in zip(range(EVENTS), itertools.cycle(hubs[1:])):
                event = {
                    "task": f"t{number % agents}",
                    "status": "completed",
                    "message": str(number),
                }
                started = time.perf_counter()
                hub.post("/events", event)
                next(d for n, d, _ in frames if n == "agent" and d["message"] == str(number))
                times.append((time.perf_counter() - started) * 1000)
                time.sleep(0.03)
        cost = (sum(map(cpu_seconds, processes)) - before) / EVENTS * 1000
    broker.kill()
    p50, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"| {hub_count} | {agents} | {p50:.1f} | {p95:.1f} | {cost:.1f} |", flush=True)


def partition(machine, seconds):
    """One hub's link goes silent, with no goodbye, while all three keep notifying."""
    broker = Broker(machine)
    with contextlib.ExitStack() as stack:
        relay = stack.enter_context(contextlib.closing(Relay(broker.port)))
        hubs = start_hubs(stack, [relay.port, broker.port, broker.port])
        sent = []

        def load(duration):
            until = time.monotonic() + duration
            while time.monotonic() < until:
                sent.append(str(len(sent)))
                event = {"task": f"t{len(sent) % 20}", "status": "error", "message": sent[-1]}
                hubs[len(sent) % 3].post("/events", event)
                time.sleep(0.02)

        def unread(hub):
            return sorted(
                n["message"] for n in hub.get("/notifications", limit=9999)["notifications"]
            )

        def view(hub):
            return sorted((a["host"], a["name"], a["state"]) for a in hub.agents())

        load(3)
        relay.open.clear()
        load(seconds)
        assert {state for host, _, state in view(hubs[1]) if host == "hub0"} == {"unreachable"}
        relay.open.set()
        started = time.monotonic()
        wait_until(
            lambda: all(unread(h) == sorted(sent) and view(h) == view(hubs[0]) for h in hubs)
        )
        agreed = time.monotonic() - started
        for hub in hubs:
            with hub.stream(headers={"last-event-id": "0"}) as frames:
                history = itertools.takewhile(lambda frame: frame[0] != "ready", frames)
                assert sum(name == "notification" for name, _, _ in history) == len(sent)
    print(f"\nCut off for {seconds} s: {len(sent)} notifications, each once on every hub.")
    print(f"The views agreed {agreed:.1f} s after the link returned.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cut", type=int, default=60, help="seconds; at least 25")
    options = parser.parse_args()
    with contextlib.closing(Machine()) as machine:
        print("| Hubs | Agents each | To another hub, p50 ms | p95 ms | Fleet CPU per event, ms |")
        print("| --- | --- | --- | --- | --- |")
        for hubs, agents in [(2, 20), (5, 20), (10, 20), (10, 40)]:
            latency(machine, hubs, agents)
        partition(machine, options.cut)


if __name__ == "__main__":
    main()
