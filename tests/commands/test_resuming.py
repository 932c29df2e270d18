"""`stop`, `resume`, and `[[session]]` entries that resume."""

import os
import shutil
import signal

import pytest

from ding.session import control, folder
from tests.support.hooks import unread
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def start(machine, name, *flags):
    (cwd := machine.home / name).mkdir()
    machine.run("start", "claude", "-d", "--name", name, "--cwd", cwd, "--", *flags)


def reply(machine, name, text):
    return machine.run("prompt", name, text, "--wait").stdout


def end(machine, name, number, whom="host_pid"):
    os.kill(getattr(control.find_session(machine.state, name), whom), number)
    wait_until(lambda: not folder.is_locked(machine.state, name))


def endings(hub):
    return {agent["name"]: agent["ending"] for agent in hub.get("/resumable")["agents"]}


@pytest.mark.timeout(600)
def test_all_brings_back_what_a_reboot_ended_and_says_what_is_gone(machine, claude):
    hub = machine.start_hub()
    names = ("cut", "shut", "crashed", "stopped", "quit", "no-folder", "no-talk")
    for name in (*names, "unused"):
        start(machine, name, "--model", name)
    for name in names:
        machine.run("prompt", name, f"I am {name}")
    machine.run("wait", *names)
    ids = {agent["name"]: agent["sessionId"] for agent in hub.agents()}
    machine.run("stop", "stopped")
    machine.run("pty", "send", "quit", "quit\r")
    end(machine, "crashed", signal.SIGKILL, "pid")
    end(machine, "shut", signal.SIGTERM)
    wait_until(lambda: len(endings(hub)) == 4, lambda: endings(hub))
    assert endings(hub) == {"stopped": "stopped", "quit": "quit", "crashed": "lost", "shut": "lost"}
    machine.run("prompt", "cut", "hold")
    wait_until(lambda: "hold" in claude.prompts() and "working" in str(hub.agents()))
    hub.kill()
    for name in ("cut", "no-folder", "no-talk", "unused"):
        end(machine, name, signal.SIGKILL)
    shutil.rmtree(machine.home / "no-folder")
    next(file for file in claude.transcripts() if file.stem == ids["no-talk"]).unlink()

    assert "resume --all" in machine.run("ls", check=False).stderr
    result = machine.run("resume", "--all", "-d", check=False)

    assert result.returncode == 1
    assert result.stderr.count("in the middle of a turn") == result.stderr.count("cut was in") == 1
    assert f"no-folder: its folder, {machine.home}/no-folder, is gone" in result.stderr
    assert f"no-talk: Claude Code no longer has conversation {ids['no-talk']}" in result.stderr
    resumed = {os.path.basename(each["cwd"]): each["flags"] for each in claude.launches()[8:]}
    with_turns = {name: ["--resume", ids[name], "--model", name] for name in names[:3]}
    assert resumed == with_turns | {"unused": ["--model", "unused"]}
    machine.run("stop", "no-folder", "no-talk")
    assert machine.json("resume", "--all") == []
    assert {turn["name"] for turn in machine.json("log")} == {*names} - {"no-talk"}


def test_a_session_resumes_with_its_inbox_and_waiting_prompts_but_not_its_launch_prompt(
    machine, claude, hub
):
    command = ("claude", "--verbose", "the launch prompt")
    machine.run("pty", "run", "-d", "--name=api", "--agent=team", "--channel=keys", "--", *command)
    wait_until(hub.agents)
    machine.run("prompt", "api", "hold")
    wait_until(lambda: claude.transcripts() and hub.agents()[0]["state"] == "working")
    queued = machine.json("prompt", "api", "next")["id"]
    assert "still running" in machine.run("resume", "api", "-d", check=False).stderr
    machine.run("stop", "api")
    assert hub.get(f"/agents/api/prompts/{queued}")["outcome"] == "exited"
    assert "petbridge resume api" in machine.run("prompt", "api", "hi", check=False).stderr
    assert [turn["outcome"] for turn in machine.json("log", "api")] == ["interrupted"]

    machine.run("pty", "rm", "api")
    machine.run("resume", "api", "-d")

    assert hub.get(f"/agents/api/prompts/{queued}", wait=25)["reply"] == "re: next"
    launch = claude.launches()[-1]
    assert launch["flags"] == ["--resume", claude.transcripts()[0].stem, "--verbose"]
    assert launch["env"]["ST_AGENT"] == "team"
    wait_until(lambda: "completed" in unread(hub), hub.unread)


