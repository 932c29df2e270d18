"""Listening sockets, and Hypercorn on each connection."""

import errno
import logging
import socket
from pathlib import Path
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.worker_context import WorkerContext

from ding.errors import UserError
from petbridge.flow.health import first_cause
from petbridge.web.connection import Connection

BACKLOG = 1024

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


async def serve(application: Any, listener: socket.socket) -> None:
    """Serve an ASGI application until cancelled, then drop every connection at once."""
    config = Config()
    config.errorlog = log
    config.include_server_header = False
    config.keep_alive_max_requests = 1_000_000
    config.websocket_max_message_size = 65536
    app, worker = ASGIWrapper(application), WorkerContext(None)
    state = {"on_socket": listener.family == socket.AF_UNIX}
    connections: set[Connection] = set()

    async def converse(stream: trio.SocketStream) -> None:
        connection = Connection(app, config, worker, state, stream)
        connections.add(connection)
        try:
            await connection.run()
        except Exception as error:
            # The type alone: the text may quote the request, and with it a token.
            log.warning("A connection failed with %s.", type(first_cause(error)).__name__)
        finally:
            connections.discard(connection)

    listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener.dup()))]
    async with trio.open_nursery() as nursery:
        try:
            await trio.serve_listeners(converse, listeners, handler_nursery=nursery)
        finally:
            for connection in connections:
                connection.socket.close()
