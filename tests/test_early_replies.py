"""A hub may refuse a request by its head, and close before the body is sent."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec
import pytest

from petbridge import client
from petbridge.compat.remote import Rejected, Remote
from tests.support.waiting import PATIENCE

# More than a socket holds, so that its sender is always cut off.
BODY = {"message": "x" * (8 << 20)}
REFUSAL = b'{"message": "Too large."}'


@contextmanager
def refusing(address, family):
    def refuse():
        with server.accept()[0] as caller:
            caller.recv(1024)
            caller.sendall(
                b"HTTP/1.1 413 \r\ncontent-length: %d\r\n\r\n%s" % (len(REFUSAL), REFUSAL)
            )

    with socket.create_server(address, family=family) as server, ThreadPoolExecutor(1) as thread:
        server.settimeout(PATIENCE)
        thread.submit(refuse)
        yield server


@pytest.fixture
def refusing_hub(machine, monkeypatch):
    monkeypatch.setenv("PETBRIDGE_HOME", str(machine.state))
    machine.state.mkdir(mode=0o700)
    with refusing(str(client.hub_socket(machine.state)), socket.AF_UNIX):
        yield


def test_a_command_reads_the_refusal(refusing_hub):
    with pytest.raises(client.HubRefused, match="Too large"):
        client.call("POST", "/events", BODY)


def test_a_link_passes_the_refusal_on(machine, refusing_hub):
    imports = "import sys, pathlib, petbridge.peers.ssh.relay as r"
    code = f"{imports}; r.Relay(pathlib.Path(sys.argv[1])).run()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    relay = machine.spawn(sys.executable, "-c", code, machine.state, **pipes)
    call = {"id": 1, "method": "POST", "path": "/events", "body": BODY["message"], "by": None}
    relay.stdin.write(msgspec.json.encode(call) + b"\n")
    relay.stdin.flush()
    reply = next(line for line in relay.stdout if line.startswith(b"1 "))
    assert reply.startswith(b"1 413 ")
    assert reply.endswith(REFUSAL + b"\n")


def test_an_event_for_another_hub_is_rejected_and_not_tried_again():
    with refusing(("127.0.0.1", 0), socket.AF_INET) as server:
        remote = Remote(f"http://127.0.0.1:{server.getsockname()[1]}/events")
        with pytest.raises(Rejected, match="Too large"):
            remote.post(BODY)
        remote.close()
