"""`project`, `start --worktree`, `diff`, `merge` and `discard`, from the shell."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import Session
from tests.support.delegation import alive, git, repository
from tests.support.hosts import Network, host_table
from tests.support.machine import PETBRIDGE, Machine
from tests.support.waiting import PATIENCE, wait_until
from tests.support.worktrees import commit, files_in, write

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(machine, claude):
    (machine.project / ".gitignore").write_text(".env\n")
    repository(machine.project, "a")
    git(machine.project, "branch", "--move", "main")
    return machine.project


def refusal(machine, *arguments, **options):
    result = machine.run(*arguments, check=False, **options)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def start(machine, name="api", *more):
    return Path(machine.json("start", "claude", f"--name={name}", *(more or ["--worktree"]))["cwd"])


def test_an_agent_is_merged_at_rest_goes_on_and_resumes_in_a_new_worktree(machine, claude, project):
    folder = start(machine)
    write(folder, {"a": "one\n"})
    machine.run("prompt", "api", "hold")
    wait_until(lambda: machine.json("ls")[0]["state"] == "working")
    assert "petbridge wait api" in refusal(machine, "merge", "api")
    claude.release()
    machine.run("wait", "api")
    merged = machine.run("merge", "api")
    assert f"Merged api into {project}, on main." in merged.stdout
    assert "api still runs in it" in merged.stderr
    assert machine.run("prompt", "api", "go on", "--wait").stdout == "re: go on\n"
    [row] = machine.json("ls")
    assert (row["project"], row["branch"]) == (str(project), f"petbridge/{folder.name}")
    assert folder.name not in machine.run("ls").stdout

    write(folder, {".env": "secret"})
    machine.run("stop", "api")
    assert "No merge brings .env" in machine.run("merge", "api").stderr
    machine.run("merge", "api", "--force")
    assert "has no worktree" in refusal(machine, "diff", "api")

    machine.run("resume", "api", "-d")
    assert (folder / "a").read_text() == "one\n"
    launch = claude.launches()[-1]
    assert (launch["cwd"], launch["flags"][0]) == (str(folder), "--resume")
    assert launch["env"]["PETBRIDGE_WORKTREE"] == str(folder)
    assert launch["env"]["PETBRIDGE_PROJECT"] == str(project)
    assert int(launch["env"]["PETBRIDGE_WORKTREE_PORT"]) >= 20000


def test_a_second_agent_keeps_the_worktree_and_names_it_too(machine, project):
    folder = start(machine)
    start(machine, "second", "--cwd", folder)
    machine.run("stop", "api")
    write(folder, {"new": "n"})
    assert machine.run("diff", "second").stdout == machine.run("diff", "api").stdout != ""
    assert "petbridge stop second" in refusal(machine, "discard", "api", "--force")
    assert machine.json("merge", "second")["kept"] == str(folder)
    machine.run("stop", "second")
    machine.run("discard", "api")
    assert (folder.exists(), (project / "new").exists()) == (False, True)


def test_a_new_agent_under_an_old_name_does_not_show_the_old_ones_work(machine, project):
    folder = start(machine)
    write(folder, {"old": "o"})
    machine.run("stop", "api")
    said = machine.run("start", "claude", "-d", "--name=api").stderr
    assert "The earlier api is now called api-old." in said
    assert machine.run("diff", "api").stdout == ""
    assert machine.run("diff", folder.name).stdout == machine.run("diff", "api-old").stdout != ""
    assert machine.json("merge", "api-old")["files"] == [{"path": "old", "change": "added"}]


def test_a_diff_in_a_pipe_applies_byte_for_byte(machine, project):
    folder = start(machine)
    noise = os.urandom(9 << 20)
    write(folder, {"latin": b"gr\xfc\xdfe\r\n", "noise": noise, "dir/no-end": "x", "a": None})
    piped = machine.spawn(PETBRIDGE, "diff", "api", stdout=subprocess.PIPE)
    assert machine.spawn("git", "apply", stdin=piped.stdout).wait(PATIENCE) == 0
    assert files_in(project) == files_in(folder)
    stat = machine.run("diff", "api", "--stat", "--", "dir", "lat*").stdout
    assert [line.split()[0] for line in stat.splitlines()] == ["dir/no-end", "latin", "2"]


def test_a_diff_on_a_terminal_is_paged_and_cannot_drive_it(machine):
    write(start(machine), {"a": "\x1b]0;title\x07\n"})
    pager, paged = machine.root / "less", machine.root / "paged"
    pager.write_text(f"#!/bin/sh\ncat > {paged}\necho paged\nread end\n")
    pager.chmod(0o755)
    run = ("pty", "run", "-d", "--name=shell", "--", PETBRIDGE, "diff", "api")
    machine.run(*run, env={"PAGER": str(pager)})
    Session(machine, "shell").wait_for("paged")
    assert "\x1b[32m+" in paged.read_text()
    assert "\x1b]" not in paged.read_text()


def test_a_projects_commands_hold_at_once_and_only_a_person_sets_them(machine, claude, project):
    config = machine.home / ".config/petbridge/bridge.toml"
    folder = start(machine, "first")
    assert "Only a person" in refusal(machine, "project", "--setup=x", env={"CODEX_THREAD_ID": "x"})
    machine.run("project", "--setup", "echo installing; echo broken >&2; exit 7", "--check=true")
    config.write_text(f"# mine\n{config.read_text()}")
    said = refusal(machine, "start", "claude", "--worktree", "-d", "--prompt=hello")
    assert all(part in said for part in ("Running setup", "status 7", "installing", "broken"))
    assert len(claude.launches()) == 1

    in_worktree = machine.spawn(PETBRIDGE, "project", "--setup=echo fine", "--check=", cwd=folder)
    assert in_worktree.wait(PATIENCE) == 0
    assert config.read_text().split("\n")[:4] == [
        *("# mine", "[[project]]", f'path = "{project}"', 'setup = "echo fine"')
    ]
    assert machine.json("project")["check"] == ""
    assert "  fine\n" in machine.run("start", "claude", "--worktree", "-d").stderr


@pytest.mark.parametrize("host", ["", "box"])
def test_only_a_persons_start_runs_the_repositorys_hooks_here_or_on_a_linked_host(
    machine, project, host
):
    write(project, {".git/hooks/post-checkout": "#!/bin/sh\ntouch hooked\n"})
    (project / ".git/hooks/post-checkout").chmod(0o755)
    machine.run("project", "--setup", "echo set up")
    with contextlib.closing(Machine()) as laptop:
        caller, where = machine, ("--cwd", project)
        if host:
            machine.run("start", "claude", "-d")
            Network(laptop).reach(host, machine)
            hub = laptop.start_hub(host_table(host))
            wait_until(hub.agents)
            caller, where = laptop, (*where, "--on", host)
        for name, env in {"person": {}, "agent": {"CODEX_THREAD_ID": "x"}}.items():
            options = ("-d", "--worktree", f"--name={name}", *where)
            said = caller.run("start", "claude", *options, env=env).stderr
            assert "  set up\n" in said
            assert ("without the repository's hooks" in said) == (name == "agent")
            assert any(machine.state.glob(f"worktrees/{name}-*/hooked")) == (name == "person")


def test_ctrl_c_during_setup_leaves_no_agent_and_no_worktree(machine, project):
    # A shell has its background jobs ignore the signal, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    machine.run("project", "--setup", "echo begun; sleep 999")
    starting = machine.spawn(
        PETBRIDGE, "start", "claude", "--worktree", "-d", stderr=subprocess.PIPE
    )
    while starting.stderr.readline() != b"  begun\n":
        assert starting.poll() is None
    starting.send_signal(signal.SIGINT)
    starting.wait(PATIENCE)
    wait_until(lambda: "petbridge" not in git(project, "branch"))
    assert machine.json("ls") == []


def test_a_hub_that_is_killed_during_setup_leaves_the_next_to_clear_it(machine, project):
    hub, pid = machine.start_hub(), machine.root / "pid"
    machine.run("project", "--setup", f"echo $$ > {pid}; exec sleep 999")
    machine.spawn(PETBRIDGE, "start", "claude", "--worktree", "-d")
    wait_until(lambda: pid.exists() and pid.read_text())
    hub.kill()
    machine.start_hub()
    wait_until(lambda: "petbridge" not in git(project, "branch"))
    wait_until(lambda: not list(machine.state.glob("worktrees/*")))
    assert not alive(int(pid.read_text()))


def test_a_base_or_branch_that_cannot_be_used_is_named_and_nothing_is_made(machine, project):
    for flag, said in {
        "--base=nowhere": "--base 'nowhere' names no branch",
        "--base=--all": "--base '--all' names no branch",
        "--branch=a..b": "no valid name",
        "--branch=-f": "no valid name",
        "--branch=main": f"checked out in {project}",
        "--branch=main/x": "refs/heads/main",
    }.items():
        assert said in refusal(machine, "start", "claude", "-d", flag)
    assert git(project, "branch") == "* main\n"
    write(project, {"later": "l"})
    commit(project)
    assert not (start(machine, "api", "--base=HEAD~", "--branch=fix") / "later").exists()
