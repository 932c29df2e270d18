"""`petbridge phone`, and the pushes of a phone that it has signed in."""

import hashlib
import json
import re
import ssl
import subprocess
import tomllib
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import httpx
import psutil
import pytest

from tests.support import tailscale
from tests.support.machine import PETBRIDGE
from tests.support.programs import free_port
from tests.support.push_service import PushService
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow

LAN = ("phone", "--lan", "--address=127.0.0.1")


def client(url, **headers):
    options = {"trust_env": False, "timeout": PATIENCE, "verify": False}
    return httpx.Client(base_url=url, headers=headers, **options)


def sign_in(phone, link):
    secret = phone.post("/sign-in", json={"code": link.partition("code=")[2].strip()}).json()[
        "secret"
    ]
    phone.headers["Authorization"] = f"Bearer {secret}"


def restarted(machine, hub):
    hub.kill()
    hub = machine.start_hub(config := (machine.root / "bridge.toml").read_text())
    # The phone's port opens a moment after the hub's own.
    port = tomllib.loads(config)["phone"]["port"]
    own = psutil.Process(hub.process.pid)
    wait_until(lambda: port in [each.laddr.port for each in own.net_connections()])
    return hub


def test_with_no_way_it_names_the_choices_and_takes_no_plain_http(machine, hub):
    assert "--lan" in machine.run("phone", check=False).stderr
    assert "https://" in machine.run("phone", "--url=http://pet.example", check=False).stderr
    assert machine.run("phone", "--lan", "--address=nowhere", check=False).returncode
    assert (machine.root / "bridge.toml").read_text() == ""


def test_lan_serves_tls_until_it_is_closed_and_its_phones_are_signed_out(machine, hub):
    opened = machine.json(*LAN)
    url = opened["phone"]["url"]
    served = ssl.get_server_certificate(("127.0.0.1", urlsplit(url).port))
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(served)).hexdigest()
    assert opened["fingerprint"].replace(":", "").lower() == digest
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    waiting = machine.spawn(PETBRIDGE, "phone", **pipes)
    with client(url) as phone:
        assert phone.get("/agents").status_code == 403
        sign_in(phone, next(line for line in waiting.stdout if "code=" in line))
        assert "Signed in: phone" in waiting.communicate(timeout=PATIENCE)[0]
        restarted(machine, hub)
        assert machine.json("phone")["fingerprint"] == opened["fingerprint"]
        assert phone.get("/requests").status_code == 200
        assert machine.json("phone", "--off")["signedOut"] == 1
        with pytest.raises(httpx.TransportError):
            phone.get("/requests")
    with client(machine.json(*LAN)["phone"]["url"], **phone.headers) as again:
        assert again.get("/requests").status_code == 403


def test_tailscale_gets_one_mapping_whose_callers_are_never_local(machine, hub):
    theirs = {"443": "http://127.0.0.1:3000"}
    file = tailscale.install(machine, theirs)
    for _ in range(2):
        link = machine.run("phone", "--print").stdout
        assert link.startswith(f"https://{tailscale.NAME}:8443/#code=")
    mappings = json.loads(file.read_text())
    with client(mappings.pop("8443")) as proxy:
        assert (mappings, proxy.get("/agents").status_code) == (theirs, 403)
        sign_in(proxy, link)
        origin = {"Origin": f"https://{tailscale.NAME}:8443"}
        assert proxy.get("/requests", headers=origin).status_code == 200
    assert hub.tcp.get("/agents").status_code == 200
    machine.run("phone", "--off")
    assert json.loads(file.read_text()) == theirs


def test_the_users_own_proxy_gets_a_port_that_is_never_local_and_that_off_closes(machine, hub):
    assert hub.tcp.get("/agents", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403
    opened = machine.run("phone", "--url=https://pet.example/", "--print")
    target = re.search(r"must lead to (http://[\d.:]+)", opened.stderr)[1]
    assert hub.tcp.get("/agents").status_code == 200
    with client(target) as proxy:
        assert proxy.get("/agents").status_code == 403
        sign_in(proxy, opened.stdout)
        restarted(machine, hub)
        assert proxy.get("/requests").status_code == 200
        assert machine.json("phone", "--off")["signedOut"] == 1
        with pytest.raises(httpx.TransportError):
            proxy.get("/agents")
    port = free_port()
    again = machine.json("phone", "--url=https://pet.example", f"--port={port}")
    assert again["phone"]["port"] == port


def test_a_push_is_sealed_and_signed_opens_its_agent_and_stops_with_its_subscription(machine, hub):
    def finish(task):
        hub.post("/events", {"source": "ci", "task": task, "status": "error"})

    opened = machine.json(*LAN)
    with closing(PushService()) as service, client(opened["phone"]["url"]) as phone:
        sign_in(phone, opened["link"])
        key = phone.post("/push/key").json()["key"]
        phone.post("/push/subscribe", json=service.subscription).raise_for_status()
        hub = restarted(machine, hub)
        finish("one")
        [push] = service.wait_for(1)
        assert ("one" in push["title"] + push["body"], push["unread"]) == (True, 1)
        assert parse_qs(push["place"]) == {"agent": [hub.agents()[0]["key"]]}
        assert service.claims(key)["aud"] == service.url

        service.answer = lambda body: 410
        finish("two")
        wait_until(lambda: not phone.get("/push").json()["subscribed"])

        phone.post("/push/subscribe", json=service.subscription).raise_for_status()
        machine.run("phone", "--off")
        finish("three")
        wait_until(lambda: not any(sink["depth"] for sink in hub.get("/health")["sinks"]))
        assert len(service.requests) == 2
