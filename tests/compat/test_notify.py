"""`pet-notify` and the queue behind every client."""

import json
import subprocess
import threading

import pytest

from tests.support import hooks
from tests.support.machine import PETBRIDGE
from tests.support.programs import free_port
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow

PATIENT = {"PET_NOTIFY_TIMEOUT_MS": "30000"}


def flags(message="done", status="completed"):
    return ["notify", "--source", "ci", "--status", status, "--message", message]


def codex_payload(thread="t1", turn="u1", asked="a private prompt"):
    payload = {"type": "agent-turn-complete", "thread-id": thread, "turn-id": turn, "cwd": "/api"}
    return json.dumps(payload | {"input-messages": [asked], "last-assistant-message": "private"})


def events(hub):
    return hub.get("/events")["events"]


def messages(bodies):
    return [body["message"] for body in bodies]


def test_every_flag_reaches_the_hub_and_a_retried_id_is_stored_once(machine, hub):
    more = ["--task", "t", "--workspace", "/w", "--session-id", "s", "--priority", "high"]
    more += ["--id", "42", "--notify"]
    printed = json.loads(machine.run(*flags("-x 好", "running"), *more, "--dry-run").stdout)
    assert (printed["id"], printed["sessionId"], printed["notify"]) == ("42", "s", True)
    assert events(hub) == []

    for _ in range(2):
        machine.run(*flags("-x 好", "running"), *more, env=PATIENT)
    machine.run(*flags("x" * 900), "--notify", "--no-notify", env=PATIENT)
    forced, forbidden = events(hub)
    expected = {"id": "42", "source": "ci", "task": "t", "workspace": "/w", "sessionId": "s"}
    assert expected.items() <= forced.items()
    assert len(forbidden["message"]) == 500
    assert messages(hub.unread()) == ["-x 好"]


@pytest.mark.parametrize(
    ("arguments", "env", "status", "said"),
    [
        (["notify", "--source", "ci", "--status", "done"], {}, 2, "--message"),
        ([*flags("two"), "words"], {}, 2, "in quotes"),
        ([*flags(), "--id", "x" * 201], {}, 2, "200 characters"),
        (flags(), {"PET_BRIDGE_URL": "localhost:17366"}, 1, "PET_BRIDGE_URL"),
        (flags(), {"PET_NOTIFY_TIMEOUT_MS": "1s"}, 1, "PET_NOTIFY_TIMEOUT_MS"),
    ],
)
def test_bad_input_names_its_cause(machine, arguments, env, status, said):
    result = machine.run(*arguments, env=env, check=False)
    assert result.returncode == status
    assert said in result.stderr


def test_fifty_clients_queueing_at_once_lose_none(machine):
    """Half use the socket, and half the address of the hub that is about to start."""
    port = str(free_port())
    ways = [{}, {"PET_BRIDGE_URL": f"http://127.0.0.1:{port}/events"}]
    clients = [machine.spawn(PETBRIDGE, *flags(f"m{n}"), env=ways[n % 2]) for n in range(50)]
    assert [client.wait(3 * PATIENCE) for client in clients] == [0] * 50
    hub = machine.start_hub(env={"PET_BRIDGE_PORT": port})
    wait_until(lambda: len(events(hub)) >= 50)
    assert sorted(messages(events(hub))) == sorted(f"m{n}" for n in range(50))


def test_a_retry_never_lands_after_a_newer_event(machine, receivers):
    remote, queue = receivers(), machine.home / "my queue.jsonl"
    where = ["--bridge-url", f"{remote.url}/events", "--queue", queue]
    machine.env |= PATIENT | {"PET_BRIDGE_TOKEN": "secret"}
    remote.answer = lambda body: 503
    assert "said 503" in machine.run(*flags("first"), *where).stderr
    machine.run(*flags("rejected"), *where)
    machine.run(*flags("second"), *where)

    # The next client is still on its way with those when yet another starts.
    arrived, release = threading.Event(), threading.Event()

    def answer(body):
        arrived.set()
        release.wait(PATIENCE)
        return 400 if body["message"] == "rejected" else 202

    remote.answer = answer
    third = machine.spawn(PETBRIDGE, *flags("third"), *where)
    assert arrived.wait(PATIENCE)
    fourth = machine.spawn(PETBRIDGE, *flags("fourth"), *where)
    wait_until(lambda: len(list(machine.home.glob("my queue.jsonl.d/[0-9]*"))) == 5)
    release.set()
    assert (third.wait(PATIENCE), fourth.wait(PATIENCE)) == (0, 0)

    assert messages(remote.taken()) == ["first", "second", "third", "fourth"]
    assert len({r.body["id"] for r in remote.requests if r.body["message"] == "first"}) == 1
    assert {r.headers["Authorization"] for r in remote.requests} == {"Bearer secret"}
    assert "said 400" in machine.run(*flags("rejected"), *where, check=False).stderr


def test_flush_sends_the_newest_that_the_queue_had_room_for(machine, receivers):
    remote, dead = receivers(), f"http://127.0.0.1:{free_port()}/events"
    for message in "abc":
        machine.run(*flags(message), env={"PET_BRIDGE_URL": dead, "PET_NOTIFY_MAX_QUEUE": "2"})
    for _ in range(2):
        flushed = machine.run("notify", "--flush", env=PATIENT | {"PET_BRIDGE_URL": remote.url})
        assert (flushed.stderr, messages(remote.taken())) == ("", ["b", "c"])


def test_the_hook_client_sends_its_token_and_queues_no_prompt(machine, receivers):
    remote = receivers()
    remote.answer = lambda body: 401
    machine.env |= PATIENT | {"PET_BRIDGE_URL": f"{remote.url}/events", "PET_BRIDGE_TOKEN": "t"}
    payload = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "my-secret"}
    machine.run("hook", "claude-code", input=json.dumps(payload))
    (request,) = remote.requests
    (queued,) = (machine.state / "queue").iterdir()
    assert request.headers["Authorization"] == "Bearer t"
    assert request.body["id"] in queued.read_text()
    assert "my-secret" not in queued.read_text()


def test_codexs_payload_notifies_unless_hooks_tell_of_that_agent(machine, hub):
    machine.env |= PATIENT
    for name in ("UserPromptSubmit", "Stop", "SessionEnd"):
        hooks.fire(machine, "codex", {"hook_event_name": name, "session_id": "hooked"})
    wait_until(lambda: len(hub.unread()) == 1 and not hub.agents())
    before = len(events(hub))

    machine.run("notify", codex_payload("hooked"))
    machine.run("notify", codex_payload("title", asked="Write a single-line task title"))
    machine.run("notify", codex_payload("bare"))
    machine.run("notify", "--source", "mac-codex", codex_payload("named"))
    told = [(e["source"], e["sessionId"], e["status"]) for e in events(hub)[before:]]
    assert told == [("codex", "bare", "completed"), ("mac-codex", "named", "completed")]
    assert len(hub.unread()) == 3
    assert "private" not in json.dumps(events(hub))


def test_the_mcp_client_sends_its_token(machine, receivers):
    remote = receivers()
    env = PATIENT | {"PET_BRIDGE_URL": remote.url, "PET_BRIDGE_TOKEN": "t"}
    server = machine.spawn(PETBRIDGE, "mcp", env=env, stdin=subprocess.PIPE, text=True)
    call = {"name": "pet_emit_event", "arguments": {"message": "hello"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    print(json.dumps(request), file=server.stdin, flush=True)
    assert messages(remote.wait_for(1)) == ["hello"]
    assert remote.requests[0].headers["Authorization"] == "Bearer t"
