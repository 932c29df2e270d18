"""`start`, its hub, and its worktree."""

import socket

import pytest

from tests.support.agents import Session
from tests.support.delegation import repository
from tests.support.machine import PETBRIDGE
from tests.support.waiting import wait_until


def refusal(machine, *arguments, **options):
    result = machine.run(*arguments, check=False, **options)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


@pytest.mark.slow
def test_the_agent_has_the_callers_environment_and_not_the_hubs(machine, claude):
    machine.start_hub(env={"PATH": "/usr/bin:/bin", "OF_THE_HUB": "1"})
    mine = {"MINE": "né", "CODEX_THREAD_ID": "1"}
    names = [machine.json("start", "Claude", env=mine)["name"] for _ in range(2)]
    assert names == ["claude-project", "claude-project-2"]
    env = claude.launches()[0]["env"]
    assert (env["MINE"], {"OF_THE_HUB", "CODEX_THREAD_ID"} & {*env}) == ("né", set())
    assert "already running" in refusal(machine, "start", "claude", "-d", "--name", names[0])


@pytest.mark.slow
def test_a_start_that_cannot_work_says_why_and_leaves_nothing(machine, claude):
    start = ("start", "claude", "-d")
    assert "Add -d" in refusal(machine, "start", "claude")
    assert "claude-code, codex" in refusal(machine, "start", "emacs", "-d")
    assert "command not found" in refusal(machine, "start", "codex", "-d")
    assert "no such folder" in refusal(machine, *start, "--cwd", "absent")
    assert "cannot name a session" in refusal(machine, *start, "--name", "a/b")
    assert "empty" in refusal(machine, *start, "--prompt", " ")
    assert "Reword" in refusal(machine, *start, "--prompt", "/clear")
    assert "Cannot make a worktree" in refusal(machine, *start, "--worktree")
    inside = {"CLAUDE_CODE_SESSION_ID": "1"}
    assert "an agent is running" in refusal(machine, *start, "--prompt", "hi", env=inside)
    assert machine.json("pty", "ls") == []

    repository(machine.project)
    said = refusal(machine, *start, "--name=api", "--worktree", "--prompt=hi", "--", "--bad")
    assert "api exited 1 as it started" in said
    assert "error: unknown option" in said
    assert list(machine.state.glob("prompts/*")) == list(machine.state.glob("worktrees/*")) == []


@pytest.mark.slow
def test_a_start_in_an_untrusted_folder_says_where_to_answer_and_keeps_the_prompt(machine, claude):
    (machine.project / "untrusted").touch()
    started = machine.run("start", "claude", "-d", "--name=api", "--prompt", "yes please")
    assert "`petbridge answer api` or `petbridge jump api`" in started.stderr
    assert machine.run("wait", "api", check=False).returncode == 3
    assert [each["text"] for each in machine.json("prompt", "api", "--list")] == ["yes please"]
    machine.run("pty", "send", "api", "y")
    wait_until(lambda: machine.run("wait", "api", check=False).returncode == 0)
    assert machine.run("read", "api").stdout == "re: yes please\n"


@pytest.mark.slow
def test_two_commands_at_once_share_one_hub_and_stop_ends_it(machine, claude):
    both = [machine.spawn(PETBRIDGE, "resume", "--all") for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert machine.run("stop", "--hub").stdout == "Stopped the hub.\n"
    assert machine.run("stop", "--hub").stdout == "No hub was running.\n"


def test_a_hub_that_cannot_start_says_why(machine, claude):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        said = refusal(machine, "start", "claude", "-d", env={"PET_BRIDGE_PORT": port})
    assert "The hub did not start" in said
    assert port in said


@pytest.mark.slow
def test_start_and_resume_attach_and_their_names_complete(machine, claude):
    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        offered = machine.run(env=words | {"_PETBRIDGE_COMPLETE": "bash_complete"}).stdout
        return [each.partition(",")[2] for each in offered.split()]

    def in_a_terminal(name, *arguments):
        machine.run("pty", "run", "-d", "--name", name, "--", PETBRIDGE, *arguments)
        Session(machine, name).wait_for("? for shortcuts")
        return Session(machine, name)

    terminal = in_a_terminal("one", "start", "claude", "--name=api")
    terminal.send("typed", "key:return")
    wait_until(lambda: machine.run("read", "api").stdout == "re: typed\n")
    assert completions("petbridge start cl") == ["claude-code"]
    assert completions("petbridge prompt a") == ["api"]
    machine.run("stop", "api")
    assert completions("petbridge resume a") == completions("petbridge read a") == ["api"]
    in_a_terminal("two", "resume", "api")
