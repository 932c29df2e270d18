"""A connection to an app-server that a person's terminal is using too."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, NamedTuple

import trio

from petbridge import __version__
from petbridge.connectors.jsonrpc import Closed, Id, Peer
from petbridge.connectors.payload import MAX_PATH, Payload, at, items, text
from petbridge.connectors.vendors.codex.websocket import open_lines

HANDSHAKE_SECONDS = 10
# With more unread messages than this, the connection is dropped and the next one starts afresh.
MAX_UNREAD = 1024
# Notifications to opt out of: they are most of the traffic, and say nothing about state.
_UNWANTED = """
    item/agentMessage/delta item/plan/delta item/commandExecution/outputDelta
    item/fileChange/outputDelta item/fileChange/patchUpdated item/reasoning/textDelta
    item/reasoning/summaryTextDelta item/reasoning/summaryPartAdded item/mcpToolCall/progress
    turn/diff/updated turn/plan/updated hook/started hook/completed thread/tokenUsage/updated
    thread/realtime/outputAudio/delta thread/realtime/transcript/delta
"""


class ServerMessage(NamedTuple):
    """A notification or, with an id, a request that any client may answer."""

    method: str
    params: Payload
    id: Id | None = None


class Server:
    """A client of one app-server. Its calls raise `RpcError` or `Closed`."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._inbox, self.news = trio.open_memory_channel[ServerMessage](MAX_UNREAD)
        self.peer = Peer(
            stream,
            on_notification=self._hear,
            on_shared_request=self._hear,
            sends_jsonrpc_key=False,
        )
        self.codex_home = Path()

    async def ask(self, method: str, thread: str, **params: Any) -> Any:
        return await self.peer.request(method, {"threadId": thread} | params)

    async def loaded(self) -> list[str]:
        return items(at(await self.peer.request("thread/loaded/list", {}), "data"))

    async def turns(self, thread: str, limit: int = 1) -> list[Payload]:
        """The latest turns, newest first. Each one's items are only its prompt and its reply."""
        return items(at(await self.ask("thread/turns/list", thread, limit=limit), "data"))

    async def all_turns(self, thread: str) -> list[Payload]:
        turns, cursor = [], None
        while True:
            page = await self.ask("thread/turns/list", thread, limit=100, cursor=cursor)
            turns += items(at(page, "data"))
            if not (cursor := at(page, "nextCursor")):
                return turns

    async def greet(self) -> None:
        hello = {
            "clientInfo": {"name": "petbridge", "version": __version__},
            "capabilities": {
                "experimentalApi": True,  # needed for the `thread/queue/*` methods
                "optOutNotificationMethods": _UNWANTED.split(),
            },
        }
        with trio.fail_after(HANDSHAKE_SECONDS):
            reply = await self.peer.request("initialize", hello)
            await self.peer.notify("initialized")
        self.codex_home = Path(text(at(reply, "codexHome"), MAX_PATH))

    async def run(self) -> None:
        with self._inbox:
            await self.peer.run()

    async def _hear(self, method: str, params: Any, id: Id | None = None) -> None:
        # The reader of `news` awaits replies on this connection, so waiting for room would
        # deadlock.
        self._inbox.send_nowait(
            ServerMessage(method, params if isinstance(params, dict) else {}, id)
        )


@contextlib.asynccontextmanager
async def connect(socket: Path) -> AsyncIterator[Server]:
    """Connects to a server, or raises OSError. The block ends quietly if the server disconnects."""
    async with open_lines(socket) as stream, trio.open_nursery() as nursery:
        server = Server(stream)
        nursery.start_soon(server.run)
        await server.greet()
        try:
            yield server
        except* Closed:
            pass
        nursery.cancel_scope.cancel()
