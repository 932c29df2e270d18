"""Starting, stopping and crashing the real hub."""

import contextlib
import itertools
import json
import signal
import socket
import sqlite3
import stat
import threading

import httpx
import pytest

from petbridge.store.database import MIGRATIONS
from tests.support.waiting import wait_until


def refused(machine, *arguments, port=0, env=None):
    env = {"PET_BRIDGE_PORT": str(port)} | (env or {})
    result = machine.run("run", *arguments, check=False, env=env)
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def contents(folder):
    return {f.name: f.read_bytes() for f in folder.iterdir() if f.is_file() and f.suffix != ".lock"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_greets_and_stops_cleanly_with_streams_open(machine, hub, stop):
    assert "petbridge agent add" in hub.output()
    assert stat.S_IMODE(machine.state.stat().st_mode) == 0o700
    with hub.stream():
        hub.process.send_signal(stop)
        assert hub.process.wait() == 0
    assert not (machine.state / "hub.sock").exists()
    assert "Traceback" not in hub.output()


def test_a_second_hub_is_refused_and_the_first_goes_on(machine, hub):
    assert f"already running on {machine.state} (pid {hub.process.pid})" in refused(machine)
    assert hub.get("/health")["ok"]


def test_what_stops_start_up_changes_nothing(machine):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is in use" in refused(machine, port=port)
    assert "does not exist" in refused(machine, "--config", "absent.toml")
    assert "needs a token" in refused(machine, env={"PET_BRIDGE_HOST": "0.0.0.0"})
    assert contents(machine.state) == {}


@pytest.mark.parametrize("harm", ["newer", "garbage", "torn", "foreign"])
def test_a_damaged_or_newer_database_is_left_as_it_is(machine, context, harm):
    context.intake.post([{"message": "x" * 400}] * 200)
    context.db.close()
    file = machine.state / "petbridge.db"
    if harm == "garbage":
        file.write_bytes(b"not a database" * 100)
    elif harm == "torn":
        file.write_bytes(file.read_bytes()[:-20000] + b"\xff" * 20000)
    else:
        with contextlib.closing(sqlite3.connect(file)) as db:
            db.execute(f"PRAGMA {'user_version' if harm == 'newer' else 'application_id'} = 999")
    before = contents(machine.state)
    assert ("newer petbridge" if harm == "newer" else "is damaged") in refused(machine)
    assert contents(machine.state) == before


def test_migrations_are_numbered_with_no_gap():
    assert list(MIGRATIONS) == list(range(1, len(MIGRATIONS) + 1))


def test_every_202_survives_kill_9(machine, hub):
    accepted = []

    def post(worker):
        client = httpx.Client(trust_env=False, verify=False)
        with client, contextlib.suppress(httpx.TransportError):
            for number in itertools.count():
                event = {"status": "error", "message": f"{worker}-{number}"}
                client.post(f"{hub.url}/events", json=event).raise_for_status()
                accepted.append(event["message"])

    posters = [threading.Thread(target=post, args=[worker]) for worker in range(4)]
    for poster in posters:
        poster.start()
    wait_until(lambda: len(accepted) > 200)
    hub.kill()
    for poster in posters:
        poster.join()
    unread = machine.start_hub().get("/notifications", limit=10_000)["notifications"]
    assert {notification["message"] for notification in unread} >= set(accepted)


def test_the_log_holds_raw_payloads_only_when_asked_and_redacted(machine):
    payload = {"hook_event_name": "UserPromptSubmit", "prompt": "PRIVATE", "api_key": "HUSH"}
    hub = machine.start_hub()
    hub.post("/events", payload)
    hub.stop()
    assert not any(b"PRIVATE" in data for data in contents(machine.state).values())
    assert json.loads((machine.state / "events.jsonl").read_text())["status"] == "thinking"
    hub = machine.start_hub(env={"PET_BRIDGE_STORE_RAW": "1", "PET_BRIDGE_LOG": "logs/own.jsonl"})
    hub.post("/events", payload)
    logged = json.loads((machine.project / "logs/own.jsonl").read_text())
    assert logged["raw"] == payload | {"api_key": "[redacted]"}
