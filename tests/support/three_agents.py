"""Real agents in worktrees of a Python project, with work that is ready to land."""

import sys

from tests.support.agents import real_agent
from tests.support.delegation import git, repository
from tests.support.shop import set_identity
from tests.support.waiting import wait_until
from tests.support.worktrees import write

# The user's own choice of permissions.
UNASKED = {
    "claude-code": ("--allowedTools", "Bash"),
    "codex": ("--sandbox", "danger-full-access", "--ask-for-approval", "never"),
    "opencode": (),
}


def start(machine, agent, name, *options):
    machine.env["PET_BRIDGE_PORT"] = "0"
    machine.run(
        "start", agent.program, "-d", f"--name={name}", *options, "--", *UNASKED[agent.name]
    )


def listed(machine, name):
    return next(row for row in machine.json("ls") if row["name"] == name)


class ThreeAgents:
    """`api` lands cleanly. Then `docs` conflicts with it, and `tests` fails the check."""

    NAMES = ("api", "docs", "tests")
    _TEST = "import unittest, shop\nclass T(unittest.TestCase):\n  def test(self): shop.{}(1)\n"

    def __init__(self, machine):
        self.machine = machine
        self.claude, codex = (real_agent(machine, name) for name in ("claude-code", "codex"))
        write(machine.project, {"shop.py": "def total(x): return x\n", "NOTES": "notes\n"})
        write(machine.project, {"test_shop.py": self._TEST.format("total")})
        repository(machine.project)
        git(machine.project, "branch", "--move", "main")
        set_identity(machine)
        machine.run("project", "--check", f"{sys.executable} -B -m unittest")
        work = (
            (self.claude, "sed -i s/total/price/ *.py; echo api >> NOTES"),
            (codex, "echo docs >> NOTES"),
            (self.claude, "cp test_shop.py test_more.py"),
        )
        for name, (agent, command) in zip(self.NAMES, work, strict=True):
            start(machine, agent, name, "--worktree", "--prompt", f"RUN: {command}")
            machine.run("wait", name)
        conflict = {"name": "api", "files": ["NOTES"]}
        wait_until(lambda: listed(machine, "docs")["conflicts"] == [conflict])
        codex.model.on("Your work conflicts", "RUN: sed -i /^[^a-z]/d NOTES")
        self.claude.model.on("has no attribute 'total'", "RUN: sed -i s/total/price/ test_more.py")

    def assert_landed(self):
        top = self.machine.project
        assert git(top, "show", "main:NOTES") == "notes\napi\ndocs\n"
        assert git(top, "show", "main:test_more.py") == self._TEST.format("price")
        assert git(top, "status", "--short") == ""
