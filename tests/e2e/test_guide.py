"""Every command in docs/guide.md, as it is written. scripts/test-installs reruns it from a wheel.

The agents are real. `ssh`, `tailscale` and `systemctl` are stand-ins.
"""

import contextlib
import json
import re
import subprocess

import httpx
import pytest

from tests.support import tailscale
from tests.support.agents import real_agent
from tests.support.delegation import git, repository
from tests.support.hosts import Network
from tests.support.machine import Machine
from tests.support.model import TOP
from tests.support.shop import set_identity
from tests.support.tmux import Tmux
from tests.support.waiting import PATIENCE
from tests.support.worktrees import write

BLOCKS = re.findall(r"```sh\n(.*?)```", (TOP / "docs/guide.md").read_text(), re.DOTALL)


class Reader:
    """Runs the guide's lines, and does what its prose says between them."""

    def __init__(self, machine, box):
        self.machine, self.box = machine, box
        self.printed = {}

    def follow(self, line):
        command = line.partition("  #")[0].strip()
        if command.startswith("cd "):
            assert command == f"cd ~/{self.machine.project.relative_to(self.machine.home)}"
        elif command.startswith("petbridge start claude"):
            self.at_a_terminal(line, until="manual mode on", key="C-\\")
        elif command == "petbridge top":
            self.at_a_terminal(line, until="test_cart.py", key="q")
        elif command == "petbridge phone":
            self.scan_the_code(line)
        elif command.startswith("petbridge answer"):
            [request] = self.machine.json("requests")
            self.run(line.replace("k3x9qa7m", request["id"]))
            self.machine.run("wait", "tests")
        else:
            self.printed[command] = self.run(line.replace("/srv/shop", str(self.box.project)))

    def run(self, line):
        process = self.machine.spawn("sh", "-c", line, stdout=-1, stderr=-1, text=True)
        output, errors = process.communicate(timeout=3 * PATIENCE)
        assert process.returncode == 0, f"{line}\n{output}{errors}"
        return output

    def at_a_terminal(self, line, until, key):
        terminal = Tmux(self.machine)
        terminal.run(f"{line}; echo status $?")
        terminal.wait_for(until)
        terminal.press(key)
        terminal.wait_for("status 0")

    def scan_the_code(self, line):
        phone = self.machine.spawn("sh", "-c", line, stdout=subprocess.PIPE, text=True)
        code = next(each for each in phone.stdout if "#code=" in each).partition("=")[2].strip()
        [proxied] = json.loads((self.machine.home / "tailscale.json").read_text()).values()
        httpx.post(f"{proxied}/sign-in", json={"code": code}, trust_env=False).raise_for_status()
        assert phone.wait(PATIENCE) == 0


@pytest.mark.timeout(400)
def test_the_guide_runs_as_written(machine):
    machine.project, machine.env["PET_BRIDGE_PORT"] = machine.home / "code/shop", "0"
    write(machine.project, {"Makefile": "test:\n\tgrep empty test_cart.py\n"})
    repository(machine.project)
    set_identity(machine)
    claude, codex = (real_agent(machine, vendor) for vendor in ("claude-code", "codex"))
    claude.model.on("now run the tests", "SAY: They pass.")
    codex.model.on("add tests for the cart", "ESCALATE: echo full > test_cart.py")
    codex.model.on("Cover an empty cart", "RUN: echo empty >> test_cart.py")
    tailscale.install(machine, {})
    (machine.root / "bin/systemctl").symlink_to("/bin/true")
    with contextlib.closing(Machine()) as box:
        real_agent(box, "codex").model.on("nightly", "SAY: A full disk.")
        Network(machine).reach("me@box.example", box)
        reader = Reader(machine, box)
        for line in "".join(BLOCKS).splitlines():
            reader.follow(line)

    def printed(start):
        return next(text for line, text in reader.printed.items() if line.startswith(start))

    assert printed('petbridge prompt api "now') == "They pass.\n"
    assert re.findall(r"^\+(\w+)", printed("petbridge diff tests --new"), re.MULTILINE) == ["empty"]
    assert git(machine.project, "show", "HEAD:test_cart.py") == "full\nempty\n"
    assert printed("petbridge prompt build@box") == "A full disk.\n"
    assert "it waits until" in printed("petbridge log")
    assert "add tests for the cart" in printed("petbridge search")
    assert "/orders" not in str(claude.model.prompts() + codex.model.prompts())
