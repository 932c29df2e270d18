"""A process that passes for an agent's program, and runs the hooks and commands that it is sent."""

import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

from tests.support.waiting import wait_until

PROGRAM = """
import json, os, subprocess, sys
with open(sys.argv[1]) as orders:
    for line in orders:
        command, payload, reply = json.loads(line)
        output = subprocess.run(command, shell=True, input=payload.encode(), capture_output=True)
        if reply is None:
            os.write(1, output.stdout)
            continue
        with open(reply + "~", "wb") as file:
            file.write(output.stdout)
        os.rename(reply + "~", reply)
"""


class FakeAgent:
    """It runs in `session`, or as a child of `parent`, or else on its own."""

    def __init__(self, machine, setup, source="claude-code", *, arguments=(), **place):
        self._folder = Path(tempfile.mkdtemp(dir=machine.root))
        self._command, self._replies = setup.command(source), 0
        program, orders = self._folder / source.removesuffix("-code"), self._folder / "orders"
        program.write_text(PROGRAM)
        os.mkfifo(orders)
        command = [sys.executable, str(program), str(orders), *arguments]
        if session := place.get("session"):
            shell = ["sh", "-c", '"$@"; cat', "sh"] if place.get("in_shell") else []
            flags = ["--name", session, "--profile", source]
            machine.run("pty", "run", "-d", *flags, "--", *shell, *command)
        elif parent := place.get("parent"):
            parent._order(shlex.join(command), "", None)
        else:
            self.process = machine.spawn(*command, env=place.get("env"))
        self._orders = orders.open("w", buffering=1)

    def fire(self, payload):
        """The hook's reply."""
        output = self._ask(self._command, json.dumps(payload))
        return json.loads(output) if output else None

    def draw(self, text):
        self._order("cat", f"\x1b[2J\x1b[H{text}", None)

    def die(self):
        self._order("kill -9 $PPID", "", None)

    def quit(self):
        self._orders.close()

    def _ask(self, command, payload):
        self._replies += 1
        reply = self._folder / f"reply{self._replies}"
        self._order(command, payload, str(reply))
        wait_until(reply.exists)
        return reply.read_text()

    def _order(self, *order):
        print(json.dumps(order), file=self._orders)
