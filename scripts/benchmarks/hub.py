"""The hub beside codex-pet-bridge, in interleaved rounds. Prints a Markdown table."""

import argparse
import contextlib
import itertools
import json
import shlex
import shutil
import socket
import statistics
import subprocess
import time
from pathlib import Path

import psutil

from scripts.benchmarks.load import Webhook, connect, flood, read_reply, request
from tests.support.machine import Machine
from tests.support.programs import free_port
from tests.support.waiting import wait_until

HOOK_PAYLOAD = {
    "hook_event_name": "PreToolUse",
    "session_id": "bench",
    "cwd": "/code/app",
    "tool_name": "Bash",
    "tool_input": {"command": "make test"},
}


class Petbridge:
    def __init__(self, machine, env, config=""):
        self.machine = machine
        hub = machine.start_hub(config, env)
        self.port, self.process = hub.port, psutil.Process(hub.process.pid)

    def hook_command(self):
        self.machine.run("agent", "add", "claude-code")
        settings = json.loads((self.machine.home / ".claude/settings.json").read_text())
        return settings["hooks"]["PreToolUse"][-1]["hooks"][0]["command"]


class Peer:
    def __init__(self, machine, env, checkout):
        self.machine, self.port, self._source = machine, free_port(), checkout / "src"
        self._node = shutil.which("node")
        machine.env["PET_BRIDGE_URL"] = f"http://127.0.0.1:{self.port}/events"
        env = env | {"PET_BRIDGE_PORT": str(self.port)}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = machine.spawn(self._node, self._source / "bridge-server.js", env=env, **quiet)
        self.process = psutil.Process(server.pid)
        wait_until(self._listening, "the peer")

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def hook_command(self):
        return shlex.join([self._node, str(self._source / "claude-hook.js")])


@contextlib.contextmanager
def running(kind, env=None, *arguments):
    with contextlib.closing(Machine()) as machine:
        yield kind(machine, env or {}, *arguments)


def events(agents=50):
    """Each notifies: no two are alike, so none is throttled."""
    for number in itertools.count():
        task, message = f"task-{number % agents}", f"Step {number} at {time.time()}"
        yield {"source": "codex", "task": task, "status": "completed", "message": message}


def arrays(size=100):
    single = events()
    while True:
        yield list(itertools.islice(single, size))


def hook_ms(server, _seconds):
    command, machine, times = server.hook_command(), server.machine, []
    options = {"input": json.dumps(HOOK_PAYLOAD).encode(), "env": machine.env, "check": True}
    for _ in range(30):
        started = time.perf_counter()
        subprocess.run(["/bin/sh", "-c", command], cwd=machine.project, **options)
        times.append(time.perf_counter() - started)
    with connect(server.port) as connection:
        connection.sendall(b"GET /events HTTP/1.0\r\n\r\n")
        assert b"PreToolUse" in connection.makefile("rb").read(), "no hook arrived"
    return statistics.median(times) * 1000


def events_per_second(server, seconds):
    flood(server.port, events(), 0.5)
    replies, taken = flood(server.port, events(), seconds)
    return replies / taken


def deliveries_per_second(webhook):
    def measure(server, seconds):
        """Until the webhook has them all: accepting an event is not yet delivering it."""
        before, started = webhook.received, time.perf_counter()
        replies, _ = flood(server.port, events(), seconds)
        wait_until(lambda: webhook.received - before >= replies, "the deliveries")
        return replies / (time.perf_counter() - started)

    return measure


def array_events_per_second(server, seconds):
    replies, taken = flood(server.port, arrays(), seconds)
    return replies * 100 / taken


