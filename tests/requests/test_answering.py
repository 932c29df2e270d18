"""Listing and answering through the commands and routes, with a channel that a test plays."""

import json
import subprocess

import httpx
import pytest

from petbridge.sinks import buttons
from petbridge.turns import channels
from tests.support.caller import Caller
from tests.support.hooks import approvals, bash_call, fire, payload
from tests.support.inner_hub import files_with
from tests.support.machine import PETBRIDGE
from tests.support.mock_script import QUESTION
from tests.support.requests import Person
from tests.support.waiting import wait_until

PERMISSION = bash_call("PermissionRequest", "rm \x1b[2Jsecret-x")
ASKING = payload(
    "PermissionRequest", tool_name="AskUserQuestion", tool_input={"questions": [QUESTION]}
)


def connect(machine):
    caller = Caller(machine)
    caller.hook("UserPromptSubmit")
    wait_until(lambda: machine.json("ls")[0]["channel"] == "mod")
    return caller


@pytest.mark.slow
def test_a_question_is_watched_completed_and_answered_but_is_no_approval(machine, hub):
    caller = connect(machine)
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    watch = machine.spawn(PETBRIDGE, "requests", "--watch", "--json", **pipes)
    assert b"Watching" in watch.stderr.readline()
    caller.ask("q", ASKING)
    id = Person(machine).sees("question")["id"]

    assert "|   2. Blue - A cool colour" in machine.run("requests").stdout
    assert approvals(hub) == []
    assert hub.socket.post(f"/approvals/{id}", json={"decision": "allow"}).status_code == 404
    words = {"COMP_WORDS": f"petbridge answer {id} b", "COMP_CWORD": "3"}
    assert "Blue" in machine.run(env=words | {"_PETBRIDGE_COMPLETE": "bash_complete"}).stdout
    assert "no option 3" in machine.run("answer", id, "3", check=False).stderr
    by_an_agent = machine.run("answer", id, "1", env={"CODEX_THREAD_ID": "x"}, check=False)
    assert "only a person" in by_an_agent.stderr
    assert caller.answers == {}

    machine.run("answer", id, "--decline", "--reason", "ask later")
    assert caller.answers == {"q": "ask later"}
    told = iter(map(json.loads, watch.stdout))
    assert next(each for each in told if each.get("questions"))["id"] == id
    assert next(told) == {"id": id, "gone": True, "verdict": "deny", "surface": "shell"}


def test_a_request_told_during_the_handshake_is_offered_only_after_it(machine, hub):
    fire(machine, "claude-code", payload("UserPromptSubmit"))
    about = {"source": "claude-code", "channel": "mod", "instance": "i", "conversation": "s1"}
    asked = {"type": "request", "id": "p", "event": "PermissionRequest", "payload": PERMISSION}
    [probe] = hub.socket.post("/channels/poll", json=about).json()["commands"]
    hub.socket.post("/channels/tell", json=about | {"news": [asked]}).raise_for_status()
    assert approvals(hub) == []
    result = {"type": "result", "id": probe["id"], "outcome": "taken"}
    hub.socket.post("/channels/tell", json=about | {"news": [result]}).raise_for_status()
    wait_until(lambda: approvals(hub))


def test_what_is_asked_reaches_the_operator_alone_and_no_file(machine, hub):
    connect(machine).ask("p", PERMISSION)
    request = Person(machine).sees("permission")
    assert request["detail"].startswith("rm \\x1b[2Jsecret-x")
    public = {"id": request["id"], "kind": "permission", "tool": "Bash", "answerable": True}
    assert hub.tcp.get("/requests").json()["requests"] == [public]
    with hub.stream(client=hub.tcp) as frames:
        assert next(data for name, data, _ in frames if name == "ready")["requests"] == [public]
    assert hub.tcp.post(f"/requests/{request['id']}", json={"answers": ["allow"]}).is_client_error
    assert files_with(machine.root, "secret-x") == []


def test_an_answer_that_the_keyboard_beat_fails_and_is_not_recorded(machine, hub):
    caller, person = connect(machine), Person(machine)
    caller.ask("p", PERMISSION)
    request = person.sees("permission")
    caller.asking.clear()
    assert person.tries(request, "allow") == 409
    assert hub.get("/decisions")["decisions"] == []


def test_an_approval_that_the_keyboard_beat_fails_too(machine, hub):
    caller = connect(machine)
    caller.ask("p", PERMISSION)
    request = Person(machine).sees("permission")
    caller.asking.clear()
    late = machine.run("approve", request["id"], check=False)
    assert (late.returncode, late.stdout) == (1, "")
    assert "did not take the answer" in late.stderr


def test_a_pushs_button_that_the_keyboard_beat_fails_too(machine, start_inner_hub):
    start_inner_hub()
    caller = connect(machine)
    caller.ask("p", PERMISSION)
    id = Person(machine).sees("permission")["id"]
    caller.asking.clear()
    pressed = {"id": id, "decision": "allow", "token": buttons.token_for(id, "allow")}
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(machine.state / "hub.sock"))) as hub:
        reply = hub.post(f"http://localhost{buttons.ROUTE}", json=pressed)
    assert "did not take the answer" in reply.json()["message"]


def test_an_agents_name_stands_for_its_request_only_while_it_has_just_one(machine, hub):
    caller, person = connect(machine), Person(machine)
    for id in ("first", "second"):
        caller.ask(id, PERMISSION)
    first, _ = wait_until(lambda: len(person.listed()) == 2 and person.listed())
    assert "has 2 open requests" in machine.run("answer", "shop", "allow", check=False).stderr
    machine.run("deny", first["id"])
    assert "Allowed Bash for shop" in machine.run("answer", "Shop", "allow").stdout
    caller.ask("third", PERMISSION)
    person.sees("permission")
    assert "Denied Bash for shop" in machine.run("deny", hub.agents()[0]["id"]).stdout


def test_a_request_with_no_way_in_says_where_to_go_and_guesses_no_folder(machine, hub):
    fire(machine, "codex", PERMISSION)
    [request] = wait_until(Person(machine).listed)
    assert (request["answerable"], request["cwd"]) == (False, "")
    assert "shop's own terminal" in request["where"]
    assert request["where"] in machine.run("answer", request["id"], "allow", check=False).stderr


def test_an_agent_that_the_config_leaves_out_has_requests_but_no_approvals(machine):
    hub = machine.start_hub('[approvals]\nagents = ["codex"]')
    connect(machine).ask("p", PERMISSION)
    Person(machine).sees("permission")
    assert approvals(hub) == []


def test_after_a_restart_only_what_still_waits_is_listed(machine, start_inner_hub, monkeypatch):
    hub, person = start_inner_hub(), Person(machine)
    caller = connect(machine)
    caller.ask("answered", PERMISSION)
    caller.ask("waiting", PERMISSION)
    _, waiting = person.listed()
    hub.close()
    del caller.asking["answered"]
    monkeypatch.setattr(channels, "REPEAT_SECONDS", 2)
    start_inner_hub()
    assert person.sees("permission") == waiting


def test_a_request_closes_when_word_of_that_follows_a_refused_answer(
    machine, start_inner_hub, monkeypatch
):
    monkeypatch.setattr(channels, "REPEAT_SECONDS", 600)
    hub, person, caller = start_inner_hub(), Person(machine), Caller(machine)
    caller.hook("UserPromptSubmit")
    hub.wait_for("shop", channel="mod")
    caller.ask("p", PERMISSION)
    request = person.sees("permission")
    del caller.asking["p"]
    assert person.tries(request, "allow") == 409
    caller.tell({"type": "closed", "id": "p"})
    assert person.listed() == []
