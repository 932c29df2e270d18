"""Webhooks and XiaoZhi robots, behind a real hub."""

import threading

import pytest

from tests.support.programs import free_port
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow


def sink(kind, url, more=""):
    return f'[[sink]]\nkind = "{kind}"\nurl = "{url}"\ntimeout = "30s"\n{more}\n'


def event(message, status="working", **more):
    return {"source": "codex", "task": "build", "status": status, "message": message} | more


def messages(bodies):
    return [body["message"] for body in bodies]


def settled(hub):
    wait_until(lambda: hub.get("/health")["outboxDepth"] == 0, lambda: hub.get("/health"))


def test_the_old_variables_make_the_old_sinks_and_loopback_needs_no_proxy(machine, receivers):
    events, notifications, robot, proxy = (receivers() for _ in range(4))
    hub = machine.start_hub(
        env={
            "PET_WEBHOOK_URL": f"{events.url}/pet/events?key=k",
            "PET_NOTIFICATION_WEBHOOK_URL": notifications.url,
            "PET_WEBHOOK_TOKEN": "hook-secret",
            "XIAOZHI_ASSISTANT_URL": f"{robot.url}/",
            "XIAOZHI_SOURCE_PREFIX": "Laptop",
            "XIAOZHI_WEBHOOK_TOKEN": "robot-secret",
            "PET_BRIDGE_SINK_TIMEOUT_MS": "30000",
            **dict.fromkeys(("http_proxy", "HTTP_PROXY", "ALL_PROXY"), proxy.url),
        }
    )
    hook = {"hook_event_name": "Notification", "session_id": "abc", "id": "línea\r\n1"}
    stored = hub.post("/events", hook | {"notification": {"message": "Approve edit?"}})["event"]
    (unread,) = hub.unread()
    hub.post(f"/notifications/{unread['id']}/ack")
    settled(hub)

    assert events.taken() == [stored]
    assert notifications.taken() == [unread]
    assert events.requests[0].path == "/pet/events?key=k"
    assert events.requests[0].headers["Authorization"] == "Bearer hook-secret"
    assert events.requests[0].headers["Idempotency-Key"] == "l%C3%ADnea%0D%0A1"
    about = {"source": "laptop-claude", "task": "abc", "priority": "high"}
    assert robot.taken() == [
        about | {"status": "waiting_user", "message": "Approve edit?", "needs_user": True},
        about | {"status": "clear", "message": "Notification acknowledged", "needs_user": False},
    ]
    assert robot.requests[0].path == "/assistant/notifications"
    assert robot.requests[0].headers["Authorization"] == "Bearer robot-secret"
    assert proxy.requests == []
    health = hub.get("/health")
    assert health["lastDeliveryError"] is None
    assert health["lastDeliverySuccessAt"].endswith("Z")
    assert "secret" not in (machine.state / "settings.json").read_text()


def test_after_an_outage_and_a_kill_a_webhook_gets_all_and_a_robot_the_latest(machine, receivers):
    webhook, robot = receivers(), receivers()
    webhook.answer = robot.answer = lambda body: 503
    config = sink("webhook", webhook.url) + sink("xiaozhi", robot.url)
    hub = machine.start_hub(config)
    sent = [event(f"step {n}", id=f"e{n}") for n in range(30)]
    sent += [event("other", task="lint"), event("done", "completed")]
    hub.post("/events", sent)
    wait_until(lambda: hub.get("/health")["lastDeliveryError"])
    wait_until(lambda: webhook.requests)
    hub.kill()

    hub = machine.start_hub(config)
    webhook.answer = robot.answer = lambda body: 200
    settled(hub)
    assert messages(webhook.taken()) == messages(sent)
    assert messages(robot.taken()) == ["other", "done"]
    tries = [r for r in webhook.requests if r.body["id"] == "e0"]
    assert len(tries) > 1
    assert {r.headers["Idempotency-Key"] for r in tries} == {"e0"}


def test_a_reply_whose_body_never_ends_still_counts(machine, receivers):
    endless = receivers()
    endless.answer = lambda body: (200, {"Content-Length": "100"})
    hub = machine.start_hub(sink("webhook", endless.url))
    hub.post("/events", [event("one"), event("two")])
    settled(hub)
    assert messages(endless.taken()) == ["one", "two"]


def test_refusals_are_set_aside_and_dead_sinks_slow_no_other(machine, receivers):
    picky, hung, moved, elsewhere = (receivers() for _ in range(4))
    release = threading.Event()
    picky.answer = lambda body: 422 if body["message"] == "bad" else 204
    hung.answer = lambda body: release.wait(PATIENCE) and 200
    moved.answer = lambda body: (307, {"Location": elsewhere.url})
    dead = f"http://127.0.0.1:{free_port()}/secret-path"
    urls = {"hung": hung.url, "dead": dead, "moved": moved.url, "picky": picky.url}
    hub = machine.start_hub("".join(sink("webhook", u, f'name = "{n}"') for n, u in urls.items()))
    hub.post("/events", [event("one"), event("bad"), event("two")])

    assert messages(picky.wait_for(2)) == ["one", "two"]
    assert hung.requests == []
    release.set()
    wait_until(lambda: [s["depth"] for s in hub.get("/sinks")["sinks"]] == [0, 3, 3, 0])
    wait_until(lambda: sum(bool(s["lastError"]) for s in hub.get("/sinks")["sinks"]) == 2)
    listed = {each["name"]: each for each in machine.json("sink", "ls")}
    assert (listed["picky"]["refused"], listed["picky"]["setAside"]) == (1, 1)
    problems = " ".join(hub.get("/health")["problems"])
    assert listed["picky"]["lastError"] is None
    assert "Sink picky has 1 set aside: the server said 422" in problems
    assert listed["dead"]["lastError"] == "connection refused"
    assert "redirect" in listed["moved"]["lastError"]
    assert elsewhere.requests == []

    picky.answer = lambda body: 200
    assert machine.run("sink", "retry", "picky").stdout == "picky: 1 queued again\n"
    assert messages(picky.wait_for(3))[-1] == "bad"
    tried = machine.run("sink", "test", check=False)
    assert tried.returncode == 1
    assert {"dead: connection refused", "picky: sent"} < set(tried.stdout.splitlines())
    assert picky.taken()[-1]["type"] == "test"
    assert "hung, dead" in machine.run("sink", "test", "nope", check=False).stderr
    assert "secret-path" not in hub.output() + str(hub.get("/health"))
