"""`petbridge sync`, on transcripts that the test writes."""

import json
import os
import signal

import pytest

from petbridge.compat.duplicates import Duplicates
from petbridge.compat.sync import Follower
from petbridge.core.agents import Agent, State
from tests.support import hooks
from tests.support.machine import PETBRIDGE
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow


def append(file, *records):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as opened:
        opened.writelines(json.dumps(record) + "\n" for record in records)
    return file


def rollout(machine, id, *records, source="vscode"):
    meta = {"id": id, "cwd": "/code/api", "originator": "Codex Desktop", "source": source}
    file = machine.home / f".codex/sessions/2026/05/03/rollout-{id}.jsonl"
    return append(file, {"type": "session_meta", "payload": meta}, *records)


def turn(what, id="u1", **more):
    return {"type": "event_msg", "payload": {"type": what, "turn_id": id} | more}


def row(kind, **message):
    return {"type": kind, "sessionId": "c1", "cwd": "/code/web", "message": message}


@pytest.fixture
def look(machine, monkeypatch):
    """One run of `sync`. Gives what it reported."""
    monkeypatch.setattr(os, "environ", machine.env | {"PET_AGENT_SYNC_PREFIX": "mac"})

    def look():
        reported = []
        Follower(reported.append).look()
        assert "private" not in json.dumps(reported)
        return [(event["source"], event["sessionId"], event["status"]) for event in reported]

    return look


def test_history_and_subagents_are_not_news_and_each_move_is_told_once(machine, look):
    old = rollout(machine, "old", turn("task_started"), turn("task_complete"))
    os.utime(old, (1e9, 1e9))
    rollout(machine, "sub", turn("task_started"), source={"subagent": "review"})
    live = rollout(machine, "live", turn("task_started"))
    assert look() == [("mac-codex", "live", "running")]
    assert look() == []

    line = json.dumps(turn("task_complete", last_agent_message="private")) + "\n"
    for piece, expected in [(line[:30], []), (line[30:], [("mac-codex", "live", "completed")])]:
        with live.open("a") as file:
            file.write(piece)
        assert look() == expected
    append(old, turn("token_count"))
    assert look() == []
    for ending, status in [
        (turn("task_complete", "u2"), "completed"),
        (turn("task_complete", "u3", error={"message": "private"}), "error"),
        (turn("turn_aborted", "u4"), "idle"),
    ]:
        append(live, turn("task_started"), ending)
        assert look() == [("mac-codex", "live", status)]


def test_claude_codes_transcript(machine, look):
    file = machine.home / ".claude/projects/-code-web/c1.jsonl"
    done = row("assistant", stop_reason="end_turn")
    for records, statuses in [
        ([row("user", content="private")], ["running"]),
        ([row("assistant", stop_reason="tool_use")], []),
        ([done], ["completed"]),
        ([done, {"type": "summary"}], []),
    ]:
        append(file, *records)
        assert look() == [("mac-claude", "c1", status) for status in statuses]


def test_an_agent_in_a_session_is_not_doubled_even_with_no_hooks(context):
    duplicates = Duplicates(context)
    known = Agent(key="session:a", name="a", source="codex", workspace="/api", state=State.WORKING)
    with context.intake.change() as change:
        change.put(known)
    event = {"type": "transcript", "source": "local-codex", "status": "completed"}
    context.intake.post(
        [event | {"workspace": w, "sessionId": w} for w in ("/api", "/other")], duplicates.sift
    )
    assert [unread.workspace for unread in context.board.unread.values()] == ["/other"]


def test_watch_follows_new_folders_and_gives_way_to_hooks_and_to_notify(machine, hub):
    def agents():
        return sorted((a["sessionId"], a["source"], a["state"]) for a in hub.agents())

    def wait_for(*expected):
        wait_until(lambda: agents() == list(expected), agents)

    first = rollout(machine, "a", turn("task_started"))
    watcher = machine.spawn(
        PETBRIDGE, "sync", "--watch", env={"PET_AGENT_SYNC_INTERVAL_MS": "600000"}
    )
    wait_for(("a", "local-codex", "working"))
    hooks.fire(machine, "codex", {"hook_event_name": "UserPromptSubmit", "session_id": "a"})
    wait_for(("a", "codex", "working"))

    append(first, turn("task_complete"))
    second = rollout(machine, "b", turn("task_started"))
    os.renames(second, second := second.parents[1] / "04" / second.name)
    wait_for(("a", "codex", "working"), ("b", "local-codex", "working"))
    payload = {"type": "agent-turn-complete", "thread-id": "b", "turn-id": "u1"}
    machine.run("notify", json.dumps(payload))
    wait_for(("a", "codex", "working"), ("b", "local-codex", "done"))
    append(second, turn("task_complete"))
    rollout(machine, "c", turn("turn_aborted"))
    wait_until(lambda: len(agents()) == 3)
    assert [unread["sessionId"] for unread in hub.unread()] == ["b"]
    watcher.send_signal(signal.SIGTERM)
    watcher.wait(PATIENCE)


def test_of_two_codexes_in_one_folder_only_the_sessions_finish_is_left_to_its_terminal(
    machine, hub
):
    def finish(thread):
        ids = {"thread-id": thread, "turn-id": "1", "cwd": str(machine.project)}
        return json.dumps({"type": "agent-turn-complete"} | ids)

    script = 'read go; petbridge notify "$0"; touch told; cat'
    flags = ["--name", "own", "--profile", "codex"]
    machine.run("pty", "run", "-d", *flags, "--", "sh", "-c", script, finish("inside"))
    wait_until(hub.agents)
    machine.run("pty", "send", "own", "--seq", "key:return")
    wait_until((machine.project / "told").exists)
    machine.run("notify", finish("outside"))
    assert [unread["sessionId"] for unread in hub.unread()] == ["outside"]