def test_restart_still_runs_the_command_as_it_was_given(machine, claude, hub):
    start(machine, "api", "--verbose")
    assert reply(machine, "api", "one") == "re: one\n"
    machine.run("stop", "api")
    machine.run("pty", "restart", "api")
    wait_until(lambda: len(claude.launches()) == 2)
    assert claude.launches()[1]["flags"] == ["--verbose"]


def test_an_agent_outside_a_session_is_read_stopped_and_resumed_in_one(machine, claude, hub):
    keyboard, terminal = os.openpty()
    process = machine.spawn(claude.program, "--verbose", stdin=terminal, stdout=terminal)
    wait_until(hub.agents)
    os.write(keyboard, b"typed\r")
    wait_until(lambda: hub.agents()[0]["state"] == "done")
    assert machine.run("read", hub.agents()[0]["sessionId"][:8]).stdout == "re: typed\n"
    machine.run("stop", "Project")
    assert process.poll() == -signal.SIGTERM
    os.close(keyboard)
    os.close(terminal)

    machine.run("resume", "project", "-d")

    assert reply(machine, "project", "again") == "re: again\n"
    assert [turn["prompt"] for turn in machine.json("log", "project")] == ["typed", "again"]
    assert claude.launches()[-1]["flags"][2:] == ["--verbose"]


def test_a_declared_session_resumes_if_it_asks_to(machine, claude):
    config = """
    [[session]]
    name = "api"
    command = ["claude", "--verbose", "the launch prompt"]
    channel = "keys"
    restart = true
    resume = true
    """
    hub = machine.start_hub(config)
    wait_until(hub.agents)
    assert reply(machine, "api", "one") == "re: one\n"
    [transcript] = claude.transcripts()
    os.kill(control.find_session(machine.state, "api").pid, signal.SIGKILL)
    wait_until(lambda: len(claude.launches()) == 2)
    assert claude.launches()[1]["flags"] == ["--resume", transcript.stem, "--verbose"]

    wait_until(lambda: [agent["sessionId"] for agent in hub.agents()] == [transcript.stem])
    hub.kill()
    end(machine, "api", signal.SIGKILL)
    transcript.unlink()
    hub = machine.start_hub(config)
    wait_until(lambda: len(claude.launches()) == 3)
    assert claude.launches()[2]["flags"] == ["--verbose", "the launch prompt"]
    assert "began a new conversation" in str(hub.get("/health")["problems"])


def test_a_resume_that_fails_changes_nothing_and_no_resume_hides_a_result(machine, claude, hub):
    start(machine, "api")
    reply(machine, "api", "first")
    machine.run("stop", "api")
    [done] = hub.unread()
    working = claude.program.read_text()
    # It exits once the hub has listed it.
    claude.program.write_text('#!/bin/sh\n[ "$1" = --help ] || read line\nexit 3\n')
    resuming = machine.spawn("petbridge", "resume", "api", "-d")
    wait_until(hub.agents)
    machine.run("pty", "send", "api", "--seq=key:return")
    assert resuming.wait() == 1
    assert (hub.unread(), endings(hub)) == ([done], {"api": "stopped"})
    claude.program.write_text(working)
    machine.run("resume", "api", "-d")
    assert hub.unread() == [done]
    reply(machine, "api", "second")
    assert done not in hub.unread()
