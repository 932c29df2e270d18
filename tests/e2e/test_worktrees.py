"""A real agent runs a Python project's tests in a new worktree, at its first prompt."""

import sys
from pathlib import Path

import pytest

from tests.support.agents import Session, real_agent
from tests.support.delegation import repository
from tests.support.worktrees import write

# The tests need `.env`, which only the main checkout has, and `.venv`, which setup makes.
PROJECT = {
    ".gitignore": ".env\n.venv\n*.log\n",
    ".worktreeinclude": ".env\n",
    "src/shop.py": "def total(*prices):\n    return sum(prices)\n",
    "test_shop.py": """
import os, pathlib, unittest
import shop

class Shop(unittest.TestCase):
    def test_total(self):
        self.assertEqual(shop.total(1, 2), 3)

    def test_runs_on_this_worktrees_code_with_its_settings(self):
        self.assertTrue(shop.__file__.startswith(os.environ["PETBRIDGE_WORKTREE"]))
        self.assertEqual(pathlib.Path(".env").read_text(), "KEY=1")
""",
}
SETUP = (
    f"{sys.executable} -m venv --without-pip .venv && "
    'echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/shop.pth"'
)
# The user's own choice of permissions, as flags.
FLAGS = {
    "claude-code": ("--allowedTools", "Bash"),
    "codex": ("--sandbox", "danger-full-access", "--ask-for-approval", "never"),
}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("vendor", FLAGS)
def test_the_first_prompt_runs_the_tests_with_no_manual_step(machine, vendor):
    agent = real_agent(machine, vendor)
    machine.env["PET_BRIDGE_PORT"] = "0"
    write(machine.project, PROJECT | {".env": "KEY=1"})
    repository(machine.project)
    machine.run("project", "--setup", SETUP)
    prompt = "RUN: .venv/bin/python -m unittest 2> tests.log"
    options = ("--name=api", "--worktree", "--prompt", prompt, "--json", "--", *FLAGS[vendor])
    machine.run("start", agent.program, *options)
    machine.run("wait", "api")
    log = Path(machine.json("ls")[0]["workspace"], "tests.log").read_text()
    assert "Ran 2 tests" in log
    assert log.endswith("OK\n")
    assert machine.json("diff", "api")["ignored"] == ["tests.log"]


@pytest.mark.timeout(300)
def test_codex_still_asks_about_a_worktree_of_a_checkout_that_is_not_trusted(machine):
    agent, other = real_agent(machine, "codex"), machine.home / "other"
    machine.env["PET_BRIDGE_PORT"] = "0"
    repository(other, "a")
    machine.run("start", agent.program, "-d", "--name=api", "--worktree", "--cwd", other)
    Session(machine, "api").wait_for("Trust this folder?")
