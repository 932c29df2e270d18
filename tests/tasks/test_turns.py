"""A task is an agent and an attempt is a turn, so the everyday commands work on it."""

import pytest

from tests.support.delegation import git, repository
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def once_checkpointed(tasks, id, number):
    """Opens the gate that the attempt waits at. A scripted worker is quicker than a checkpoint."""
    wait_until(lambda: len(tasks.hub.get(f"/agents/{id}/changes")["turns"]) == number)
    wait_until(lambda: tasks.hub.get(f"/agents/{id}/diff", turn=number)["diff"]["notes"])
    tasks.open_gate(f"{id}{number}")


def two_attempts(tasks, second_file="two", **brief):
    tasks.submit("t", "gate t1; sh echo 1 >one; report", **brief)
    once_checkpointed(tasks, "t", 1)
    tasks.result("t")
    tasks.go_on("t", f"gate t2; sh echo 2 >{second_file}; say added two")
    once_checkpointed(tasks, "t", 2)
    tasks.machine.run("wait", "t")


def paths(machine, *command):
    return [file["path"] for file in machine.json(*command)["files"]]


@pytest.mark.parametrize("worktree", [False, True])
def test_each_attempt_has_its_own_diff_and_line_in_the_log(tasks, machine, worktree):
    repository(machine.project, "a")
    two_attempts(tasks.fake().start(), worktree=worktree)
    assert paths(machine, "diff", "t", "--turn=1") == ["one"]
    assert paths(machine, "diff", "t", "--turn=last") == ["two"]
    assert paths(machine, "diff", "t") == ["one", "two"]
    log = [(t["name"], t["number"], t["changes"]["files"], t["reply"]) for t in machine.json("log")]
    assert log == [("t", 1, 1, "Did it."), ("t", 2, 1, "added two")]
    [row] = tasks.hub.get("/glance")["agents"]
    assert (row["name"], row["done"], row["added"], row["toReview"]) == ("t", 2, 2, 2)
    machine.run(*(("merge", "t") if worktree else ("review", "t", "--ok")))
    assert tasks.hub.get("/glance")["agents"][0]["toReview"] == 0


def test_the_logs_summary_does_not_count_a_file_once_for_each_turn(tasks, machine):
    repository(machine.project, "a")
    two_attempts(tasks.fake().start(), second_file="one")
    assert paths(machine, "diff", "t") == ["one"]
    assert machine.run("log").stdout.splitlines()[1].split() == ["t", "2", "2", "+2", "-1"]


@pytest.mark.parametrize("place", ["worktree", "worktree_path"])
def test_an_undone_attempt_is_not_merged(tasks, machine, place):
    repository(machine.project, "a")
    git(machine.project, "worktree", "add", given := str(machine.root / "given"))
    two_attempts(tasks.fake().start(), **{place: place == "worktree" or given})
    assert machine.json("undo", "t")["turns"] == [2]
    if place == "worktree_path":
        (machine.root / "given/two").write_text("the user's own")
    assert paths(machine, "task", "merge", "t") == ["one"]


def test_a_worker_is_told_of_an_undo_once_and_is_not_undone_while_it_runs(tasks, machine):
    repository(machine.project, "a")
    two_attempts(tasks.fake().start())
    machine.run("undo", "t")
    assert not (machine.project / "two").exists()
    tasks.go_on("t", "gate t3; exit 1")
    wait_until(lambda: tasks.status("t")["status"] == "running")
    assert "it is running" in machine.run("undo", "t", check=False).stderr
    tasks.open_gate("t3")
    tasks.result("t")
    machine.run("prompt", "t", "report", "--wait")
    told = ["undid your changes in: two" in str(each) for each in tasks.heard("session/prompt")]
    assert told == [False, False, True, False]


def test_an_attempt_that_a_kill_of_the_hub_cut_off_says_so_and_can_be_undone(tasks, machine):
    repository(machine.project, "a")
    tasks.fake().start().submit("t", "gate t1; sh echo 1 >one; say halfway; gate never")
    once_checkpointed(tasks, "t", 1)
    tasks.said("t", "halfway")
    tasks.hub.kill()
    (machine.project / "mine").write_text("written while no hub ran")
    result = tasks.start().hub.get("/agents/t/wait", wait=30)
    assert (result["outcome"], result["reply"]) == ("exited", "halfway")
    assert "The hub stopped" in result["message"]
    assert paths(machine, "undo", "t") == ["one"]


def test_a_turns_diff_names_the_task_that_ran_beside_it(tasks, machine):
    repository(machine.project, "left/a", "right/a")
    tasks.fake(max_tasks=2).start()
    for id in ("left", "right"):
        tasks.submit(id, "gate never", workspace=tasks.folder(id))
        once_checkpointed(tasks, id, 1)
    notes = machine.json("diff", "left", "--turn=1")["notes"]
    assert notes[0].startswith("right worked in the same folder")


def test_a_task_that_takes_a_dismissed_ones_id_has_none_of_its_turns(tasks, machine):
    tasks.fake().start().submit("t", "say first")
    tasks.result("t")
    machine.run("prompt", "t", "say second", "--wait")
    machine.run("discard", "t")
    assert tasks.hub.get("/glance")["agents"] == []
    tasks.submit("t", "say anew")
    machine.run("wait", "t")
    assert [(turn["number"], turn["reply"]) for turn in machine.json("log", "t")] == [(1, "anew")]


def test_wait_says_what_a_task_asks_and_that_it_was_cancelled(tasks, machine):
    tasks.fake().start().submit("t", "permit ls")
    tasks.submit("behind", "say never")
    tasks.request("t")
    asking = machine.run("wait", "t", check=False)
    assert asking.returncode == 3
    assert asking.stdout.endswith("Answer with `petbridge answer t`.\n")
    for id, outcome in {"behind": "withdrawn", "t": "interrupted"}.items():
        tasks.cancel(id)
        assert tasks.hub.get(f"/agents/{id}/wait", wait=30)["outcome"] == outcome
