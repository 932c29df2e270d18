import os

import pytest
from click.testing import CliRunner

from petbridge.cli.root import root


@pytest.fixture
def agent(machine, monkeypatch):
    """Runs `petbridge agent ...` in this process, as the machine's user."""
    for name in list(os.environ):
        if not name.startswith("PYTEST") and name != "CI":
            monkeypatch.delenv(name)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    # Without the developer's own agents.
    monkeypatch.setenv("PATH", str(machine.root / "bin"))
    monkeypatch.chdir(machine.project)

    def agent(*arguments, exit_code=0):
        result = CliRunner().invoke(root, ["agent", *arguments], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return agent
