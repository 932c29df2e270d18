"""One end of a JSON-RPC conversation, a message per line. MCP, ACP and app-servers all use it.

Each end numbers its own requests, so an id alone is ambiguous: a message with a `method` is the
other end's request or notification, and one without is a reply to ours.
"""

import contextlib
import itertools
import logging
import math
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
import trio

from petbridge.core.untrusted import BadInput, decode_json

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 16 * 1024 * 1024
MAX_CONCURRENT = 64
_FLUSH_SECONDS = 1

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

Id = int | str


class RpcError(Exception):
    """An error reply. `request` raises the other end's; a handler raises ours."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class Closed(Exception):
    """The connection has closed, so no reply will come."""


class Garbage(msgspec.Struct, frozen=True):
    """A line that is not JSON-RPC. `code` is the error with which a server would answer it."""

    code: int
    reason: str
    start: str


class _Failure(msgspec.Struct, omit_defaults=True):
    code: int = 0
    message: str = "no reason given"
    data: Any = None


class _Message(msgspec.Struct):
    id: Id | None = None
    method: str | None = None
    params: Any = None
    result: Any = msgspec.UNSET
    error: _Failure | None = None


async def _refuse(method: str, params: Any) -> Any:
    raise RpcError(METHOD_NOT_FOUND, f"Method not found: {method}")


async def _ignore(*_: object) -> None:
    pass


class Dialect:
    """Translates messages for a program whose protocol is like JSON-RPC, with other fields."""

    def incoming(self, message: Any) -> Any:
        return message

    def outgoing(self, message: dict[str, Any]) -> dict[str, Any]:
        return message


class Peer:
    """One end of a connection. Nothing is read or written until `run` is called.

    `on_request` runs in its own task for each request. `on_notification`, `on_garbage` and
    `on_shared_request` run in order of arrival and hold up reading, so they must not wait for a
    reply.

    `on_shared_request` replaces `on_request` for a server that sends each request to several
    clients and takes the first reply, even an error. Only `reply` then sends an answer.

    App-servers omit the `jsonrpc` key of each message. Incoming messages never need it.
    """

    def __init__(
        self,
        stream: trio.abc.Stream,
        *,
        on_request: Callable[[str, Any], Awaitable[Any]] = _refuse,
        on_notification: Callable[[str, Any], Awaitable[None]] = _ignore,
        on_garbage: Callable[[Garbage], Awaitable[None]] = _ignore,
        on_shared_request: Callable[[str, Any, Id], Awaitable[None]] | None = None,
        sends_jsonrpc_key: bool = True,
        dialect: Dialect | None = None,
        max_line: int = MAX_LINE_BYTES,
    ) -> None:
        self._stream = stream
        self._on_request = on_request
        self._on_notification = on_notification
        self._on_garbage = on_garbage
        self._on_shared_request = on_shared_request
        self._tag = {"jsonrpc": "2.0"} if sends_jsonrpc_key else {}
        self._dialect = dialect or Dialect()
        self._max_line = max_line
        self._ids = itertools.count(1)
        # One task writes, so that a sender who is cancelled leaves no half line behind.
        self._outgoing, self._to_write = trio.open_memory_channel[bytes](0)
        self._asked: dict[Id, trio.MemorySendChannel[_Message]] = {}
        self._answering: dict[Id, trio.CancelScope] = {}
        self._ended = False
        self.went_idle = False

    async def run(self, linger: float = 0, idle: float = math.inf) -> None:
        """Return when the other end closes. Its open requests then get `linger` seconds.

        Also return after `idle` seconds with no input, if no message is half read, unanswered or
        unwritten. Another Peer can then carry on with the stream.
        """
        with self._to_write, contextlib.ExitStack() as stack:
            stack.callback(self._end)
            async with trio.open_nursery() as writing:
                writing.start_soon(self._write)
                async with trio.open_nursery() as answering:
                    lines = _lines(partial(self._receive, idle), self._max_line)
                    async with contextlib.aclosing(lines):
                        async for line in lines:
                            await self._take(line, answering)
                    self._end()
                    answering.cancel_scope.relative_deadline = linger
                self._outgoing.close()
                writing.cancel_scope.relative_deadline = _FLUSH_SECONDS

    async def request(self, method: str, params: Any = None) -> Any:
        """Send a request and return its result. Raises RpcError or Closed."""
        if self._ended:
            raise Closed
        id = next(self._ids)
        self._asked[id], reply = trio.open_memory_channel[_Message](1)
        try:
            await self._send({"id": id} | _call(method, params))
            message = await reply.receive()
        except trio.EndOfChannel:
            raise Closed from None
        finally:
            self._asked.pop(id, None)
        if error := message.error:
            raise RpcError(error.code, error.message, error.data)
        return message.result

    async def notify(self, method: str, params: Any = None) -> None:
        """Raises Closed."""
        await self._send(_call(method, params))

    async def reply(self, id: Id, result: Any) -> None:
        """Raises Closed."""
        await self._send({"id": id, "result": result})

    async def reply_error(self, id: Id | None, error: RpcError) -> None:
        with contextlib.suppress(Closed):
            await self._send({"id": id, "error": _Failure(error.code, str(error), error.data)})

    def abandon(self, id: Id) -> None:
        """Stop answering one of the other end's requests. It gets no reply."""
        if scope := self._answering.get(id):
            scope.cancel()

    async def _receive(self, idle: float, is_mid_line: bool) -> bytes:
        """The next bytes from the other end. Empty if it has closed, or this end has gone idle."""
        while not self.went_idle:
            with trio.move_on_after(idle):
                return bytes(await self._stream.receive_some())
            is_writing = not self._to_write.statistics().tasks_waiting_receive
            self.went_idle = not (is_mid_line or is_writing or self._answering or self._asked)
        return b""

    async def _take(self, line: bytes, answering: trio.Nursery) -> None:
        message = _parse(line, self._max_line, self._dialect)
        if isinstance(message, Garbage):
            await self._on_garbage(message)
        elif message.method is None:
            if message.id is not None and (waiter := self._asked.pop(message.id, None)):
                waiter.send_nowait(message)
        elif message.id is None:
            await self._on_notification(message.method, message.params)
        elif self._on_shared_request:
            await self._on_shared_request(message.method, message.params, message.id)
        elif message.id in self._answering:
            await self.reply_error(message.id, RpcError(INVALID_REQUEST, "That id is in use."))
        elif len(self._answering) >= MAX_CONCURRENT:
            # Waiting for a free slot would stop reading, and a handler may need the next message.
            busy = RpcError(INTERNAL_ERROR, f"Over {MAX_CONCURRENT} requests are open at once.")
            await self.reply_error(message.id, busy)
        else:
            self._answering[message.id] = trio.CancelScope()
            answering.start_soon(self._answer, message.id, message.method, message.params)
            # Yield, so that handlers start in request order and quick ones free their slot.
            await trio.lowlevel.checkpoint()

    async def _answer(self, id: Id, method: str, params: Any) -> None:
        with self._answering[id]:
            try:
                await self.reply(id, await self._on_request(method, params))
            except RpcError as error:
                await self.reply_error(id, error)
            except Closed:
                pass
            except msgspec.ValidationError as error:
                await self.reply_error(id, RpcError(INVALID_PARAMS, str(error)))
            except Exception:
                log.exception("Answering %r failed", method)
                await self.reply_error(id, RpcError(INTERNAL_ERROR, "Internal error"))
        del self._answering[id]

    async def _send(self, message: dict[str, Any]) -> None:
        line = msgspec.json.encode(self._dialect.outgoing(self._tag | message)) + b"\n"
        try:
            await self._outgoing.send(line)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Closed from None

    async def _write(self) -> None:
        with (
            self._to_write,
            contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError),
        ):
            async for line in self._to_write:
                await self._stream.send_all(line)
        self._end()

    def _end(self) -> None:
        self._ended = True
        for waiter in self._asked.values():
            waiter.close()
        self._asked.clear()


