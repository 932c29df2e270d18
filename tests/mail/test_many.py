"""`msg send --all` and `--project`."""

import pytest

from tests.support.delegation import git, repository
from tests.support.waiting import wait_until


def recipients(machine, *flags, **options):
    sent = machine.json("msg", "send", *flags, "-m", "hello", **options)
    for each in sent:
        assert (machine.mail / each["inbox"] / "inbox" / each["filename"]).exists()
    return [each["inbox"] for each in sent]


@pytest.mark.slow
def test_mail_goes_to_every_running_agent_or_to_one_projects(machine):
    repository(machine.project, "src/a")
    tree, other = machine.root / "tree", machine.home / "other"
    git(machine.project, "worktree", "add", tree)
    other.mkdir()
    assert "nothing was sent" in machine.run("msg", "send", "--all", "-m", "x", check=False).stderr
    for name, folder in [("api", machine.project / "src"), ("fix", tree), ("docs", other)]:
        machine.run("pty", "run", "-d", "--name", name, "--cwd", folder, "--", "cat")

    assert recipients(machine, "all") == ["all"]
    assert recipients(machine, "--all") == ["api", "docs", "fix"]
    hub = machine.start_hub()
    wait_until(lambda: len(hub.get("/channels")["agents"]) == 3)
    assert recipients(machine, "--all", env={"ST_AGENT": "api"}) == ["docs", "fix"]
    assert recipients(machine, "--project") == ["api", "fix"]
    assert recipients(machine, "--project", "Other") == ["docs"]
    assert machine.run("msg", "send", "api", "--all", "-m", "x", check=False).returncode == 2
