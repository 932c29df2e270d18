"""The phone's side of things, against a real ntfy server."""

import json

import pytest

from tests.support import hooks
from tests.support.ntfy import Phone
from tests.support.programs import free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def phone(machine):
    phone = Phone(machine)
    yield phone
    phone.http.close()


def start_hub(machine, phone, more=""):
    port = free_port()
    bridge = f'[bridge]\ntoken = "shared"\npublic_url = "http://127.0.0.1:{port}"\n'
    sink = f'[[sink]]\nkind = "ntfy"\nurl = "{phone.url}"\napprovals = true\n{more}'
    return machine.start_hub(bridge + sink, {"PET_BRIDGE_PORT": str(port)})


def ask(machine, command, session):
    payload = {"hook_event_name": "PermissionRequest", "session_id": session, "cwd": "/code/api"}
    call = {"tool_name": "Bash", "tool_input": {"command": command}}
    return hooks.start_hook(machine, "claude-code", payload | call)


def verdict(hook):
    return hooks.reply_of(hook)["hookSpecificOutput"]["decision"]["behavior"]


def test_a_button_answers_its_own_request_once_and_the_push_is_cleared(machine, phone):
    hub = start_hub(machine, phone, "detail = true")
    first = ask(machine, "touch a", "one")
    push = phone.wait_for(1)
    second = ask(machine, "touch b", "two")
    other = phone.wait_for(2)

    assert (push["title"], push["priority"]) == ("Waiting for you: api (claude-code)", 4)
    assert push["message"] == "Asks to use Bash:\ntouch a"
    approve, deny = push["actions"]
    assert (approve["label"], deny["label"]) == ("Approve", "Deny")
    others_id = json.loads(other["actions"][0]["body"])["id"]
    assert other["click"].endswith(f"/#request={others_id}")
    for forged in ({"id": others_id}, {"token": "shared"}, {"token": "é"}, {"decision": "deny"}):
        assert phone.press(approve, **forged).status_code == 403

    assert phone.press(approve).status_code == 200
    assert verdict(first) == "allow"
    assert phone.press(approve).status_code == phone.press(deny).status_code == 404
    assert phone.wait_for(1, "message_clear")["sequence_id"] == push["sequence_id"]
    assert phone.press(other["actions"][1]).status_code == 200
    assert verdict(second) == "deny"
    assert {decided["surface"] for decided in hub.get("/decisions")["decisions"]} == {"phone"}


def test_a_push_that_does_not_show_the_command_links_to_it_and_has_no_approve(machine, phone):
    start_hub(machine, phone)
    ask(machine, "touch private-name", "one")
    push = phone.wait_for(1)
    assert "private-name" not in json.dumps(push)
    assert [action["label"] for action in push["actions"]] == ["Deny"]
    assert "/#request=" in push["click"]


def test_approve_is_offered_only_under_a_command_that_firebase_carries_whole(machine, phone):
    start_hub(machine, phone, "detail = true")
    for count, command in enumerate(["x" * 700, "a&&b " * 140], start=1):
        ask(machine, command, str(count))
        phone.wait_for(count)
    whole, cut = phone.got()
    assert whole["message"].endswith("x" * 700)
    assert [action["label"] for action in whole["actions"]] == ["Approve", "Deny"]
    assert cut["message"].endswith("more characters]")
    assert [action["label"] for action in cut["actions"]] == ["Deny"]
    as_sent = phone.http.get(f"{phone.url}/json?poll=1").content.splitlines()
    assert all(2 * len(line) < 4000 for line in as_sent)


def test_a_long_detail_and_a_burst_keep_within_ntfys_limits(machine, phone):
    hub = start_hub(machine, phone, "detail = true")
    ask(machine, "echo unusual-word " + '"\\好\x1b' * 5000, "one")
    push = phone.wait_for(1)
    assert push["message"].startswith('Asks to use Bash:\necho unusual-word "\\好\\x1b')
    assert push["message"].endswith("more characters]")
    assert [action["label"] for action in push["actions"]] == ["Deny"]
    stored = b"".join(file.read_bytes() for file in machine.state.rglob("*") if file.is_file())
    assert b"unusual-word" not in stored

    burst = [
        {"status": "completed", "task": f"任务{n}" * 20, "message": "好" * 60} for n in range(99)
    ]
    hub.post("/events", [*burst, {"status": "error", "task": "deploy", "message": "broke"}])
    merged = phone.wait_for(2)
    assert (merged["title"], merged["priority"]) == ("100 notifications", 5)
    assert merged["message"].startswith("Needs review: deploy (unknown) - broke\n")
    assert "actions" not in merged
    assert machine.run("sink", "test", "ntfy").stdout == "ntfy: sent\n"
    assert "trial" in phone.wait_for(3)["message"]
    assert not any("attachment" in push for push in phone.got())


def test_two_requests_of_one_agent_have_a_push_each(machine, phone):
    start_hub(machine, phone, "detail = true")
    asking = {command: ask(machine, command, "one") for command in ("touch a", "touch b")}
    phone.wait_for(2)
    pushes = {push["message"].splitlines()[-1]: push for push in phone.got()}
    for place, (command, expected) in enumerate([("touch a", "allow"), ("touch b", "deny")]):
        phone.press(pushes[command]["actions"][place]).raise_for_status()
        assert verdict(asking[command]) == expected
