"""`ls`, `unread`, `summary` and `ack`, and the routes behind them."""

import json

import pytest

from ding.state_folder import STANDBY_SOCKET
from petbridge import client
from petbridge.web import activity
from tests.connectors.test_history import claude_turn
from tests.support.hooks import fire, payload, wait_for_state
from tests.support.inner_hub import files_with
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def post(hub, task, status, **more):
    hub.post("/events", {"source": "ci", "task": task, "status": status} | more)


def transcribe(machine, *rows):
    file = machine.root / "transcript.jsonl"
    with file.open("a") as out:
        out.writelines(json.dumps(row) + "\n" for row in rows)
    return str(file)


def test_ls_shows_the_title_and_action_to_the_operator_alone(machine, hub):
    path = transcribe(machine, *claude_turn(1)[:3])
    fire(machine, "claude-code", payload("UserPromptSubmit", transcript_path=path))
    wait_for_state(hub, "shop", "working")
    wait_until(lambda: "prompt 1  Bash ls 1" in machine.run("ls").stdout)

    transcribe(machine, *claude_turn(1)[3:], *claude_turn(2))
    (agent,) = wait_until(lambda: [a for a in machine.json("ls") if not a["action"]["running"]])
    assert (agent["title"], agent["action"]["detail"]) == ("prompt 1", "ls 2")
    assert "last: Bash ls 2" in machine.run("ls").stdout
    assert hub.tcp.get("/activity").status_code in (401, 403)
    assert "prompt 1" not in hub.tcp.get("/agents").text + hub.tcp.get("/summary").text
    assert not files_with(machine.state, "prompt 1")


def test_an_agent_that_has_not_moved_is_not_read_again(machine, start_inner_hub, monkeypatch):
    reads, read = [], activity._read
    monkeypatch.setattr(activity, "_read", lambda record: reads.append(1) or read(record))
    hub, path = start_inner_hub(), transcribe(machine, *claude_turn(1))
    fire(machine, "claude-code", payload("Stop", transcript_path=path))
    hub.wait_for("shop", state="done")
    wait_until(lambda: client.call("GET", "/activity")["activity"])
    before = len(reads)
    (found,) = client.call("GET", "/activity")["activity"].values()
    assert (found["title"], len(reads)) == ("prompt 1", before)


def test_ls_and_summary_import_nothing_heavy(machine, hub):
    post(hub, "build", "completed")
    (machine.state / STANDBY_SOCKET).unlink()
    for arguments in (["ls"], ["ls", "--json"], ["summary"]):
        imports = machine.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "click" in loaded
        assert not loaded & {"trio", "rich", "msgspec"}


def test_ack_finds_a_posted_agent_that_has_a_session_id(machine, hub):
    hub.post("/events", {"source": "ci", "status": "error", "sessionId": "s9", "workspace": "/a/b"})
    post(hub, "other", "completed", message="all\x1b[2J good")
    assert [each["name"] for each in machine.json("unread")] == ["other", "b"]
    assert machine.run("ack", "b").stdout == "Marked 1 as read.\n"
    assert "other  completed  all\\x1b[2J good" in machine.run("unread").stdout
    assert [each["name"] for each in machine.json("unread")] == ["other"]


def test_summary_fits_its_width_and_says_when_there_is_no_hub(machine, hub):
    assert machine.run("summary").stdout == "no agents\n"
    for task, status in [("api", "waiting"), ("docs", "waiting"), ("web", "running")]:
        post(hub, task, status)
    assert machine.run("summary").stdout == "2 waiting: docs, api · 1 working\n"
    assert machine.run("summary", "--width", 25).stdout == "2 waiting · 1 working\n"
    assert machine.json("summary")["counts"]["waiting"] == 2
    hub.stop()
    result = machine.run("summary", check=False)
    assert (result.returncode, result.stdout) == (1, "no hub\n")


def test_the_recipe_for_tmux_shows_a_name_as_text(machine, hub):
    post(hub, "#[bg=red]#{pid}", "waiting")
    inner, outer = Tmux(machine), Tmux(machine)
    inner.tmux("set", "-g", "status", "on")
    inner.tmux("set", "-g", "status-right", "#(petbridge summary --tmux) %H:%M")
    inner.tmux("set", "-g", "status-right-length", "70")
    inner.tmux("set", "-g", "status-interval", "2")
    outer.run(f"TMUX= tmux -u -S {inner.variable('socket_path')} attach")
    outer.wait_for("1 waiting: _[bg=red]_{pid}")
    assert "\x1b[33m1 waiting" in outer.screen(colours=True)
