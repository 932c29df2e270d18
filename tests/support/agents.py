"""Real agents from tests/agents, each on a test's `machine` with a mock model of its own.

    agent = real_agent(machine, "codex")   # or any other in tests/support/vendors
    agent.connect()                        # petbridge agent add, and Codex's trust
    session = agent.start("codex-foo")     # petbridge pty run -d; waits for the prompt
    session.submit(agent.asking("touch a"))
    session.wait_for(agent.dialog)

`mock_script` lists the prompts that the model acts on. Everything ends with the machine.
"""

import contextlib
import importlib
import json
import os
import subprocess
import time
from pathlib import Path
from typing import ClassVar

from ding.session import control
from tests.support.model import TOP, Model
from tests.support.programs import missing, need
from tests.support.waiting import PATIENCE, wait_until

PROGRAMS = TOP / "tests/agents/node_modules/.bin"
KEY = "dummy-key-for-the-mock-model-only"
# A real agent can misread keys that come sooner than a person's could, and nothing on its screen
# shows when that risk has passed.
REACTION_SECONDS = 0.2
# On the screen of Codex and Claude Code during a turn. The hub may learn of the turn's end first,
# and Codex refuses a slash command until its screen has too.
RUNNING = "esc to interrupt"


def submit_in_tmux(terminal, text):
    time.sleep(REACTION_SECONDS)
    terminal.type(f"\x1b[200~{text}\x1b[201~\r")


def payloads(name):
    """What the vendor's hooks were seen to send."""
    lines = (TOP / f"tests/agents/payloads/{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


class Session:
    """A person at a `petbridge pty` session."""

    def __init__(self, machine, name):
        self.machine, self.name = machine, name

    def screen(self):
        return control.peek(self.machine.state, self.name)

    def wait_for(self, text, timeout=PATIENCE):
        wait_until(
            lambda: text in self.screen(), lambda: f"{text!r} in\n{self.screen()}", timeout=timeout
        )

    def wait_until_gone(self, text):
        wait_until(lambda: text not in self.screen(), lambda: f"no {text!r} in\n{self.screen()}")

    def send(self, *pieces):
        """Text, or keys such as `key:escape`."""
        time.sleep(REACTION_SECONDS)
        self.machine.run("pty", "send", self.name, *(f"--seq={piece}" for piece in pieces))

    def paste(self, text):
        self.send(f"\x1b[200~{text}\x1b[201~")

    def submit(self, text):
        self.send(f"\x1b[200~{text}\x1b[201~\r")

    def enter(self, text, model):
        """Submit until it reaches `model`: a busy program may take Enter for a new line."""
        sent = len(model.prompts())
        self.paste(text)
        self.press_until("return", lambda: len(model.prompts()) > sent)

    def press_until(self, key, condition):
        """Again only after a long wait, since one press too many would act on what comes next."""
        for _ in range(6):
            self.send(f"key:{key}")
            with contextlib.suppress(AssertionError):
                return wait_until(condition, timeout=8)
        raise AssertionError(self.screen())


class RealAgent:
    # The connector's name, the program's, and the mock's.
    name = program = api = ""
    folder, installer = PROGRAMS, "scripts/test"
    # On screen once it takes a prompt (empty if it has no screen); at a permission dialog.
    ready = dialog = ""
    # What it calls an MCP tool, given the server and the tool.
    mcp_tool = ""
    # What it needs, beyond `configure`, to show all of its capabilities.
    arguments = ()
    variables: ClassVar = {}

    def __init__(self, machine):
        node = Path(need("node", "The real agents need Node.js.")).resolve()
        if not (self.folder / self.program).exists():
            missing(f"{self.program} is not installed. Run {self.installer}.")
        self.machine = machine
        self.command = [str(self.folder / self.program)]
        self.model = Model(machine, self.api, self.name)
        # Only node, since its folder may hold the developer's own agents.
        folder = machine.root / "bin"
        if not (folder / "node").exists():
            folder.mkdir(exist_ok=True)
            (folder / "node").symlink_to(node)
            machine.env["PATH"] = f"{folder}{os.pathsep}{machine.env['PATH']}"
        (folder / self.program).symlink_to(self.folder / self.program)
        self.configure()

    def configure(self):
        """Point it at `self.model`, trust the project, and have it ask before a command."""
        raise NotImplementedError

    def stop_asking(self):
        """Let its own settings run any command unasked, which a worker must still not do."""

    def write(self, path, content):
        file = self.machine.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    def connect(self, *flags):
        self.machine.run("agent", "add", self.name, *flags)

    def start(self, name, *flags, arguments=(), wait=True):
        """`flags` go to `pty run`, `arguments` to the agent."""
        self.machine.run(
            "pty", "run", "-d", "--name", name, *flags, "--", *self.command, *arguments
        )
        session = Session(self.machine, name)
        if wait:
            session.wait_for(self.ready, 2 * PATIENCE)
        return session

    def run(self, prompt, *arguments):
        """One turn with no terminal."""
        return subprocess.run(
            [*self.headless(prompt), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            cwd=self.machine.project,
            env=self.machine.env,
            timeout=3 * PATIENCE,
        )

    def headless(self, prompt):
        return [*self.command, "-p", prompt]

    def asking(self, command):
        """A prompt that asks permission for `command`, which must write (`touch a`)."""
        return f"ESCALATE: {command}"

    def questioning(self):
        """A prompt that makes it ask `mock_script.QUESTION`: "Which colour?", Red or Blue."""
        raise NotImplementedError

    def calling(self, tool, arguments=None, server="petbridge"):
        """A prompt that calls an MCP tool."""
        return f"TOOL: {self.mcp_tool.format(server, tool)} {json.dumps(arguments or {})}"


MAIN = ("codex", "claude-code")


def real_agent(machine, name):
    """Call it once per vendor, and before starting a hub that will start the agent itself."""
    return importlib.import_module(f"tests.support.vendors.{name.replace('-', '_')}").AGENT(machine)