def post_to_stream_ms(server, _seconds):
    times = []
    with connect(server.port) as poster, connect(server.port) as stream:
        stream.sendall(b"GET /stream HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        stream.recv(65536)
        for event in itertools.islice(events(), 500):
            seen, started = b"", time.perf_counter()
            poster.sendall(request(event))
            while event["message"].encode() not in seen:
                seen += stream.recv(65536)
            times.append(time.perf_counter() - started)
            read_reply(poster)
    return statistics.median(times) * 1000


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def megabytes_after_load(server, seconds):
    flood(server.port, events(), 2 * seconds)
    return server.process.memory_info().rss / 1e6


def idle_cpu_percent(server, seconds):
    flood(server.port, events(), 1)
    time.sleep(2)
    before = cpu_seconds(server.process)
    time.sleep(5 * seconds)
    return (cpu_seconds(server.process) - before) / (5 * seconds) * 100


def compare(options):
    def webhook(port):
        return {"PET_WEBHOOK_URL": f"http://127.0.0.1:{port}/"}

    counting = Webhook()
    works = [
        ("Installed hook, spawn to exit, ms", hook_ms, {}),
        ("Notifying events/s, no sink", events_per_second, {}),
        ("Notifying events/s, webhook up", events_per_second, webhook(Webhook().port)),
        ("Notifying events/s, webhook refusing", events_per_second, webhook(free_port())),
        ("Events/s, delivered", deliveries_per_second(counting), webhook(counting.port)),
        ("Events/s in arrays of 100", array_events_per_second, {}),
        ("POST to SSE, p50, ms", post_to_stream_ms, {}),
        ("Memory after load, MB", megabytes_after_load, {}),
        ("Idle CPU, %", idle_cpu_percent, {}),
    ]
    print("| Work | petbridge | codex-pet-bridge | Ratio |\n| --- | --- | --- | --- |")
    for name, measure, env in works:
        if options.only.lower() not in name.lower():
            continue
        ours, theirs = [], []
        for _ in range(1 if measure is idle_cpu_percent else options.rounds):
            with running(Petbridge, env) as server:
                ours.append(measure(server, options.seconds))
            if options.peer and measure is not array_events_per_second:
                with running(Peer, env, options.peer) as server:
                    theirs.append(measure(server, options.seconds))
        ratio = ""
        if theirs and statistics.median(theirs):
            ratio = f"{statistics.median(ours) / statistics.median(theirs):.2f}"
        print(f"| {name} | {spread(ours)} | {spread(theirs)} | {ratio} |", flush=True)


def spread(values):
    def short(value):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    if len(values) < 2:
        return "".join(map(short, values))
    return f"{short(statistics.median(values))} ({short(min(values))} to {short(max(values))})"


def scale(options):
    """CPU per event, as the history and the number of agents grow."""

    def cost(server, agents):
        before = cpu_seconds(server.process)
        replies, _ = flood(server.port, events(agents), options.seconds)
        return (cpu_seconds(server.process) - before) / replies * 1e6

    def fill(server, count):
        with connect(server.port) as connection:
            for batch in itertools.islice(arrays(400), count // 400):
                connection.sendall(request(batch))
                read_reply(connection)

    with contextlib.ExitStack() as stack:
        servers = {}
        for stored in (10_000, 1_000_000):
            config = f"[bridge]\nmax_history = {stored}"
            servers[stored] = stack.enter_context(running(Petbridge, {}, config))
            fill(servers[stored], stored)
        costs = {(10_000, 50): [], (1_000_000, 50): [], (10_000, 500): []}
        for _ in range(options.rounds):
            for (stored, agents), found in costs.items():
                found.append(cost(servers[stored], agents))
    print("| Stored events | Agents | CPU per event, µs |\n| --- | --- | --- |")
    for (stored, agents), found in costs.items():
        print(f"| {stored:,} | {agents} | {spread(found)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=lambda text: Path(text).resolve(), metavar="DIR")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4, help="of load in each round")
    parser.add_argument("--only", default="", help="the rows whose name holds this")
    parser.add_argument("--scale", action="store_true", help="measure growth instead")
    options = parser.parse_args()
    (scale if options.scale else compare)(options)


if __name__ == "__main__":
    main()
