"""Reading a task's diff, and merging or dismissing it, from the shell."""

import itertools
import os
import shutil
import signal
import socket
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support.delegation import git, repository
from tests.support.machine import PETBRIDGE
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.slow
AS_AN_AGENT = {"CODEX_THREAD_ID": "x"}


def task(tasks, *arguments, exits=0, **options):
    done = tasks.machine.run("task", *arguments, check=False, **options)
    assert done.returncode == exits, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_work_in_a_worktree_is_shown_then_merged_and_dismissed(tasks):
    project = tasks.machine.project
    (project / ".gitignore").write_text("*.log\n")
    repository(project, "app/a", "app/mine")
    tasks.fake().start()
    work = "sh echo changed >a && echo fresh >new && touch run.log; gate go"
    tasks.submit("t", work, worktree=True, workspace=str(project / "app"), allowed_paths=["a"])
    assert "Wait, or cancel it" in tasks.send("/tasks/t/merge")["message"]
    tasks.open_gate("go")
    folder = Path(tasks.result("t")["folder"])
    shown = task(tasks, "diff", "t")
    assert all(part in shown for part in ("+changed", "b/app/new", "bring them: app/run.log"))

    assert "not merged: app/a, app/new" in task(tasks, "dismiss", "t", exits=1)
    assert "outside its allowed paths: new." in task(tasks, "merge", "t", exits=1)
    assert "Only a person" in task(tasks, "merge", "t", "--force", exits=1, env=AS_AN_AGENT)
    (project / "app/mine").write_text("my edit")
    (project / "app/a").write_text("my clash")
    assert " in app/a. Nothing" in task(tasks, "merge", "t", "--force", exits=1)
    git(project, "checkout", "app/a")
    tasks.submit("busy", "say begun; gate idle")
    tasks.said("busy", "begun")
    assert "Task busy is using" in tasks.send("/tasks/t/merge", force=True)["message"]
    tasks.cancel("busy")

    said = task(tasks, "merge", "t", "--force")
    assert "modified  app/a\n  added     app/new\n" in said
    assert "Deleted with the worktree: app/run.log" in said
    assert git(project, "status", "--porcelain") == " M app/a\n M app/mine\n?? app/new\n"
    assert not folder.exists()
    assert "petbridge" not in git(project, "branch")
    assert tasks.hub.agents() == []
    git(project, "gc", "--prune=now")
    assert "+changed" in tasks.hub.get("/tasks/t/diff")["diff"]["patch"]
    assert tasks.machine.json("task", "merge", "t")["files"] == []
    assert "is merged" in tasks.go_on("t", "report")["message"]
    assert tasks.machine.json("task", "dismiss", "t")["state"] == "dismissed"
    assert [each["task_id"] for each in tasks.hub.get("/tasks")["tasks"]] == ["busy"]


# The file `most` has a count and the hub's pid. It kills the hub once `calls` has that many lines.
# It appends, since the task's checkpoints run git at the same time as the merge.
KILLING_GIT = """#!/bin/sh
{git} "$@"
status=$?
read most hub <{most} && echo >>{calls} && [ $(wc -l <{calls}) -ge "$most" ] && kill -9 $hub
exit $status
"""


@pytest.mark.timeout(600)
def test_merging_again_finishes_a_merge_whose_hub_was_killed_midway(tasks):
    machine, project = tasks.machine, tasks.machine.project
    repository(project, "edited", "deleted", "mine")
    most, calls, program = (machine.root / name for name in ("most", "calls", "git"))
    most.write_text("")
    program.write_text(KILLING_GIT.format(git=shutil.which("git"), most=most, calls=calls))
    program.chmod(0o755)
    machine.env["PATH"] = f"{machine.root}:{machine.env['PATH']}"
    tasks.fake().start()
    for step in itertools.count(1, 23):
        id = f"t{step}"
        tasks.submit(id, "sh echo x >edited && rm deleted && echo x >new", worktree=True)
        folder = Path(tasks.result(id)["folder"])
        (project / "mine").write_text("my edit")
        calls.write_text("")
        most.write_text(f"{step} {tasks.hub.process.pid}\n")
        if machine.run("task", "merge", id, check=False).returncode == 0:
            break
        assert tasks.hub.process.wait(PATIENCE) == -signal.SIGKILL
        most.write_text("")
        tasks.start()
        task(tasks, "merge", id)
        assert git(project, "status", "--porcelain") == " D deleted\n M edited\n M mine\n?? new\n"
        assert not folder.exists()
        assert "petbridge" not in git(project, "branch")
        git(project, "stash", "--include-untracked")
    assert step > 24


def test_unmerged_work_is_deleted_only_when_told_to(tasks):
    project = tasks.machine.project
    (project / ".gitignore").write_text("out\n")
    repository(project)
    script = "sh mkdir out && touch out/x"
    tasks.fake().start().submit("t", script, worktree=True)
    folder = Path(tasks.result("t")["folder"])
    merged = tasks.send("/tasks/t/merge")["merged"]
    assert (merged["kept"], merged["ignored"]) == (str(folder), ["out/"])
    assert tasks.send("/tasks/t/dismiss")["error"] == "unmerged_work"
    assert (folder / "out/x").exists()
    assert tasks.send("/tasks/t/dismiss", force=True)["ok"]
    assert not folder.exists()
    assert "petbridge" not in git(project, "branch")
    assert (tasks.hub.agents(), tasks.hub.unread()) == ([], [])
    tasks.submit("t", "say its id is free")
    assert tasks.result("t")["output"] == "its id is free"


