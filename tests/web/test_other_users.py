"""With no token set, loopback TCP serves the hub's own OS user and nobody else."""

import os
import re
import socket
import subprocess
import sys

import pytest

from petbridge.web import owners
from tests.support.programs import free_port, missing, need

NOBODY = 65534
# Pages that hold no data, and routes that take a secret of their own in the body.
OPEN = {
    "GET /",
    "GET /pet",
    "GET /static/{name}",
    "GET /worker.js",
    "POST /sign-in",
    "POST /buttons",
}
UPGRADE = [
    *("-H", "Connection: Upgrade", "-H", "Upgrade: websocket", "-H", "Sec-WebSocket-Version: 13"),
    *("-H", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="),
]


def as_another_user(method, url, *more):
    """The status and the body."""
    curl = [need("curl"), "-sS", "--noproxy", "*", "-m", "10", "-w", "%{http_code}", "-X", method]
    try:
        done = subprocess.run([*curl, *more, url], user=NOBODY, capture_output=True, env={})
    except OSError:
        missing("Only root can run a client as another user.")
    return int(done.stdout[-3:]), done.stdout[:-3].decode()


@pytest.mark.slow
def test_another_user_gets_nothing_from_any_route_until_it_has_a_token(machine):
    pet_ports = free_port(), free_port()
    hub = machine.start_hub("[pet]\nunipet_port = {}\nunipet_ws_port = {}".format(*pet_ports))
    hub.tcp.post("/events", json={"task": "secret-task", "status": "error"}).raise_for_status()
    paths = hub.tcp.get("/openapi.json").json()["paths"]
    routes = [(method.upper(), path) for path in paths for method in paths[path]]
    assert len(routes) > 60
    for method, path in routes:
        url = hub.url + re.sub(r"\{\w+\}", "x", path)
        status, body = as_another_user(method, url, *(["-d", "{}"] if method == "POST" else []))
        assert "secret-task" not in body
        assert status in (401, 403) or f"{method} {path}" in OPEN, (method, path, body)
    streams = [path for path in paths if "text/event-stream" in str(paths[path])]
    assert "/stream" in streams
    for base in (hub.url, *(f"http://127.0.0.1:{port}" for port in pet_ports)):
        for path in ("/ws", *streams):
            url = base + re.sub(r"\{\w+\}", "x", path)
            assert as_another_user("GET", url, *UPGRADE)[0] == 401, url
        assert as_another_user("GET", f"{base}/agents")[0] == 401
        assert as_another_user("POST", f"{base}/events", "-d", "{}")[0] == 401
    assert len(hub.unread()) == len(hub.get("/events")["events"]) == 1

    said = as_another_user("GET", f"{hub.url}/agents")[1]
    assert "only the OS user that it runs as" in said
    assert "petbridge token create --scope read" in said
    secret = machine.json("token", "create", "theirs", "--scope", "read")["secret"]
    bearer = ("-H", f"Authorization: Bearer {secret}")
    assert "secret-task" in as_another_user("GET", f"{hub.url}/agents", *bearer)[1]


@pytest.mark.skipif(sys.platform != "linux", reason="It asks Linux's kernel.")
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_caller_is_known_only_while_it_is_connected(host):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with (
        socket.create_server((host, 0), family=family) as listener,
        socket.create_connection(listener.getsockname()[:2]) as caller,
        listener.accept()[0] as accepted,
    ):
        ends = accepted.getpeername()[:2], accepted.getsockname()[:2]
        assert owners.owner_by_kernel(family, *ends) == os.geteuid()
        assert owners.is_in_own_process(*ends)
        # A listener's own port, with no such connection.
        assert owners.owner_by_kernel(family, ends[1], (host, 1)) is None
        caller.close()
        assert owners.owner_by_kernel(family, *ends) is None
        assert not owners.is_in_own_process(*ends)