def _call(method: str, params: Any) -> dict[str, Any]:
    return {"method": method} if params is None else {"method": method, "params": params}


def _parse(line: bytes, max_line: int, dialect: Dialect) -> _Message | Garbage:
    start = line[:200].decode(errors="replace").strip()
    if len(line) > max_line:
        return Garbage(INVALID_REQUEST, f"A line is over {max_line} bytes.", start)
    try:
        message = msgspec.convert(dialect.incoming(decode_json(line)), _Message)
    except msgspec.ValidationError as error:
        return Garbage(INVALID_REQUEST, f"Not a JSON-RPC message: {error}", start)
    except BadInput as error:
        return Garbage(PARSE_ERROR, str(error), start)
    if message.method is None and message.error is None and message.result is msgspec.UNSET:
        return Garbage(INVALID_REQUEST, "It has no method, result or error.", start)
    return message


async def _lines(
    receive: Callable[[bool], Awaitable[bytes]], limit: int
) -> AsyncGenerator[bytes, None]:
    """Yields non-blank lines. One over `limit` is yielded at once, and its remainder is dropped."""
    line = bytearray()
    skipping = False
    with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
        while chunk := await receive(bool(line) or skipping):
            for index, piece in enumerate(chunk.split(b"\n")):
                if index:
                    if line.strip():
                        yield bytes(line)
                    line.clear()
                    skipping = False
                if not skipping:
                    line += piece
                if len(line) > limit:
                    yield bytes(line)
                    line.clear()
                    skipping = True
    if line.strip():
        yield bytes(line)
