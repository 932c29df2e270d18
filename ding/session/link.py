"""A lasting Trio connection to a session host."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Self

import trio

from ding.session import folder, wire
from ding.session.control import ended_session, not_running, unreachable
from ding.session.info import SessionInfo


class SessionLink:
    """Iterate for the session's info: now, then at each change.

    The last info has an `exit`, even if the session host was killed. A restart does not end the
    iteration: it yields an info with an `exit`, then one with a new `pid`.
    """

    def __init__(self, home: Path, name: str, stream: trio.SocketStream) -> None:
        self._home, self._name, self._stream = home, name, stream
        self._decoder = wire.Decoder()
        self._received: list[wire.Message | bytes] = []
        self._sending = trio.StrictFIFOLock()
        self._last: SessionInfo | None = None

    async def offer(self, offer: wire.MailOffer) -> None:
        """Say whether mail waits. Offer again when the inbox or its status file changes."""
        await self._send(offer)

    async def banner(self, text: str | None) -> None:
        """Show a line to whoever is attached, or withdraw it.

        The next key also withdraws the line, and increments `typing`. The program never gets it.
        """
        await self._send(wire.Banner(text))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionInfo:
        while (item := await self._next()) is not None:
            if isinstance(item, wire.Info):
                self._last = item.info
                return item.info
        if self._last and self._last.exit:
            raise StopAsyncIteration
        self._last = ended_session(self._home, self._name)
        if self._last is None:
            raise StopAsyncIteration
        return self._last

    async def _greet(self) -> None:
        await self._send(wire.Hello())
        if (greeting := await self._next()) is None:
            raise not_running(self._home, self._name)
        wire.check_hello(self._name, greeting)
        await self._send(wire.Watch())

    async def _send(self, message: wire.Message) -> None:
        async with self._sending:
            # The iteration reports a lost session host.
            with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                await self._stream.send_all(wire.encode(message))

    async def _next(self) -> wire.Message | bytes | None:
        while not self._received:
            try:
                data = await self._stream.receive_some()
            except trio.BrokenResourceError:
                return None
            if not data:
                return None
            self._received = self._decoder.feed(bytes(data))
        return self._received.pop(0)


@contextlib.asynccontextmanager
async def open_link(home: Path, name: str) -> AsyncIterator[SessionLink]:
    """Raises `control.NotRunning`, `control.NoAnswer`, or UserError for another protocol."""
    try:
        stream = await trio.open_unix_socket(folder.socket_file(home, name))
    except (FileNotFoundError, ConnectionError, BlockingIOError):
        raise unreachable(home, name) from None
    async with stream:
        link = SessionLink(home, name, stream)
        await link._greet()
        yield link
