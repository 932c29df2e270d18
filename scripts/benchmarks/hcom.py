"""petbridge beside hcom, with real Claude Code and Codex on the mock model.

    scripts/bench hcom --peer VENV/bin/hcom [--rounds 24] [--agent NAME]

Each agent runs three times over, each in a tmux and a repository of its own: bare, under hcom,
and in a session with its channel live. A round does each piece of work on each, in a new order.
The first round is not counted. Each takes three turns a round, since an agent's own work for a
tool call grows with its conversation.
"""

import contextlib
import itertools
import json
import random
import shlex
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import click
import psutil

from ding.session import control
from petbridge.mcp import resting
from petbridge.mcp.server import IDLE_SECONDS
from tests.support.agents import MAIN, real_agent
from tests.support.machine import PETBRIDGE, Machine
from tests.support.tmux import Tmux
from tests.support.waiting import PATIENCE, wait_until

NAME = "bob"
CHANNELS = {"claude-code": "mod", "codex": "app-server"}
# In one turn. Each is timed from the model's request that makes it to the one with its result.
CALLS = 8
FILES = 1000
TOOL, SEND, PROMPT, LIST = "tool", "send", "prompt", "list"
LIBRARIES = ("trio, hypercorn.trio, quart_trio, sqlite3", "trio, ptyprocess, pyghostty", "os")
_numbers = itertools.count()


def make_repository(machine):
    """petbridge takes checkpoints only in a repository."""
    for number in range(FILES):
        file = machine.project / f"src/{number // 50}/{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"number = {number}\n")
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@localhost"]
    for words in ("init -q", "add -A", "commit -qm first"):
        subprocess.run([*git, *words.split()], cwd=machine.project, env=machine.env, check=True)


class Bare:
    """The agent alone."""

    def __init__(self, machine, vendor):
        self.machine, self.agent = machine, real_agent(machine, vendor)
        self.model, self.times = self.agent.model, defaultdict(list)
        # Each call's output asks for the next, with one x less.
        self.model.on(r"calls-x(x*)-(\d+)", r"RUN: echo calls-\1-\2")
        make_repository(machine)
        command = self.prepare()
        self.terminal = Tmux(machine, cols=120, rows=40)
        self.terminal.run(shlex.join(command))

    def prepare(self):
        return self.agent.command

    def work(self):
        return [self.call_tools, self.say_hello, self.say_hello]

    def is_at_rest(self):
        return self.agent.ready in self.terminal.screen()

    def settle(self):
        wait_until(self.is_at_rest, self.terminal.screen, timeout=2 * PATIENCE)
        time.sleep(0.15)  # It still draws the turn's end.

    def submit(self, text):
        self.terminal.type(f"\x1b[200~{text}\x1b[201~")
        self.terminal.wait_for(text)
        self.terminal.press("Enter")

    def say_hello(self):
        text, earlier = f"hello-{next(_numbers)}", len(self.model.requests())
        self.submit(text)
        self.request_with(text, earlier)

    def call_tools(self):
        number, earlier = next(_numbers), len(self.model.requests())
        self.submit(f"calls-{'x' * CALLS}-{number}")
        self.request_with(f"calls--{number}", earlier)
        moments = [request.at for request in self.model.requests()[earlier:]]
        # The first call of a turn shares the machine with the turn's own start.
        self.times[TOOL].append([1000 * (b - a) for a, b in itertools.pairwise(moments[1:])])

    def time_to_model(self, row, shows, *command):
        """The model's request `shows` that it is the one which `command` caused."""
        earlier, started = len(self.model.requests()), time.time()
        self.run(*command)
        self.times[row].append([1000 * (self.request_with(shows, earlier).at - started)])

    def time_listing(self, *command):
        started = time.perf_counter()
        self.run(*command)
        self.times[LIST].append([1000 * (time.perf_counter() - started)])

    def request_with(self, words, earlier):
        def found():
            time.sleep(0.25)  # Looking more often would compete with what is being timed.
            new = self.model.requests()[earlier:]
            return next((r for r in new if words in "".join([r.text, *r.tool_results])), None)

        return wait_until(found, lambda: f"{words}:\n{self.terminal.screen()}")

    def run(self, *command):
        process = self.machine.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate()[0].decode()
        assert process.returncode == 0, output
        return output

    def processes(self):
        """Each process of this home, with its command line."""
        for process in self.machine.processes():
            with contextlib.suppress(psutil.Error):
                yield process, process.cmdline()


class Hcom(Bare):
    def __init__(self, machine, vendor, program):
        self.program = program
        super().__init__(machine, vendor)

    def prepare(self):
        (self.machine.root / "bin/hcom").symlink_to(self.program)
        return ["hcom", self.agent.program]

    def work(self):
        listing = partial(self.time_listing, self.program, "list")
        return [self.call_tools, self.send, self.send, listing]

    def is_at_rest(self):
        listed = json.loads(self.run(self.program, "list", "--json"))
        self.name = listed[0]["name"] if listed else ""
        return [each["status"] for each in listed] == ["listening"] and super().is_at_rest()

    def send(self):
        self.time_to_model(SEND, "<hcom>", self.program, "send", "-b", f"@{self.name}", "--", "hi")

    def memory(self):
        own = [p for p, _ in self.processes() if Path(p.exe()) == self.program]
        return megabytes(own)


