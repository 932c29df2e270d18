"""Listening sockets, and Hypercorn on each connection."""

import errno
import logging
import socket
from pathlib import Path
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import LifespanState

from ding.errors import UserError
from petbridge.web.door import Door

BACKLOG = 1024
# A client that takes no bytes for this long is cut off.
WRITE_TIMEOUT = 10.0
IDLE_TIMEOUT = 30.0

log = logging.getLogger("petbridge")


def listen_tcp(host: str, port: int, setting: str) -> socket.socket:
    """`setting` names where a person can change the address."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            problem = f"Port {port} on {host} is in use. Stop the program that has it"
        else:
            problem = f"Cannot listen on {host}:{port} ({error}). Check the address"
        raise UserError(f"{problem}, or change {setting}.") from None


def listen_unix(path: Path) -> socket.socket:
    """Only for the holder of the hub's lock: it replaces what an earlier hub left."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen(BACKLOG)
    return listener


async def serve(door: Door, listener: socket.socket) -> None:
    """Serve until cancelled.

    Not `hypercorn.trio.serve`, which offers no way to end a write: it shields them, so one client
    that stops reading would hold its connection, and the hub's exit, for ever.
    """
    config = Config()
    config.errorlog = log
    config.include_server_header = False
    config.keep_alive_timeout = IDLE_TIMEOUT
    config.keep_alive_max_requests = 1_000_000
    config.websocket_max_message_size = 65536
    app, worker = ASGIWrapper(door), WorkerContext(None)  # type: ignore[arg-type]
    state: LifespanState = {"on_socket": listener.family == socket.AF_UNIX}
    connections: set[_Connection] = set()

    async def converse(stream: trio.SocketStream) -> None:
        connection: Any = _Connection(stream)
        connections.add(connection)
        try:
            await TCPServer(app, config, worker, state, connection).run()
        except Exception as error:
            # The type alone: the text may quote the request, and with it a token.
            log.warning("A connection failed with %s.", type(error).__name__)
        finally:
            connections.discard(connection)

    listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener.dup()))]
    async with trio.open_nursery() as nursery:
        try:
            await trio.serve_listeners(converse, listeners, handler_nursery=nursery)
        finally:
            for connection in connections:
                connection.socket.close()


class _Connection:
    """The part of a stream that Hypercorn uses, with a deadline on writes."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self.socket = stream.socket
        self.receive_some = stream.receive_some
        self.send_eof = stream.send_eof
        self.aclose = stream.aclose

    async def send_all(self, data: bytes) -> None:
        unsent = memoryview(data)
        try:
            while unsent:
                with trio.fail_after(WRITE_TIMEOUT):
                    unsent = unsent[await self.socket.send(unsent) :]
        except (trio.TooSlowError, OSError) as error:
            self.socket.close()
            raise trio.BrokenResourceError from error
