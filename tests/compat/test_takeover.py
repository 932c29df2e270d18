"""Taking over codex-pet-bridge's state file and client queue."""

import json

import pytest

from petbridge.compat.takeover import take_over_state
from tests.support.waiting import wait_until

TIME = "2026-05-03T12:00:00.000Z"
QUEUED = [
    {"id": "q1", "source": "ci", "status": "completed", "message": "queued", "_queuedAt": TIME},
    {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "my-secret"}
    | {"message": "User prompt submitted", "_queuedAt": TIME},
]


def notification(id, message, read=False):
    about = {"source": "codex", "task": "t", "status": "completed", "priority": 1, "progress": None}
    made = {"id": id, "eventId": "e", "time": TIME, "kind": "notification", "title": "Done"}
    return about | made | {"message": message, "read": read}


def write_queue(machine):
    file = machine.home / ".codex-pet-bridge/notify-outbox.jsonl"
    file.parent.mkdir()
    first, second = map(json.dumps, QUEUED)
    file.write_bytes(f'\ufeff{first}\r\n\r\n{{"cut off\r\n[1]\r\n{second}\r\n'.encode())
    return file


def messages(bodies):
    return [body["message"] for body in bodies]


@pytest.mark.slow
def test_unread_queued_and_undelivered_are_taken_over_once(machine, receivers):
    leaked = {"id": "e0", "message": "Prompt submitted: my-secret", "raw": {"prompt": "my-secret"}}
    state = {
        "notifications": [
            notification("n3", "Prompt submitted: my-secret"),
            notification("n2", "seen", read=True),
            "junk",
            notification("n1", "oldest"),
        ],
        "outbox": [
            {"id": "o1", "kind": "webhook:event", "payload": leaked},
            {"id": "o2", "kind": "xiaozhi:event", "payload": {"task": "t", "message": "robot"}},
        ],
    }
    old_files = [machine.project / "bridge-state.json", write_queue(machine)]
    old_files[0].write_text(json.dumps(state))
    before = [file.read_bytes() for file in old_files]
    events, notifications, robot = receivers(), receivers(), receivers()
    env = {
        "PET_WEBHOOK_URL": events.url,
        "PET_NOTIFICATION_WEBHOOK_URL": notifications.url,
        "XIAOZHI_ASSISTANT_URL": robot.url,
        "PET_BRIDGE_STORE_RAW": "1",
        "PET_BRIDGE_SINK_TIMEOUT_MS": "30000",
    }
    hub = machine.start_hub(env=env)
    wait_until(lambda: hub.get("/health")["outboxDepth"] == 0)
    assert messages(hub.unread()) == ["queued", "Prompt submitted", "oldest"]
    assert [event["time"] for event in hub.get("/events")["events"]] == [TIME, TIME]
    assert messages(events.taken()) == ["Prompt submitted", "queued", "User prompt submitted"]
    assert messages(notifications.taken()) == ["queued"]
    assert robot.taken()[0] == {"task": "t", "message": "robot"}
    stored = b"".join(file.read_bytes() for file in machine.state.rglob("*") if file.is_file())
    assert b"my-secret" not in stored + json.dumps(events.taken()).encode()

    hub.post("/notifications/ack-all")
    hub.stop()
    hub = machine.start_hub(env=env)
    wait_until(lambda: hub.get("/health")["outboxDepth"] == 0)
    assert (hub.unread(), len(events.taken())) == ([], 3)
    assert [file.read_bytes() for file in old_files] == before


def test_a_client_machine_sends_the_old_queue_first_and_once(machine, receivers):
    write_queue(machine)
    remote = receivers()
    machine.env |= {"PET_BRIDGE_URL": remote.url, "PET_NOTIFY_TIMEOUT_MS": "30000"}
    machine.run("notify", "--source", "ci", "--status", "done", "--message", "new")
    machine.run("notify", "--flush")
    assert messages(remote.taken()) == ["queued", "User prompt submitted", "new"]
    assert "my-secret" not in json.dumps(remote.taken())


@pytest.mark.parametrize("content", ['{"notifications": [', '{"outbox": 3}'])
def test_a_damaged_state_file_is_reported_and_stops_nothing(context, machine, monkeypatch, content):
    (machine.root / "old.json").write_text(content)
    monkeypatch.setenv("PET_BRIDGE_STATE", str(machine.root / "old.json"))
    problems = []
    take_over_state(context, problems)
    (problem,) = problems
    assert "old.json is not codex-pet-bridge's state" in problem
