"""A stopped agent stays itself: its conversation, prompts, wrapper, endpoint and folder."""

import os
import shlex
import signal
import sqlite3
from contextlib import closing

import pytest

from ding.session import control, folder
from tests.support.delegation import repository
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def start_and_stop(machine, *options, env=None):
    machine.run("start", "claude", "-d", "--name=api", *options, env=env)
    machine.run("prompt", "api", "first", "--wait")
    machine.run("stop", "api")


def test_a_new_agent_takes_the_name_and_the_old_one_keeps_its_turns_and_prompts(machine, claude):
    machine.run("start", "claude", "-d", "--name=api", "--prompt=hold")
    wait_until(lambda: machine.json("ls")[0]["state"] == "working")
    machine.run("prompt", "api", "for the old one")
    machine.run("stop", "api")
    assert "now called api-old" in machine.run("start", "claude", "-d", "--name=api").stderr
    assert machine.run("prompt", "api", "for the new one", "--wait").returncode == 0
    listed = {row["name"]: row["state"] for row in machine.json("ls", "--all")}
    assert listed == {"api": "done", "api-old": "stopped"}
    assert "api-old" in machine.run("ls", "--all").stdout

    machine.run("resume", "api-old", "-d")
    machine.run("wait", "api-old")

    def prompts(name):
        return [turn["prompt"] for turn in machine.json("read", name, "--turns=9")["turns"]]

    wait_until(lambda: prompts("api-old") == ["hold", "for the old one"])
    assert prompts("api") == ["for the new one"]


@pytest.mark.parametrize("by", ["start", "pty run"])
def test_an_agent_resumes_through_its_wrapper(machine, claude, by):
    wrapper = machine.project / "work-claude"
    wrapper.write_text('#!/bin/sh\nANTHROPIC_BASE_URL=http://work exec claude "$@"\n')
    wrapper.chmod(0o755)
    if by == "start":
        start_and_stop(machine, "--program=./work-claude")
    else:
        machine.start_hub()
        machine.run("pty", "run", "-d", "--name=api", "--", "./work-claude")
        wait_until(lambda: [row for row in machine.json("ls") if row["sessionId"]])
        machine.run("prompt", "api", "first", "--wait")
        machine.run("stop", "api")
    for _ in range(2):
        machine.run("resume", "api", "-d")
        launch = claude.launches()[-1]
        assert launch["flags"][0] == "--resume"
        assert launch["env"]["ANTHROPIC_BASE_URL"] == "http://work"
        machine.run("stop", "api")


def test_a_fork_keeps_the_variables_in_its_parents_command(machine, claude):
    repository(machine.project, "a")
    machine.start_hub()
    command = ("env", "ANTHROPIC_BASE_URL=http://work", "claude")
    machine.run("pty", "run", "-d", "--name=api", "--", *command)
    wait_until(lambda: [row for row in machine.json("ls") if row["sessionId"]])
    machine.run("prompt", "api", "first", "--wait")
    machine.run("fork", "api")
    assert [each["env"].get("ANTHROPIC_BASE_URL") for each in claude.launches()] == [
        "http://work"
    ] * 2


def test_an_agent_that_ran_through_an_upgrade_gets_its_account_on_record(machine, claude):
    hub, work = machine.start_hub(), {"ANTHROPIC_BASE_URL": "http://work"}
    machine.run("start", "claude", "-d", "--name=api", env=work)
    machine.run("prompt", "api", "first", "--wait")
    hub.kill()
    with closing(sqlite3.connect(machine.state / "petbridge.db")) as db, db:
        db.execute(
            "UPDATE runs SET body = CAST(json_remove(CAST(body AS TEXT), '$.account') AS BLOB)"
        )
    machine.start_hub()
    machine.run("stop", "api")
    assert "ANTHROPIC_BASE_URL" in machine.run("resume", "api", "-d", check=False).stderr


def test_a_conversation_never_goes_to_another_endpoint_and_its_address_is_not_stored(
    machine, claude
):
    work = {"ANTHROPIC_BASE_URL": "http://me:hunter2@work"}
    machine.start_hub()
    start_and_stop(machine, env=work)
    refused = machine.run("resume", "api", "-d", check=False)
    assert "another value of ANTHROPIC_BASE_URL" in refused.stderr
    assert len(claude.launches()) == 1
    machine.run("resume", "api", "-d", env=work)
    assert not any(b"hunter2" in file.read_bytes() for file in machine.state.glob("petbridge.db*"))


