import re
import socket
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
import segno

from petbridge.cli.open import phone_address
from petbridge.web.dashboard import LINK_SECONDS
from tests.support.staged_hub import StagedHub


def exchange(client, link, **options):
    return client.post("/sign-in", json={"code": link.strip().partition("#code=")[2]}, **options)


def bearing(reply):
    return {"authorization": f"Bearer {reply.json()['secret']}"}


def test_a_link_works_once_and_its_token_can_be_revoked(machine, hub):
    link = machine.run("open").stdout
    assert link.startswith(f"{hub.url}/#code=")
    assert hub.tcp.post("/sign-in/links").status_code == 403
    assert exchange(hub.tcp, "#code=guess").status_code == 401
    first = bearing(exchange(hub.tcp, link))
    assert exchange(hub.tcp, link).status_code == 401
    assert hub.tcp.get("/decisions", headers=first).status_code == 200

    second = bearing(exchange(hub.tcp, machine.run("open").stdout, headers=first))
    assert hub.tcp.get("/decisions", headers=first).status_code == 401
    assert [token["name"] for token in hub.get("/tokens")["tokens"]] == ["dashboard (a browser)"]
    assert hub.tcp.post("/sign-out", headers=second).status_code == 200
    assert hub.get("/tokens")["tokens"] == []

    assert "cannot reach a hub on loopback" in machine.run("open", "--qr", check=False).stderr
    for method, part in (("GET", "screen"), ("POST", "status"), ("POST", "messages")):
        assert hub.tcp.request(method, f"/sessions/api/{part}").status_code == 401
    assert hub.socket.get("/sessions/api/screen").status_code == 404
    assert hub.socket.post("/sessions/api/messages", json={"body": "hi"}).status_code == 404


def test_a_link_lapses(machine):
    with (
        closing(StagedHub(machine.state)) as hub,
        httpx.Client(base_url=hub.url, trust_env=False, timeout=None) as client,
    ):
        link, later = hub.sign_in_link(), hub.context.intake.clock() + LINK_SECONDS + 1
        hub.context.intake.clock = lambda: later
        assert exchange(client, link).status_code == 401


def test_a_phone_signs_in_with_the_qr_code(machine):
    hub = machine.start_hub(
        '[bridge]\npublic_url = "https://pets.example/"\ntoken = "a-long-secret"'
    )
    *drawing, link = machine.run("open", "--qr").stdout.splitlines()
    assert link.startswith("https://pets.example/#code=")
    dark = [[cell not in light for cell in line] for line in drawing for light in ("█▀", "█▄")]
    wanted = [list(map(bool, row)) for row in segno.make(link).matrix_iter(border=2)]
    assert dark[: len(wanted)] == wanted

    phone = {"host": "pets.example", "origin": "https://pets.example"}
    page = hub.tcp.get("/", headers=phone)
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    for path in re.findall(r'"(static/[^"]+)"', page.text):
        assert hub.tcp.get(path, headers=phone).status_code == 200
    assert hub.tcp.get("/static/dashboard.py").status_code == 404
    assert hub.tcp.get("/agents", headers=phone).status_code == 403
    signed_in = phone | bearing(exchange(hub.tcp, link, headers=phone))
    assert hub.tcp.get("/decisions", headers=signed_in).status_code == 200


@pytest.mark.parametrize(
    ("host", "address"),
    [("0.0.0.0", "192.0.2.7"), ("::", "[2001:db8::7]"), ("192.0.2.9", "192.0.2.9")],
)
def test_the_phone_is_given_an_address_that_faces_the_network(monkeypatch, host, address):
    def addresses(*texts):
        family = {True: socket.AF_INET6, False: socket.AF_INET}
        return [SimpleNamespace(family=family[":" in text], address=text) for text in texts]

    interfaces = {
        "lo": addresses("127.0.0.1", "::1"),
        "docker0": addresses("198.51.100.1"),
        "wlan0": addresses("fe80::1%wlan0", "192.0.2.7", "2001:db8::7"),
    }
    monkeypatch.setattr("psutil.net_if_addrs", lambda: interfaces)
    up = dict.fromkeys(interfaces, SimpleNamespace(isup=True))
    monkeypatch.setattr("psutil.net_if_stats", lambda: up)
    assert phone_address({"public_url": "", "host": host, "port": 9}) == f"http://{address}:9"
