"""codex-pet-bridge's routes, against the real hub."""

import http.client
import socket
from contextlib import closing

import pytest

from tests.support.machine import Machine

DONE = {"source": "codex", "status": "completed", "message": "Built", "workspace": "/code/app"}


@pytest.fixture(scope="module")
def shared_hub():
    machine = Machine()
    yield machine.start_hub()
    machine.close()


def test_a_notification_s_life_through_every_route(hub):
    get, post = hub.tcp.get, hub.tcp.post
    assert get("/esp32/poll").json() == {
        "ok": True,
        "unread_count": 0,
        "current_status": "idle",
        "notification": None,
    }
    reply = post("/events", json=DONE)
    assert reply.status_code == 202
    event = reply.json()["event"]
    notification = get("/notifications/next").json()["notification"]
    assert (
        notification.items()
        >= {
            "eventId": event["id"],
            "time": event["time"],
            "kind": "notification",
            "source": "codex",
            "task": "app",
            "status": "completed",
            "priority": 1,
            "title": "Task completed",
            "message": "Built",
            "workspace": "/code/app",
            "sessionId": "",
            "progress": None,
            "read": False,
        }.items()
    )
    assert get("/state").json() == {
        "ok": True,
        "current": event,
        "latestNotification": notification,
        "unreadCount": 1,
    }
    same = ("id", "source", "task", "status", "priority", "title", "message", "time")
    compact = {key: notification[key] for key in same} | {"project": "/code/app"}
    assert get("/esp32/poll").json()["notification"] == compact
    (agent,) = get("/agents").json()["agents"]
    assert agent.items() >= {"source": "codex", "session": None, "state": "done"}.items()
    assert get("/timeline").json()["timeline"] == {agent["key"]: [[agent["since"], "done"]]}

    read = post(f"/notifications/{notification['id']}/ack").json()["notification"]
    assert read == notification | {"read": True, "readAt": read["readAt"]}
    assert post(f"/notifications/{notification['id']}/ack").json()["notification"] == read
    assert post("/notifications/unknown/ack").status_code == 404
    assert get("/notifications").json() == {"ok": True, "unreadCount": 0, "notifications": []}
    assert get("/notifications?include_read=1").json()["notifications"] == [read]

    post("/events", json=[{"status": "error", "message": str(n)} for n in range(250)])
    events = get("/events").json()["events"]
    assert [event["message"] for event in events] == [str(n) for n in range(50, 250)]
    assert len(get("/notifications").json()["notifications"]) == 100
    everything = get("/notifications?limit=10000").json()["notifications"]
    assert [n["message"] for n in everything] == [str(n) for n in reversed(range(250))]
    polled = get("/esp32/poll", params={"ack": everything[0]["id"]}).json()
    assert (polled["unread_count"], polled["current_status"]) == (249, "error")
    health = get("/health").json()
    assert health.items() >= {"events": 200, "notifications": 249, "outboxDepth": 0}.items()
    assert health["lastDeliveryError"] is health["lastDeliverySuccessAt"] is None
    assert post("/notifications/ack-all").json() == {"ok": True, "count": 249}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not valid JSON"),
        (b'{"progress": NaN}', 400, "not valid JSON"),
        (b'{"message": "\xff"}', 400, "UTF-8"),
        (b'{"message": 5}', 400, "$.message"),
        (b'{"progress": "1e999"}', 400, "$.progress"),
        (b'"text"', 400, "Expected `object`"),
        (b'{"a":' * 100 + b"1" + b"}" * 100, 400, "nested"),
        (b"[" * 60000, 400, "nested"),
        (b"[" + b"{}," * 1000 + b"{}]", 400, "at most 1000"),
        (b" " * 65537, 413, "65536 bytes"),
        (b" " * 5_000_000, 413, "65536 bytes"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(shared_hub, body, status, cause):
    reply = shared_hub.tcp.post("/events", content=body)
    assert (reply.status_code, reply.json()["ok"]) == (status, False)
    assert cause in reply.json()["message"]
    assert shared_hub.get("/events")["events"] == []


def test_other_refusals(shared_hub):
    tcp = shared_hub.tcp
    assert tcp.get("/nothing").json().items() >= {"ok": False, "error": "not_found"}.items()
    assert tcp.options("/events").status_code == 204
    assert tcp.put("/events").status_code == 405
    assert "$.limit" in tcp.get("/notifications?limit=many").json()["message"]
    assert shared_hub.socket.post("/approvals/x", content=b" " * 70000).status_code == 413


@pytest.mark.parametrize("path", ["/state", "/events", "/nothing"])
def test_a_finished_connection_is_closed(shared_hub, path):
    with socket.create_connection(("127.0.0.1", shared_hub.port), timeout=20) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        assert b'"ok":' in connection.makefile("rb").read()


def test_only_a_reply_that_comes_before_the_body_says_that_the_connection_closes(shared_hub):
    with closing(http.client.HTTPConnection("127.0.0.1", shared_hub.port, timeout=20)) as client:
        for path, length in (("/state", 0), ("/nothing", 0), ("/nothing", 2)):
            client.request("GET", path, headers={"content-length": str(length)})
            reply = client.getresponse()
            assert b'"ok":' in reply.read()
            assert reply.will_close == bool(length)


@pytest.mark.parametrize(("method", "path"), [("POST", "/events"), ("GET", "/state")])
def test_foreign_origins_and_hosts_are_refused(shared_hub, method, path):
    for headers in ({"origin": "https://other.example"}, {"host": "other.example"}):
        reply = shared_hub.tcp.request(method, path, headers=headers)
        assert reply.status_code == 403
        assert "access-control-allow-origin" not in reply.headers


def test_a_local_page_may_read(shared_hub):
    origin = "http://localhost:3000"
    for method in ("OPTIONS", "GET"):
        reply = shared_hub.tcp.request(method, "/state", headers={"origin": origin})
        assert reply.headers["access-control-allow-origin"] == origin
