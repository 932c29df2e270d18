"""What the hub's own dispatcher and connection class save, in its CPU time for each request."""

import argparse
import statistics
import subprocess
import sys

import psutil

from scripts.benchmarks.load import connect, read_reply, request
from tests.support.machine import Machine

_THROUGH_QUART = """
from petbridge.web.routes import Route
Route.fast = property(lambda _: False, lambda *_: None)
"""
_STOCK_CONNECTION = """
from hypercorn.trio.tcp_server import TCPServer
from petbridge.web import server
TCPServer.socket = property(lambda self: self.stream.socket)
server.Connection = TCPServer
"""
# What each variant runs before the hub starts.
VARIANTS = {
    "As built": "",
    "Every route through Quart": _THROUGH_QUART,
    "Hypercorn's own connection": _STOCK_CONNECTION,
}
EVENT = request({"source": "bench", "status": "working", "message": "x"})


def start(machine, patch):
    code = f"{patch}\nfrom petbridge.cli import main\nmain()"
    env = {"PET_BRIDGE_PORT": "0"}
    hub = machine.spawn(sys.executable, "-c", code, "run", env=env, stdout=subprocess.PIPE)
    return psutil.Process(hub.pid), int(hub.stdout.readline().rpartition(b":")[2])


def post(port, connections, each):
    for _ in range(connections):
        with connect(port) as connection:
            for _ in range(each):
                connection.sendall(EVENT)
                read_reply(connection)


def microseconds(process, port, connections, each):
    before = sum(process.cpu_times()[:2])
    post(port, connections, each)
    return (sum(process.cpu_times()[:2]) - before) * 1e6 / (connections * each)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    shapes = [(1, options.requests), (options.requests, 1)]
    machines = {name: Machine() for name in VARIANTS}
    costs = {(name, shape): [] for shape in shapes for name in VARIANTS}
    try:
        hubs = {name: start(machines[name], patch) for name, patch in VARIANTS.items()}
        for _, port in hubs.values():
            post(port, 5, 10)
        for _ in range(options.rounds):
            for (name, shape), samples in costs.items():
                samples.append(microseconds(*hubs[name], *shape))
    finally:
        for machine in machines.values():
            machine.close()
    print("| Variant | One connection, µs | A connection each, µs |\n| --- | --- | --- |")
    for name in VARIANTS:
        samples = (costs[name, shape] for shape in shapes)
        cells = (f"{statistics.median(s):,.0f} ({min(s):,.0f} to {max(s):,.0f})" for s in samples)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