def test_a_diff_in_the_workspace_leaves_out_the_users_edits_before_between_and_after(tasks):
    project = tasks.machine.project
    repository(project, "a", "b")
    (project / "a").write_text("mine\n")
    (project / "untracked").write_text("mine\n")

    def added():
        lines = tasks.hub.get("/tasks/t/diff")["diff"]["patch"].splitlines()
        return [line for line in lines if line.startswith("+") and not line.startswith("+++")]

    script = "sh echo one >>a && echo two >>untracked && echo odd >$(printf 'z\\\\377')"
    tasks.fake().start().submit("t", f"{script}; say begun; gate go")
    tasks.said("t", "begun")
    assert added() == ["+one", "+two", "+odd"]
    tasks.open_gate("go")
    tasks.result("t")
    (project / "b").write_text("between\n")
    tasks.go_on("t", "sh echo three >>b")
    tasks.result("t")
    (project / "a").write_text("after\n")
    assert added() == ["+one", "+three", "+two", "+odd"]
    assert "nothing to merge" in task(tasks, "merge", "t")


def test_a_worktree_that_was_given_is_merged_and_kept(tasks):
    project, given = tasks.machine.project, tasks.machine.home / "given"
    repository(project, "a")
    git(project, "worktree", "add", given)
    (given / "earlier").touch()
    tasks.fake().start().submit("t", "sh touch new", worktree_path=str(given))
    tasks.result("t")
    assert tasks.send("/tasks/t/merge")["merged"]["files"] == [{"path": "new", "change": "added"}]
    assert tasks.send("/tasks/t/dismiss")["ok"]
    assert (given / "new").exists()
    assert (project / "new").exists()


def test_waiting_prints_the_result_and_exits_by_how_the_task_stands(tasks):
    tasks.fake().start()
    assert "Did it." in task(tasks, "submit", "--wait", "--id", "t", "report")
    assert "no git repository" in task(tasks, "diff", "t", exits=1)
    task(tasks, "continue", "t", "--wait", 'report {"needs_master_decision": true}', exits=3)
    assert "worker_lost" in task(tasks, "continue", "t", "--wait", "exit 1", exits=1)
    task(tasks, "result", "t")
    asking = task(tasks, "submit", "--wait", "--id", "asks", "permit ls; gate go", exits=3)
    assert "petbridge approve" in asking
    tasks.reply("asks", "allow")
    task(tasks, "wait", "asks", "--timeout", "1s", exits=124)
    tasks.cancel("asks")
    task(tasks, "wait", "asks", exits=1)
    task(tasks, "submit", "--wait", "--timeout", "1s", "gate never", exits=124)


def test_a_tasks_worktree_is_set_up_and_runs_hooks_only_for_a_person(tasks):
    project, hook = tasks.machine.project, ".git/hooks/post-checkout"
    repository(project)
    (project / hook).write_text("#!/bin/sh\necho yes > hooked\n")
    (project / hook).chmod(0o755)
    tasks.fake().start().machine.run("project", "--setup", "echo ready > deps")
    script = "sh cat deps hooked > seen || true; sh echo $PETBRIDGE_WORKTREE_PORT >> seen"
    tasks.submit("person", script, {"inbox": ""}, worktree=True)
    tasks.submit("agent", script, {"agent": True}, worktree=True)
    seen = {id: Path(tasks.result(id)["folder"], "seen").read_text() for id in ("person", "agent")}
    assert seen["person"].startswith("ready\nyes\n2")
    assert seen["agent"].startswith("ready\n2")
    assert "without the repository's hooks" in task(tasks, "events", "agent")
    assert "hooks" not in task(tasks, "events", "person")
    assert tasks.result("agent")["git"]["changed"] == ["seen"]

    tasks.machine.run("project", "--setup", "echo no such package; false")
    tasks.submit("failed", "say never", worktree=True)
    assert "no such package" in tasks.result("failed")["error"]
    assert "never" not in str(tasks.heard())


def test_the_everyday_commands_take_a_task_and_keep_its_rules(tasks):
    machine = tasks.machine
    repository(machine.project)
    tasks.fake().start().submit(
        "t", "sh echo x >new; say did it", worktree=True, allowed_paths=["a"]
    )
    tasks.result("t")
    assert machine.run("read", "t").stdout == "did it\n"
    assert "b/new" in machine.run("diff", "t").stdout
    assert "text alone" in machine.run("prompt", "t", "more", "--at=1h", check=False).stderr
    assert "outside its allowed paths" in machine.run("merge", "t", check=False).stderr
    by_an_agent = machine.run("merge", "t", "--force", check=False, env=AS_AN_AGENT)
    assert "Only a person" in by_an_agent.stderr
    assert machine.json("merge", "t", "--force")["files"] == [{"path": "new", "change": "added"}]
    machine.run("discard", "t")
    assert tasks.hub.get("/tasks")["tasks"] == []


def test_a_diff_that_waits_for_a_merge_shows_what_was_merged(tasks, machine):
    repository(machine.project, "a")
    os.mkfifo(gate := machine.root / "gate")
    tasks.config += f'[[project]]\npath = "{machine.project}"\nteardown = "cat {gate}"\n'
    tasks.fake().start()
    tasks.submit("t", "sh echo changed >a", worktree=True)
    tasks.result("t")
    merge = machine.spawn(PETBRIDGE, "task", "merge", "t")

    with closing(HTTPConnection("localhost", timeout=PATIENCE)) as asking:
        asking.sock = socket.socket(socket.AF_UNIX)
        asking.sock.connect(str(machine.state / "hub.sock"))
        with gate.open("w"):  # The teardown has begun, and ends with this block.
            asking.request("GET", "/tasks/t/diff")
            tasks.status("t")
        assert "+changed" in asking.getresponse().read().decode()
    assert merge.wait(PATIENCE) == 0
