import contextlib

import httpx
import pytest


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def test_the_shared_token_works_three_ways_and_is_no_operator(machine):
    hub = machine.start_hub(env={"PET_BRIDGE_TOKEN": "HUSH"})
    for wrong in ({}, bearer("hush")):
        reply = hub.tcp.post("/events", headers=wrong)
        assert (reply.status_code, reply.json()["error"]) == (401, "unauthorized")
    assert hub.tcp.get("/health").status_code == 401
    assert hub.tcp.post("/events", headers=bearer("HUSH")).status_code == 202
    assert hub.tcp.get("/state", headers={"x-pet-bridge-token": "HUSH"}).status_code == 200
    assert hub.tcp.get("/state?token=HUSH", headers={"host": "hub.example"}).status_code == 200
    assert hub.tcp.get("/decisions", headers=bearer("HUSH")).status_code == 403
    assert hub.get("/decisions")["ok"]
    assert "HUSH" not in hub.output()


@pytest.mark.slow
def test_scopes_hashing_and_revoking(machine):
    reader = machine.run("token", "create", "pet", "--scope", "read").stdout.strip()
    hub = machine.start_hub('[bridge]\npublic_url = "https://hub.example"')
    emitter = machine.json("token", "create", "--scope", "emit")["secret"]
    operator = machine.json("token", "create", "phone", "--scope", "Operator")["secret"]

    def statuses(secret):
        calls = ["POST /events", "POST /notifications/ack-all", "GET /decisions", "GET /tokens"]
        return [hub.tcp.request(*c.split(), headers=bearer(secret)).status_code for c in calls]

    assert statuses(emitter) == [202, 403, 403, 403]
    assert statuses(reader) == [403, 200, 403, 403]
    assert statuses(operator) == [202, 200, 200, 403]
    assert statuses(operator[:-1] + "x") == [401, 401, 401, 403]
    assert hub.tcp.get("/decisions", params={"token": operator}).status_code == 403
    assert hub.tcp.get("/decisions", headers={"cookie": f"token={operator}"}).status_code == 401

    with hub.stream(client=hub.tcp, headers=bearer(reader)) as frames:
        machine.run("token", "revoke", "pet")
        with contextlib.suppress(httpx.RemoteProtocolError):
            list(frames)
    assert statuses(reader)[1] == 401
    assert "No token has" in machine.run("token", "revoke", "pet", check=False).stderr

    hub.stop()
    assert [token["name"] for token in machine.json("token", "ls")] == ["", "phone"]
    kept = b"".join(file.read_bytes() for file in machine.state.iterdir() if file.is_file())
    assert operator[-32:].encode() not in kept + hub.output().encode()