class Petbridge(Bare):
    def prepare(self):
        self.agent.connect()
        self.hub = self.machine.start_hub("[ding]\nmax_per_hour = 100000")
        return [PETBRIDGE, "pty", "run", "--name", NAME, "--", *self.agent.command]

    def work(self):
        return [self.call_tools, self.send, self.prompt, lambda: self.time_listing(PETBRIDGE, "ls")]

    def is_at_rest(self):
        seen = [(agent["state"], agent["channel"]) for agent in self.hub.agents()]
        rests = any(seen == [(state, CHANNELS[self.agent.name])] for state in ("idle", "done"))
        return rests and super().is_at_rest()

    def send(self):
        self.time_to_model(SEND, "[petbridge]", PETBRIDGE, "msg", "send", NAME, "-m", "hi")

    def prompt(self):
        self.time_to_model(PROMPT, "hello", PETBRIDGE, "prompt", NAME, "hello")

    def memory(self):
        host = control.find_session(self.machine.state, NAME).host_pid
        servers = wait_until(self.resting_servers, timeout=2 * IDLE_SECONDS)
        return {
            "hub": megabytes([psutil.Process(self.hub.process.pid)]),
            "session host": megabytes([psutil.Process(host)]),
            "resting MCP server": megabytes(servers[:1]),
        }

    def resting_servers(self):
        return [process for process, words in self.processes() if resting.__name__ in words]

    def standby_memory(self):
        return megabytes(psutil.Process(self.hub.process.pid).children())


def memory_floor(machine):
    """Of three processes that load only the libraries which each of ours is built on."""
    programs = [f"import {names}; print(flush=True); input()" for names in LIBRARIES]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = [machine.spawn(sys.executable, "-c", program, **pipes) for program in programs]
    for process in started:
        process.stdout.readline()
    return megabytes([psutil.Process(process.pid) for process in started])


def megabytes(processes):
    """Proportional: a page that several processes share is divided among them."""
    assert processes
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def measure(vendor, peer, rounds):
    """The rows of one agent: the work, petbridge's figure, and hcom's or 0."""
    with contextlib.ExitStack() as stack:

        def machine():
            return stack.enter_context(contextlib.closing(Machine()))

        bare, theirs = Bare(machine(), vendor), Hcom(machine(), vendor, peer)
        ours = Petbridge(machine(), vendor)
        work = [(side, piece) for side in (bare, theirs, ours) for piece in side.work()]
        order = random.Random(0)
        for side in (bare, theirs, ours):
            side.settle()
        for _ in range(1 + rounds):
            for side, piece in order.sample(work, len(work)):
                piece()
                side.settle()
        # The client that tmux shows would share pages with the three, and so flatter them.
        ours.terminal.tmux("kill-server")
        wait_until(lambda: not any("pty" in words for _, words in ours.processes()))
        memory, standby = ours.memory(), ours.standby_memory()

        def median(side, row):
            return statistics.median(itertools.chain(*side.times[row][1:]))

        alone = median(bare, TOOL)
        added = [median(side, TOOL) - alone for side in (ours, theirs)]
        parts = ", ".join(f"{name} {size:.1f}" for name, size in memory.items())
        return [
            (f"Added to a tool call of {alone:.0f} ms, ms", *added),
            ("`msg send` to the model's request, ms", median(ours, SEND), median(theirs, SEND)),
            ("`prompt` to the model's request, ms", median(ours, PROMPT), median(theirs, SEND)),
            ("Listing, ms", median(ours, LIST), median(theirs, LIST)),
            (f"Memory ({parts}), MB", sum(memory.values()), theirs.memory()),
            ("The standby's memory, MB", standby, 0),
            ("The three's libraries alone, MB", memory_floor(ours.machine), 0),
        ]


@click.command(help=__doc__.splitlines()[0])
@click.option(
    "--peer",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    required=True,
    help="The program that `pip install hcom==0.7.31` installs.",
)
@click.option("--rounds", type=click.IntRange(1, 1000), default=24, show_default=True)
@click.option("--agent", "vendors", type=click.Choice(MAIN), multiple=True, default=MAIN)
def main(peer, rounds, vendors):
    print("| Agent | Work | petbridge | hcom | Ratio |\n" + "| --- " * 5 + "|")
    for vendor in vendors:
        for work, ours, theirs in measure(vendor, peer, rounds):
            beside = f"{theirs:.1f} | {ours / theirs:.2f}" if theirs else "|"
            print(f"| {vendor} | {work} | {ours:.1f} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
