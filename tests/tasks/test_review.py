"""Reading a task's diff, and merging or dismissing it, from the shell."""

import itertools
import shutil
from pathlib import Path

import pytest

from tests.support.delegation import git, repository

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
    assert all(part in shown for part in ("+changed", "b/app/new", "left out: app/run.log"))

    assert "not merged: app/a, app/new" in task(tasks, "dismiss", "t", exits=1)
    assert "outside its allowed paths: new." in task(tasks, "merge", "t", exits=1)
    assert "Only a person" in task(tasks, "merge", "t", "--force", exits=1, env=AS_AN_AGENT)
    (project / "app/mine").write_text("my edit")
    (project / "app/a").write_text("my clash")
    assert "workspace in app/a. Nothing" in task(tasks, "merge", "t", "--force", exits=1)
    git(project, "checkout", "app/a")
    tasks.submit("busy", "say begun; gate idle")
    tasks.said("busy", "begun")
    assert "Task busy is using" in tasks.send("/tasks/t/merge", force=True)["message"]
    tasks.cancel("busy")

    said = task(tasks, "merge", "t", "--force")
    assert "modified   app/a\nadded      app/new\n" in said
    assert git(project, "status", "--porcelain") == " M app/a\n M app/mine\n?? app/new\n"
    assert not folder.exists()
    assert "petbridge" not in git(project, "branch")
    assert tasks.hub.agents() == []
    assert "+changed" in tasks.hub.get("/tasks/t/diff")["diff"]["patch"]
    assert tasks.machine.json("task", "merge", "t")["files"] == []
    assert "is merged" in tasks.go_on("t", "report")["message"]
    assert tasks.machine.json("task", "dismiss", "t")["state"] == "dismissed"
    assert [each["task_id"] for each in tasks.hub.get("/tasks")["tasks"]] == ["busy"]


# Kills the hub that runs it, after as many calls as the file `left` says.
KILLING_GIT = """#!/bin/sh
{git} "$@"
status=$?
read left <{left} && echo $((left - 1)) >{left} && [ "$left" = 1 ] && kill -9 $PPID
exit $status
"""


@pytest.mark.timeout(600)
def test_merging_again_finishes_a_merge_whose_hub_was_killed_midway(tasks):
    machine, project = tasks.machine, tasks.machine.project
    repository(project, "edited", "deleted", "mine")
    left, program = machine.root / "left", machine.root / "git"
    left.write_text("0\n")
    program.write_text(KILLING_GIT.format(git=shutil.which("git"), left=left))
    program.chmod(0o755)
    machine.env["PATH"] = f"{machine.root}:{machine.env['PATH']}"
    tasks.fake().start()
    for step in itertools.count(1, 3):
        id = f"t{step}"
        tasks.submit(id, "sh echo x >edited && rm deleted && echo x >new", worktree=True)
        folder = Path(tasks.result(id)["folder"])
        (project / "mine").write_text("my edit")
        left.write_text(f"{step}\n")
        machine.run("task", "merge", id, check=False)
        if int(left.read_text()) > 0:
            break
        tasks.hub.process.wait()
        tasks.start()
        task(tasks, "merge", id)
        assert git(project, "status", "--porcelain") == " D deleted\n M edited\n M mine\n?? new\n"
        assert not folder.exists()
        assert "petbridge" not in git(project, "branch")
        git(project, "stash", "--include-untracked")
    assert step > 10


def test_unmerged_work_is_deleted_only_when_told_to(tasks):
    project = tasks.machine.project
    (project / ".gitignore").write_text("out\n")
    repository(project)
    script = 'sh mkdir out && touch out/x; report {"files_changed": ["out/x"]}'
    tasks.fake().start().submit("t", script, worktree=True)
    folder = Path(tasks.result("t")["folder"])
    assert "a merge deletes: out/x" in tasks.send("/tasks/t/merge")["message"]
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
