"""Listening sockets, and Hypercorn on each connection."""

import errno
import logging
import socket
import ssl
from pathlib import Path
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.worker_context import WorkerContext

from ding.errors import UserError
from petbridge.flow.groups import first_cause
from petbridge.flow.signals import Signal
from petbridge.store.files import identity
from petbridge.web import owners
from petbridge.web.connection import Connection, TlsConnection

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
    """Call only while holding the hub's lock: this replaces any socket file at `path`."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen(BACKLOG)
    return listener


class SocketFile:
    """The hub's Unix socket, which can be made again if its file is deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._listener = listen_unix(path)
        self._bound = identity(path)
        self._replaced = Signal()

    def in_place(self) -> bool:
        return identity(self.path) == self._bound

    def listen_again(self) -> None:
        old, self._listener = self._listener, listen_unix(self.path)
        self._bound = identity(self.path)
        old.close()
        self._replaced.fire()

    async def serve(self, application: Any) -> None:
        """Serve each new socket. Clients of an earlier one, like a waiting hook, stay connected."""
        async with trio.open_nursery() as nursery:
            async for _ in self._replaced:
                nursery.start_soon(serve, application, self._listener)

    def close(self) -> None:
        if self.in_place():
            self.path.unlink()
        self._listener.close()


async def serve_afar(application: Any, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
    """Serve a listener on which no caller counts as local."""
    await serve(application, listener, tls=tls, is_relayed=True)


async def serve(
    application: Any,
    listener: socket.socket,
    *,
    tls: ssl.SSLContext | None = None,
    is_relayed: bool = False,
) -> None:
    """Serve an ASGI application until cancelled, then drop every connection at once."""
    config = Config()
    config.errorlog = log
    config.include_server_header = False
    config.keep_alive_max_requests = 1_000_000
    config.websocket_max_message_size = 65536
    app, worker = ASGIWrapper(application), WorkerContext(None)
    on_socket = listener.family == socket.AF_UNIX
    asks_owner = not (on_socket or is_relayed) and getattr(application, "asks_owner", False)
    connections: dict[Connection, trio.CancelScope] = {}

    async def serve_connection(stream: trio.SocketStream) -> None:
        state = {
            "on_socket": on_socket,
            "is_relayed": is_relayed,
            "from_owner": asks_owner and await owners.is_own(stream.socket),
        }
        secure = tls and trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
        connection = (TlsConnection if secure else Connection)(
            app, config, worker, state, secure or stream
        )
        await trio.lowlevel.checkpoint_if_cancelled()
        # Cancelled only once its socket is closed, or Hypercorn would answer with an empty 500.
        connections[connection] = scope = trio.CancelScope(shield=True)
        try:
            with scope:
                await connection.run()
        except Exception as error:
            # Log only the type: the message may quote the request, token included.
            log.warning("A connection failed with %s.", type(first_cause(error)).__name__)
        finally:
            del connections[connection]

    listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener.dup()))]
    async with trio.open_nursery() as nursery:
        try:
            await trio.serve_listeners(serve_connection, listeners, handler_nursery=nursery)
        finally:
            for connection, scope in connections.items():
                connection.socket.close()
                scope.cancel()
