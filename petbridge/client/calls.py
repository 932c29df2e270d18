"""Calling the hub from a command: blocking, on the state folder's socket, quick to import."""

import http.client
import json
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ding.errors import UserError
from ding.paths import socket_path, state_home

TIMEOUT = 10.0
# Three times the interval between the stream's keep-alives.
STREAM_TIMEOUT = 45.0


class HubDown(UserError):
    """No hub answered. If `reached`, the connection was made, so the request may have run."""

    def __init__(self, home: Path, *, reached: bool) -> None:
        super().__init__(
            f"The hub on {home} stopped answering. See `petbridge doctor`."
            if reached
            else f"No hub is running on {home}. Start one with `petbridge run`. After a reboot, "
            "`petbridge resume --all` starts it and brings your agents back."
        )
        self.reached = reached


class HubRefused(UserError):
    def __init__(self, status: int, body: Mapping[str, Any]) -> None:
        super().__init__(body.get("message") or body.get("error") or f"The hub said {status}.")
        self.status = status
        self.body = body


def hub_socket(home: Path) -> Path:
    return socket_path(home / "hub.sock")


def call(method: str, path: str, body: object = None, *, timeout: float = TIMEOUT) -> Any:
    """Call the hub and return its parsed JSON reply. The caller must URL-quote `path`'s parts."""
    data = None if body is None else json.dumps(body).encode()
    with request(method, path, data, timeout=timeout) as response:
        return json.loads(response.read())


def stream(path: str = "/stream", last_id: str | None = None) -> Iterator[tuple[str, Any, str]]:
    """Yield each server-sent event's name and data, and the last id. Ends by raising HubDown."""
    headers = {"Last-Event-ID": last_id} if last_id else {}
    fields = {"id": last_id or ""}
    with request("GET", path, headers=headers, timeout=STREAM_TIMEOUT) as response:
        for line in response:
            name, _, value = line.decode().rstrip("\n").partition(": ")
            fields[name] = value
            if line == b"\n" and "data" in fields:
                yield fields["event"], json.loads(fields.pop("data")), fields["id"]
    raise HubDown(state_home(), reached=True)


@contextmanager
def request(
    method: str,
    path: str,
    data: bytes | None = None,
    *,
    headers: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT,
) -> Iterator[http.client.HTTPResponse]:
    """Yields the open response. Raises HubRefused on an error status, and HubDown on no reply."""
    home, reached = state_home(), False
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(timeout)
        try:
            connection.sock.connect(str(hub_socket(home)))
            reached = True
            response = exchange(connection, method, path, data, headers or {})
            if response.status >= 400:
                raise HubRefused(response.status, json.loads(response.read() or b"{}"))
            yield response
        except (OSError, http.client.HTTPException, json.JSONDecodeError):
            raise HubDown(home, reached=reached) from None


def exchange(
    connection: http.client.HTTPConnection,
    method: str,
    path: str,
    data: bytes | None,
    headers: Mapping[str, str],
) -> http.client.HTTPResponse:
    """Send a request and return the response.

    A hub that refuses a request may close the connection before the body is sent. Its reply can
    still be read, and says why.
    """
    with suppress(BrokenPipeError, ConnectionResetError):
        connection.request(method, path, data, headers)
    return connection.getresponse()
