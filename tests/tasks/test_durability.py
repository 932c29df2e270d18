"""Endings, lost workers and lost hubs."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import httpx
import pytest
from msgspec.structs import replace

from petbridge.tasks.inputs import Brief, Caller
from petbridge.tasks.run import Run
from petbridge.tasks.states import Move
from tests.support import machine as machines
from tests.support.delegation import alive, worker_table
from tests.support.waiting import eventually, wait_until
from tests.support.worktrees import tasks_in

pytestmark = pytest.mark.slow


def test_submitting_and_waiting_return_while_the_task_runs(tasks):
    tasks.fake().start()
    assert tasks.submit("t", "say begun; gate never")["task_id"] == "t"
    tasks.said("t", "begun")
    assert tasks.hub.get("/tasks/t", wait_ms=100)["task"]["status"] == "running"
    assert tasks.hub.socket.get("/tasks/t?wait_ms=25001").status_code == 400
    assert tasks.hub.socket.get("/tasks/t/result").json()["error"] == "task_not_finished"


def test_a_killed_worker_leaves_its_output_session_signal_and_stderr(tasks):
    tasks.fake().start().submit("t", "sh echo last words; say so far; gate never")
    tasks.said("t", "so far")
    os.kill(tasks.status("t")["worker_pid"], signal.SIGKILL)
    result = tasks.result("t")
    assert (result["status"], result["error_code"]) == ("failed", "worker_lost")
    assert (result["output"], result["signal"], result["stderr"]) == (
        "so far",
        "SIGKILL",
        "last words",
    )
    assert "killed by SIGKILL" in tasks.mail(1)[0].body
    assert [agent["state"] for agent in tasks.hub.agents()] == ["error"]
    tasks.go_on("t", "say more")
    assert tasks.result("t")["session_id"] == result["session_id"]


def test_a_deaf_worker_is_ended_with_its_whole_tree_and_each_ending_is_one_message(tasks):
    tasks.fake(max_tasks=3).start()
    children = "child plain; child own; child bare; child own bare"
    tasks.submit("late", "hang", workspace=tasks.folder("late"), timeout_ms=1000)
    tasks.submit("unwanted", f"{children}; hang")
    tasks.submit("never-run", "say no")
    assert tasks.cancel("never-run")["status"] == "cancelled"
    assert tasks.result("late")["error_code"] == "timeout"
    tasks.said("unwanted", "hanging")
    worker = tasks.status("unwanted")["worker_pid"]
    assert tasks.cancel("unwanted")["status"] == "cancelled"
    assert tasks.cancel("unwanted")["held"] is None
    assert tasks.heard("session/cancel")
    assert not any(map(alive, [worker, *tasks.children()]))
    assert [agent["key"] for agent in tasks.hub.agents()] == ["task:late"]
    assert len({message.subject for message in tasks.mail(3)}) == 3


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_after_the_hub_has_gone_a_lost_task_fails_and_a_queued_one_starts(tasks, ending):
    tasks.fake().start().submit("lost", "child own; say so far; hang")
    tasks.submit("next", "report")
    tasks.said("lost", "hanging")
    running = tasks.status("lost")
    getattr(tasks.hub, ending)()
    assert alive(running["worker_pid"]) or ending == "stop"
    result = tasks.start().result("lost")
    assert (result["error_code"], result["output"]) == ("worker_lost", "so farhanging")
    assert not any(map(alive, [running["worker_pid"], *tasks.children()]))
    assert tasks.result("next")["status"] == "completed"
    tasks.go_on("lost", "report")
    assert tasks.result("lost")["session_id"] == running["session_id"]
    tasks.mail(3)


def test_an_uncertain_cleanup_holds_the_folder_until_it_is_abandoned(tasks):
    tasks.fake().start().submit("t", "child bare; say begun; gate never")
    tasks.said("t", "begun")
    worker, [child] = tasks.status("t")["worker_pid"], tasks.children()
    try:
        tasks.hub.kill()
        wait_until(lambda: not alive(worker))
        assert str(child) in tasks.start().result("t")["held"]
        tasks.submit("next", "report")
        assert "task t" in tasks.status("next")["waits_for"]
        assert tasks.go_on("t", "report")["error"] == "task_state"
        assert any("task abandon t" in line for line in tasks.hub.get("/health")["problems"])
        refused = tasks.machine.run("task", "abandon", "t", "--reason", "why", check=False)
        assert f"Processes {child} still run" in refused.stderr
        assert not tasks.send("/tasks/t/abandon", {"agent": True}, reason="why", force=True)["ok"]
    finally:
        os.kill(child, signal.SIGKILL)
    wait_until(lambda: not alive(child))
    tasks.machine.run("task", "abandon", "t", "--reason", "I ended it")
    assert tasks.result("next")["status"] == "completed"
    last = tasks.events("t")[-1]
    assert (last["summary"], last["details"]) == ("I ended it", {"still_running": []})


async def test_recovery_spares_a_stranger_that_has_the_workers_pid(machine, open_hub):
    stranger = machine.spawn("sleep", "60", start_new_session=True)
    tasks = tasks_in(open_hub(worker_table("w", "acp", ["true"])))
    journal = tasks.journal
    await tasks.actions.submit(
        Brief(task_id="t", objective="x", workspace=str(machine.project)), Caller()
    )
    task = journal.store.task("t")
    attempt = journal.start(task, journal.store.latest("t"), "mark")
    earlier = journal.context.intake.clock() - 10
    attempt = replace(attempt, pid=stranger.pid, pid_started=earlier)
    await Run(journal, None, task, attempt, lambda *_: None).recover()
    assert stranger.poll() is None
    assert (tasks.queries.status("t").error_code, journal.store.claims()) == ("worker_lost", {})


async def test_old_tasks_are_pruned_but_never_one_that_is_open(machine, open_hub, monkeypatch):
    monkeypatch.setattr("petbridge.tasks.store.KEPT_TASKS", 1)
    tasks = tasks_in(open_hub(worker_table("w", "acp", ["true"])))
    journal, store = tasks.journal, tasks.journal.store
    for id in ("queued", "held", "old", "recent", "new"):
        brief = Brief(task_id=id, objective="x", workspace=str(machine.project))
        await tasks.actions.submit(brief, Caller())
        if id != "queued":
            journal.finish(
                store.task(id), store.latest(id), Move.CANCEL, "why" if id == "held" else None
            )
    assert [task.id for task in store.newest(9)] == ["new", "recent", "held", "queued"]
    assert store.last_seq("old") == 0


async def test_a_full_disk_ends_the_worker_and_fails_the_task_once_there_is_room(
    tasks, open_hub, nursery, monkeypatch, caplog
):
    monkeypatch.setattr("petbridge.tasks.scheduler.RETRY_SECONDS", 0.05)
    context = open_hub(tasks.fake().config)
    inside = tasks_in(context)
    nursery.start_soon(inside.services["tasks"])
    script = "say begun; gate full; say more; gate never"
    brief = Brief(task_id="t", objective=script, workspace=str(tasks.machine.project))
    await inside.actions.submit(brief, Caller())
    store = inside.journal.store
    await eventually(lambda: store.output(store.latest("t")))
    context.db.execute("PRAGMA query_only = ON")
    tasks.open_gate("full")
    await eventually(lambda: not alive(store.latest("t").pid))
    context.db.execute("PRAGMA query_only = OFF")
    await eventually(lambda: store.latest("t").finished_at)
    result = inside.queries.result("t")
    assert (result.error_code, result.output, result.held) == ("worker_lost", "begun", None)
    assert "Task t failed: attempt to write a readonly database" in caplog.text
    assert "Traceback" not in caplog.text


def test_mail_that_cannot_be_written_waits_and_is_reported(tasks):
    tasks.machine.mail.mkdir(parents=True)
    (tasks.machine.mail / "boss").touch()
    tasks.fake().start().submit("t", "report")
    wait_until(lambda: "mail for boss waits" in str(tasks.hub.get("/health")["problems"]))
    tasks.hub.kill()
    (tasks.machine.mail / "boss").unlink()
    tasks.start().mail(1)


# Each step at which the hub is killed, the ending after that, and how often the task was told.
STEPS = {
    "before-task_queued": ("completed", 1),
    "after-task_queued": ("completed", 1),
    "before-task_started": ("completed", 1),
    "after-task_started": ("failed", 0),
    "before-worker_started": ("failed", 0),
    "after-session_ready": ("failed", 0),
    "after-turn_started": ("failed", 0),
    "after-permission_granted": ("failed", 1),
    "after-turn_completed": ("failed", 1),
    "before-task_finished": ("failed", 1),
    "after-task_finished": ("completed", 1),
    "written": ("completed", 1),
    "after-cancel_requested": ("cancelled", 1),
}


@pytest.mark.timeout(600)
def test_kill_9_at_each_step_runs_nothing_twice_and_leaves_nothing_running(tasks, monkeypatch):
    script = tasks.machine.root / "dying"
    dying = Path(__file__).with_name("dying_hub.py")
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{dying}" "$@"\n')
    script.chmod(0o700)
    monkeypatch.setattr(machines, "PETBRIDGE", str(script))
    tasks.fake(permissions="allow").start()
    for count, (step, (ending, told)) in enumerate(STEPS.items(), start=1):
        last = "gate never" if ending == "cancelled" else "report"
        work = f"say <{step}>; permit ls; {last}"
        with contextlib.suppress(httpx.TransportError):
            tasks.submit(step, work)
            if ending == "cancelled":
                tasks.said(step, "permission_granted")
                tasks.cancel(step)
        assert tasks.hub.process.wait(machines.PATIENCE) == -signal.SIGKILL
        tasks.start().submit(step, work)
        result = tasks.result(step)
        assert (step, result["status"], result["attempt"], result["held"]) == (
            step,
            ending,
            1,
            None,
        )
        assert str(tasks.heard("session/prompt")).count(f"<{step}>") == told
        assert tasks.mail(count)[-1].subject == f"Task {step}: {ending}"
    assert "working" not in {agent["state"] for agent in tasks.hub.agents()}