def test_an_agent_resumes_in_its_own_account_whatever_the_caller_has_set(machine, claude):
    start_and_stop(machine, env={"CLAUDE_CONFIG_DIR": str(machine.home / "work")})
    machine.run("resume", "api", "-d", env={"CLAUDE_CONFIG_DIR": str(machine.home / "other")})
    assert claude.launches()[-1]["env"]["CLAUDE_CONFIG_DIR"] == str(machine.home / "work")


def test_an_agent_whose_folder_has_moved_resumes_there(machine, claude):
    (machine.home / "old").mkdir()
    start_and_stop(machine, "--cwd", machine.home / "old")
    (machine.home / "old").rename(machine.home / "new")
    assert "add --cwd DIR" in machine.run("resume", "api", "-d", check=False).stderr
    machine.run("resume", "api", "-d", "--cwd", "../new")
    assert claude.launches()[-1]["cwd"] == str(machine.home / "new")


def test_a_secret_in_a_flag_is_not_in_the_database_and_resume_says_when_it_lacks_it(
    machine, claude
):
    secret = '{"a": "hunter2"}'
    start_and_stop(machine, "--", "--agents", secret)
    machine.run("resume", "api", "-d")
    assert claude.launches()[-1]["flags"][2:] == ["--agents", secret]
    machine.run("stop", "api")
    machine.run("pty", "rm", "api")
    [before] = machine.json("ls", "--all")
    assert not any(b"hunter2" in f.read_bytes() for f in machine.state.rglob("*") if f.is_file())

    elsewhere = {"ANTHROPIC_BASE_URL": "http://b"}
    assert "BASE_URL" in machine.run("resume", "api", "-d", check=False, env=elsewhere).stderr
    refusal = machine.run("resume", "api", "-d", check=False).stderr
    assert len(claude.launches()) == 2
    _, *fix = shlex.split(refusal.partition("and run: ")[2].replace("--name", "-d --name"))
    machine.run(*(secret if word == "SECRET" else word for word in fix))
    machine.run("prompt", "api", "second", "--wait")
    assert [row["id"] for row in machine.json("ls", "--all")] == [before["id"]]
    assert len(claude.transcripts()) == 1


def test_the_last_mode_outlasts_a_power_cut_and_a_dialog_that_hides_it(machine):
    program = machine.project / "qwen"
    box = "\\033[2J\\033[H────────\\n> \\n────────\\n  %s\\033[2;3H"
    program.write_text(
        f"#!/bin/sh\nprintf '{box}' 'YOLO mode'; read a\nprintf '{box}' 'plan mode'; read a\n"
        "printf '\\033[2JEsc to cancel'; read a\n"
    )
    program.chmod(0o755)
    machine.run("pty", "run", "-d", "--as-is", "--name=api", "--", program)

    def session():
        return control.find_session(machine.state, "api")

    for mode in ("yolo", "plan"):
        wait_until(lambda: session().mode == mode, session)  # noqa: B023
        machine.run("pty", "send", "api", "--seq=key:return")
    wait_until(lambda: session().view == "dialog", session)
    wait_until(lambda: folder.read_record(machine.state, "api").info.mode == "plan")
    assert session().mode == "plan"


def test_resume_all_gives_each_agent_its_own_account(machine, claude):
    accounts = {name: str(machine.home / name) for name in ("work", "own")}
    for name, account in accounts.items():
        machine.run("start", "claude", "-d", f"--name={name}", env={"CLAUDE_CONFIG_DIR": account})
        machine.run("prompt", name, "first", "--wait")
        os.kill(control.find_session(machine.state, name).pid, signal.SIGKILL)
    wait_until(lambda: not any(row["running"] for row in machine.json("pty", "ls")))
    machine.run("resume", "--all", env={"CLAUDE_CONFIG_DIR": str(machine.home / "other")})
    resumed = [each["env"] for each in claude.launches() if "--resume" in each["flags"]]
    assert {env["ST_AGENT"]: env["CLAUDE_CONFIG_DIR"] for env in resumed} == accounts
