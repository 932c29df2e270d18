"""Real hubs and a real Mosquitto."""

import json
import subprocess
from itertools import takewhile

import pytest

from petbridge.peers.mqtt import topics
from tests.support.broker import Broker, Relay
from tests.support.machine import Machine
from tests.support.programs import need
from tests.support.waiting import wait_until


@pytest.fixture
def join():
    machines = []

    def join(name, port, more="", scheme="mqtt"):
        machines.append(Machine())
        config = f'[bridge]\nname = "{name}"\n[fleet]\nbroker = "{scheme}://localhost:{port}"\n'
        hub = machines[-1].start_hub(config + more)
        hub.machine = machines[-1]
        return hub

    yield join
    for machine in machines:
        machine.close()


def rows(hub):
    return sorted((agent["host"], agent["name"], agent["state"]) for agent in hub.agents())


def unread(hub):
    listed = hub.get("/notifications", limit=10_000)["notifications"]
    return sorted(notification["message"] for notification in listed)


def alert(hub, *messages):
    hub.post("/events", [{"task": "app", "status": "error", "message": m} for m in messages])


def test_two_hubs_show_both_and_a_lost_one_is_unreachable(machine, join):
    broker = Broker(machine)
    laptop, server = join("laptop", broker.port), join("server", broker.port)
    laptop.post("/events", {"task": "app", "status": "idle"})
    with laptop.stream() as frames:
        server.post("/events", {"task": "app", "status": "running"})
        next(d for name, d, _ in frames if name == "agent" and d.get("state") == "working")
    both = [("laptop", "app", "idle"), ("server", "app", "working")]
    wait_until(lambda: rows(laptop) == rows(server) == both)
    polled = laptop.get("/esp32/poll")
    assert polled["current_status"] == "working"
    assert [agent["host"] for agent in polled["agents"]] == ["server", "laptop"]
    listing = laptop.machine.run("ls").stdout
    assert "laptop" in listing
    assert "server" in listing

    alert(server, "first", "second")
    wait_until(lambda: unread(laptop) == ["first", "second"])
    laptop.post(f"/notifications/{server.unread()[0]['id']}/ack")
    wait_until(lambda: unread(server) == ["first"])

    server.kill()
    wait_until(lambda: rows(laptop) == [both[0], ("server", "app", "unreachable")])
    assert unread(laptop) == ["first"]


@pytest.mark.slow
def test_the_views_agree_after_a_cut_and_a_broker_crash(machine, join):
    broker = Broker(machine)
    relay = Relay(broker.port)
    far, near = join("far", relay.port), join("near", broker.port)
    alert(near, "acked while cut off")
    wait_until(lambda: unread(far))

    relay.cut()
    wait_until(lambda: rows(far) == [("near", "app", "unreachable")])
    far.post("/notifications/ack-all")
    expected = [f"{n} {side}" for n in range(300) for side in ("far", "near")]
    alert(far, *expected[::2])
    alert(near, *expected[1::2])
    relay.open.set()
    wait_until(lambda: unread(far) == unread(near) == sorted(expected))

    broker.kill()
    wait_until(lambda: "No link to the broker" in " ".join(near.get("/health")["problems"]))
    alert(far, "broker down")
    broker.start()
    everything = sorted([*expected, "broker down"])
    wait_until(lambda: unread(near) == everything and rows(far) == rows(near))
    assert {state for _, _, state in rows(near)} == {"error"}
    with near.stream(headers={"last-event-id": "0"}) as frames:
        history = takewhile(lambda frame: frame[0] != "ready", frames)
        raised = [data["message"] for name, data, _ in history if name == "notification"]
    assert sorted(raised) == sorted([*everything, "acked while cut off"])
    relay.close()


def test_bad_messages_are_counted_and_home_assistant_can_acknowledge(machine, join):
    broker = Broker(machine)
    with broker.watch() as client:
        client.publish(topics.topic("desk", "ack-all"), "PRESS", retain=True).wait_for_publish()
        hub = join("desk", broker.port, "home_assistant = true")
        hub.post("/events", {"task": "app", "status": "needs-attention", "prompt": "PRIVATE"})

        def config(component, key):
            name = f"homeassistant/{component}/petbridge_desk_{key}/config"
            return json.loads(wait_until(lambda: client.latest.get(name)))

        def summary():
            return json.loads(client.latest.get(config("sensor", "state")["state_topic"], "{}"))

        wait_until(lambda: summary().items() >= {"state": "waiting", "unread": 1}.items())
        agent = {"key": "k", "name": "n", "source": "s", "state": "idle", "since": "soon"}
        junk = ["{", '{"items": 1}', json.dumps({"items": [agent]}), " " * 5_000_000]
        for payload in junk:
            client.publish(topics.topic("other", "agents"), payload, qos=1)
        client.publish(topics.topic("bad name", "status"), "{}", qos=1)
        wait_until(lambda: hub.get("/health")["fleet"]["dropped"] == len(junk) + 1)
        assert len(hub.agents()) == len(hub.unread()) == 1
        assert not any(b"PRIVATE" in payload for payload in client.latest.values())

        button = config("button", "acknowledge")
        client.publish(button["command_topic"], "PRESS")
        wait_until(lambda: summary()["unread"] == 0)
        client.latest.clear()
        client.publish("homeassistant/status", "online")
        assert config("button", "acknowledge") == button


@pytest.mark.slow
def test_tls_passwords_and_the_documented_acl(machine, join, request):
    root = machine.root
    key, cert, passwords, acl = (root / name for name in ("key", "cert", "passwords", "acl"))
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    make_cert = [need("openssl"), "req", "-x509", *new_key, *subject, "-keyout", key, "-out", cert]
    subprocess.run(make_cert, check=True, capture_output=True)
    passwords.touch(0o600)
    for user in ("one", "two"):
        subprocess.run([need("mosquitto_passwd"), "-b", passwords, user, "HUSH"], check=True)
    manual = (request.config.rootpath / "docs/fleet.md").read_text()
    acl.write_text(manual.split("```acl\n")[1].split("```")[0])
    files = {"certfile": cert, "keyfile": key, "password_file": passwords, "acl_file": acl}
    broker = Broker(machine, "\n".join(f"{name} {file}" for name, file in files.items()))

    def secure(name, password="HUSH", ca=f'ca = "{cert}"'):
        return join(
            name, broker.port, f'username = "{name}"\npassword = "{password}"\n{ca}', "mqtts"
        )

    one, two = secure("one"), secure("two")
    alert(one, *(f"{n:03}" + "x" * 400 for n in range(100)))
    wait_until(lambda: len(unread(two)) == 100)
    two.post("/notifications/ack-all")
    wait_until(lambda: unread(one) == [])

    wrong, untrusting = secure("three", password="WRONG"), secure("two", ca="")
    wait_until(lambda: "refused the login" in wrong.get("/health")["fleet"]["error"])
    wait_until(lambda: "not trusted" in untrusting.get("/health")["fleet"]["error"])
    assert "WRONG" not in wrong.output()
