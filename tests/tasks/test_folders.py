"""Receipts, the queue, confinement, and what git says."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.delegation import git, repository
from tests.support.machine import PETBRIDGE

pytestmark = pytest.mark.slow


def test_equal_content_replays_a_receipt_and_other_content_conflicts(tasks):
    receipt = tasks.fake().start().submit("t", "report")
    tasks.result("t")
    assert tasks.submit("t", "report") == receipt
    assert tasks.offer("t", "report", requirements=["more"])["error"] == "task_id_conflict"
    again = tasks.go_on("t", "gate go", operation_id="op")
    assert tasks.go_on("t", "report")["error"] == "task_state"
    tasks.open_gate("go")
    tasks.result("t")
    assert tasks.go_on("t", "gate go", operation_id="op") == again
    assert tasks.go_on("t", "report", operation_id="op")["error"] == "continue_operation_conflict"
    assert len(tasks.heard("session/prompt")) == 2


def test_overlapping_folders_queue_and_others_run_up_to_the_limit(tasks):
    tasks.fake().start()
    (tasks.machine.project / "link").symlink_to(tasks.folder("a/inner"))
    folders = {"a": "a", "nested": "a/inner", "linked": "link", "b": "b", "c": "c"}
    for id, folder in folders.items():
        tasks.submit(id, "say begun; gate go", workspace=tasks.folder(folder))
    tasks.said("a", "begun")
    tasks.said("b", "begun")
    waiting = {task["task_id"]: task["waits_for"] for task in tasks.hub.get("/tasks")["tasks"]}
    assert waiting["nested"] == waiting["linked"] == "task a, whose folder overlaps its own"
    assert "max_tasks" in waiting["c"]
    tasks.open_gate("go")
    a, nested, linked, *_ = map(tasks.result, folders)
    assert a["finished_at"] <= nested["started_at"] <= nested["finished_at"] <= linked["started_at"]


def test_bad_submissions_are_refused_and_only_the_operator_is_heard(tasks):
    home, own = tasks.machine.home, tasks.folder("own")
    tasks.fake(roots=[tasks.folder("root")]).start()
    Path(own, "out").symlink_to(home)
    mcp = {"agent": True, "folder": own}
    refusals = {
        "outside your own folder": tasks.offer("t", "x", mcp),
        "is outside your": tasks.offer("t", "x", mcp, workspace=f"{own}/out"),
        "no worktree of": tasks.offer("t", "x", mcp, workspace=own, worktree_path=str(home)),
        "absolute": tasks.offer("t", "x", workspace="project"),
        "not an existing folder": tasks.offer("t", "x", workspace=f"{own}/no"),
        "The workers are: acp": tasks.offer("t", "x", worker="other"),
        "git repository": tasks.offer("t", "x", worktree=True),
        "needs an objective": tasks.offer("t", " "),
        "no line break": tasks.offer("t\n", "x"),
        "cannot name an inbox": tasks.offer("t", "x", {"inbox": "../up"}),
        "unknown field `command`": tasks.offer("t", "x", command=["sh"]),
    }
    for cause, reply in refusals.items():
        assert cause in reply["message"]
    assert tasks.hub.get("/tasks")["tasks"] == []
    tasks.submit("t", "report", mcp, workspace=tasks.folder("root/inner"))
    for method, path in (("GET", "/tasks"), ("POST", "/tasks"), ("GET", "/tasks/t/result")):
        assert tasks.hub.tcp.request(method, path).status_code == 401


def test_a_worker_cannot_delegate_without_bound(tasks):
    tasks.fake(name="plain").fake(name="lead", max_subtasks=1, max_tasks=5).start()

    def delegating(id, script, environment=""):
        place = f"--id {id} --worker lead --workspace {tasks.folder(id)}"
        return f"sh {environment} {PETBRIDGE} task submit {place} '{script}'"

    tasks.submit(
        "t", delegating("no", "report", "env -u PETBRIDGE_TASK"), workspace=tasks.folder("t")
    )
    assert "may delegate 0 times" in tasks.result("t")["stderr"]
    script = f"{delegating('child', 'say begun')}; {delegating('second', 'report')}"
    tasks.submit("parent", script, worker="lead", workspace=tasks.folder("parent"))
    assert "may delegate 1 times" in tasks.result("parent")["stderr"]
    assert tasks.result("child")["status"] == "completed"
    assert "cannot delegate" in tasks.offer("grandchild", "x", {"task": "child"})["message"]


def test_the_result_sets_gits_changes_beside_the_workers_claims(tasks):
    project = tasks.machine.project
    repository(project, "app/src/a.py", "app/src/dirty.py", "app/src/key", "app/old", "top")
    (project / "app/src/dirty.py").write_text("the user's own edit")
    tasks.fake().start()
    claims = json.dumps({"files_changed": ["./src/a.py", f"{project}/app/src/key", "src/none.py"]})
    work = "echo >>src/a.py && git -c user.name=w -c user.email=w@example.com commit -qm w src/a.py"
    work += " && echo >>src/key && rm old && echo >>../top && touch 'src/né w' src/dirty.py"
    bounds = {"allowed_paths": ["src/"], "forbidden_paths": ["src/key"]}
    tasks.submit("t", f"sh {work}; report {claims}", workspace=tasks.folder("app"), **bounds)
    assert tasks.result("t")["git"] == {
        "changed": ["../top", "old", "src/a.py", "src/key", "src/né w"],
        "unreported": ["../top", "old", "src/né w"],
        "reported_only": ["src/none.py"],
        "outside_allowed_paths": ["../top", "old", "src/key"],
    }
    assert "Outside the allowed paths: ../top, old, src/key" in tasks.mail(1)[0].body

    (project / "app/mine").write_text("the delegator's, between attempts")
    tasks.go_on("t", "sh git checkout -q old ../top src/key")
    assert tasks.result("t")["git"]["changed"] == ["src/a.py", "src/né w"]


def test_a_neighbours_changes_are_not_listed_and_a_repositorys_programs_never_run(tasks):
    project = tasks.machine.project
    repository(project, "a/file", "b/file")
    trap = f"touch {project}/ran"
    (project / ".git/info/attributes").write_text("* filter=x\n")
    for key in ("filter.x.clean", "filter.x.smudge", "core.fsmonitor"):
        git(project, "config", key, trap)
    (project / ".git/hooks/post-checkout").write_text(f"#!/bin/sh\n{trap}\n")
    (project / ".git/hooks/post-checkout").chmod(0o700)
    tasks.fake().start().submit(
        "a", "say begun; gate go; sh touch file new", workspace=tasks.folder("a")
    )
    tasks.said("a", "begun")
    tasks.submit("b", "sh echo >>file", workspace=tasks.folder("b"))
    assert tasks.result("b")["git"]["changed"] == ["file"]
    tasks.open_gate("go")
    assert tasks.result("a")["git"]["changed"] == ["new"]
    tasks.submit("tree", "report", worktree=True)
    assert tasks.result("tree")["status"] == "completed"
    assert not (project / "ran").exists()


def test_a_worktree_is_removed_only_when_it_has_no_work_in_it(tasks):
    project, given = tasks.machine.project, tasks.machine.home / "given"
    (project / ".gitignore").write_text("*.log\n")
    repository(project, "app/file")
    git(project, "worktree", "add", given)
    tasks.fake(max_tasks=9).start()
    commit = "git -c user.name=w -c user.email=w@example.com commit -qam w"
    work = {"edit": "sh touch new", "log": "sh touch a.log", "commit": f"sh rm file && {commit}"}
    for id, script in (work | {"idle": "report"}).items():
        tasks.submit(id, script, worktree=True, workspace=tasks.folder("app"))
    tasks.submit("given", "report", {"folder": str(project)}, worktree_path=str(given))

    for result in map(tasks.result, work):
        assert result["folder"] == result["worktree"]["path"] + "/app"
        assert result["worktree"]["branch"] in git(project, "worktree", "list")
    assert tasks.result("commit")["git"]["changed"] == ["file"]
    idle = tasks.result("idle")
    assert idle["worktree"] is None
    assert not Path(idle["folder"]).exists()
    assert "idle" not in git(project, "branch")
    tasks.go_on("idle", "sh touch late")
    assert tasks.result("idle")["git"]["changed"] == ["late"]
    assert tasks.result("given")["folder"] == str(given)
    assert given.exists()
    assert git(project, "status", "--porcelain") == ""


def test_a_workers_environment_names_its_task_and_nobody_else(tasks):
    command = [sys.executable, "-c", "import os, sys; sys.exit(str(dict(os.environ)))"]
    tasks.config = (
        f'[[worker]]\nname="w"\nkind="acp"\ncommand={json.dumps(command)}\nenv={{Own="secret"}}'
    )
    inherited = {"ST_AGENT": "me", "PETBRIDGE_SESSION": "mine", "PET_BRIDGE_TOKEN": "a" * 20}
    tasks.hub = tasks.machine.start_hub(tasks.config, inherited)
    tasks.submit("t", "x")
    seen = tasks.result("t")["stderr"]
    assert "'PETBRIDGE_TASK': 't'" in seen
    assert "'Own': 'secret'" in seen
    assert not any(name in seen for name in inherited)
    assert "secret" not in (tasks.machine.state / "settings.json").read_text()
