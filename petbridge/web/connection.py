"""Hypercorn's connection, with its writing and its idle timer replaced.

Hypercorn shields each write and gives it no deadline, so one client that stops reading would hold
its connection, and the hub's exit, for ever. It also spends two writes and a task on each request:
`scripts/bench web` shows what avoiding them saves (docs/performance.md).

The class is private to Hypercorn, so pyproject.toml pins its minor version.
"""

import math
import os
from contextlib import suppress
from typing import Any

import h11
import trio
from hypercorn.events import Closed, Event, RawData
from hypercorn.trio.tcp_server import TCPServer

# A client that takes no bytes for this long is cut off.
WRITE_TIMEOUT = 10.0
IDLE_TIMEOUT = 30.0
_TLS_STEP = 16384


class Connection(TCPServer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.socket: trio.socket.SocketType = getattr(
            self.stream, "transport_stream", self.stream
        ).socket
        self.idle_task = self._idle = _IdleTimer()  # type: ignore[assignment]
        self._head = b""

    async def protocol_send(self, event: Event) -> None:
        if not isinstance(event, RawData):
            await super().protocol_send(event)
        elif not self._head and _is_head_of_whole_reply(event.data):
            self._head = _closing(event.data) if self._request_is_unfinished() else event.data
        elif data := self._head + event.data:
            self._head = b""
            try:
                await self._write(data)
            except (OSError, trio.TooSlowError, trio.ClosedResourceError, trio.BrokenResourceError):
                self.socket.close()
                await self.protocol.handle(Closed())

    def _request_is_unfinished(self) -> bool:
        """Whether the request's body is still arriving.

        Hypercorn closes the connection after replying to such a request, without telling the
        client.
        """
        http: Any = self.protocol.protocol
        return http.connection.their_state is h11.SEND_BODY

    async def _write(self, data: bytes) -> None:
        unsent = memoryview(data)
        if not self.send_lock.locked():
            with suppress(BlockingIOError):
                unsent = unsent[os.write(self.socket.fileno(), unsent) :]
        if not unsent:
            return
        async with self.send_lock:
            while unsent:
                with trio.fail_after(WRITE_TIMEOUT, shield=True):
                    unsent = unsent[await self.socket.send(unsent) :]

    async def _read_data(self) -> None:
        with self._idle.scope:
            await super()._read_data()


class TlsConnection(Connection):
    async def _write(self, data: bytes) -> None:
        async with self.send_lock:
            for start in range(0, len(data), _TLS_STEP):
                with trio.fail_after(WRITE_TIMEOUT, shield=True):
                    await self.stream.send_all(data[start : start + _TLS_STEP])


class _IdleTimer:
    def __init__(self) -> None:
        self.scope = trio.CancelScope()

    async def restart(self, *_: object) -> None:
        self.scope.deadline = trio.current_time() + IDLE_TIMEOUT

    async def stop(self) -> None:
        self.scope.deadline = math.inf


def _closing(head: bytes) -> bytes:
    """Tells the client to send its next request on a new connection."""
    return head.replace(b"\r\n", b"\r\nconnection: close\r\n", 1)


def _is_head_of_whole_reply(data: bytes) -> bool:
    """Whether the body follows at once, so that both can go in one write."""
    return data.startswith(b"HTTP/1.1 ") and b"\r\ncontent-length: " in data
