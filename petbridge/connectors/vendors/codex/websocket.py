"""A WebSocket client as a stream of lines, which is what `jsonrpc.Peer` reads and writes."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import trio
from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import ProtocolError


@contextlib.asynccontextmanager
async def open_lines(socket: Path) -> AsyncIterator[trio.abc.Stream]:
    """Connect over a Unix socket. Raises OSError if nothing there takes a WebSocket."""
    async with _Lines(await trio.open_unix_socket(socket)) as lines:
        await lines.upgrade()
        yield lines


class _Lines(trio.abc.Stream):
    """Each `send_all` is one text message, and each message that comes is one line of JSON."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._writing = trio.Lock()

    async def upgrade(self) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            await self._send(events.Request(host="localhost", target="/"))
            if isinstance(await self._next_event(), events.AcceptConnection):
                return
        raise ConnectionRefusedError("It did not accept a WebSocket.")

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._send(events.TextMessage(bytes(data).decode().removesuffix("\n")))

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            match await self._next_event():
                case events.TextMessage(data=text, message_finished=finished) if text or finished:
                    # In JSON a line break can only be white space.
                    return text.replace("\n", " ").encode() + b"\n" * finished
                case events.Ping() as ping:
                    await self._send(ping.response())
                case events.CloseConnection() | None:
                    return b""

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def _send(self, event: events.Event) -> None:
        try:
            async with self._writing:
                await self._stream.send_all(self._protocol.send(event))
        except ProtocolError as error:
            raise trio.BrokenResourceError from error

    async def _next_event(self) -> events.Event | None:
        """None once the other end has gone."""
        try:
            while (event := next(self._protocol.events(), None)) is None:
                if not (data := await self._stream.receive_some()):
                    return None
                self._protocol.receive_data(bytes(data))
        except ProtocolError as error:
            raise trio.BrokenResourceError from error
        return event
