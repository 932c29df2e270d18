import pytest

from tests.cli.test_service import managers  # noqa: F401
from tests.support.delegation import git, repository

pytestmark = pytest.mark.slow


def files_in(folder):
    return sorted(str(p) for p in folder.rglob("*") if p.is_file() and ".git" not in p.parts)


def test_uninstall_takes_out_connectors_and_the_service_but_never_under_a_session(machine):
    other = machine.home / "other"
    repository(other, "a")
    before = files_in(machine.home)
    machine.run("agent", "add", "codex")
    machine.project, here = other, machine.project
    machine.run("agent", "add", "claude-code", "--project")
    machine.project = here
    machine.run("service", "install")
    hub = machine.start_hub()
    installed = files_in(machine.home)
    machine.run("pty", "run", "-d", "--name", "job", "--", "cat")

    refused = machine.run("uninstall", "--purge", check=False)
    assert (refused.returncode, "no way in: job" in refused.stderr) == (1, True)
    machine.run("pty", "kill", "job")
    assert machine.run("uninstall", "--dry-run").stdout.count("Would remove") == 3
    assert set(installed) <= set(files_in(machine.home))

    result = machine.json("uninstall")
    assert (len(result["removed"]), result["stoppedHub"]) == (3, True)
    assert hub.process.wait() == 0
    ours = (str(machine.mail), str(machine.home / "calls"))
    assert [file for file in files_in(machine.home) if not file.startswith(ours)] == before
    assert (machine.state / "petbridge.db").exists()
    machine.run("uninstall", "--purge")
    assert not machine.state.exists(), files_in(machine.state)


def test_purge_keeps_unmerged_work_and_files_that_are_not_ours(machine):
    repository(machine.project, "a")
    machine.run("init")
    folders = [machine.state / "worktrees" / name for name in ("clean", "dirty")]
    for folder in folders:
        git(machine.project, "worktree", "add", "-b", f"petbridge/{folder.name}", folder)
    (folders[1] / "new.py").write_text("work")
    (machine.state / "notes.txt").write_text("mine")
    for _ in ("untracked", "committed"):
        refused = machine.run("uninstall", "--purge", check=False)
        assert "dirty holds work that is not merged: new.py" in refused.stderr
        assert folders[0].exists()
        git(folders[1], "add", ".")
        git(folders[1], "commit", "--allow-empty", "-m", "work")

    git(machine.project, "merge", "petbridge/dirty")
    assert "not petbridge's" in machine.run("uninstall", "--purge").stdout
    assert [path.name for path in machine.state.iterdir()] == ["notes.txt"]
    assert not (machine.home / ".config/petbridge").exists()
    assert "petbridge" not in git(machine.project, "branch")
