import json
import subprocess

from tests.support.machine import PETBRIDGE


def test_tail_follows_across_a_restart_and_prints_text_as_text(machine, hub):
    hub.post("/events", {"source": "a", "status": "running", "message": "red\x1b[31m"})
    assert machine.run("tail", "--once").stdout.endswith("running          red\\x1b[31m\n")
    tail = machine.spawn(PETBRIDGE, "tail", "--json", stdout=subprocess.PIPE)
    assert json.loads(tail.stdout.readline())["source"] == "a"
    hub.post("/events", {"source": "b"})
    assert json.loads(tail.stdout.readline())["source"] == "b"
    hub.kill()
    machine.start_hub().post("/events", {"source": "c"})
    assert json.loads(tail.stdout.readline())["source"] == "c"


def test_ack_takes_a_name_an_id_or_all(machine, hub):
    hub.post("/events", [{"task": task, "status": "error"} for task in "abc"])
    assert machine.run("ack", "a").stdout == "Marked 1 as read.\n"
    machine.run("ack", hub.unread()[0]["id"])
    assert [notification["task"] for notification in hub.unread()] == ["b"]
    assert machine.run("ack", "nobody", check=False).returncode == 1
    assert machine.run("ack", check=False).returncode == 2
    machine.run("ack", "--all")
    assert hub.unread() == []


def test_with_no_hub_a_command_says_how_to_start_one(machine):
    result = machine.run("tail", check=False)
    assert result.returncode == 1
    assert "Start one with `petbridge run`" in result.stderr
