"""An MCP server that offers tools on standard input and output."""

import inspect
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, get_type_hints

import msgspec
import trio

from ding.errors import UserError
from petbridge import __version__
from petbridge.connectors.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Garbage, Peer, RpcError

# Newest first. The parts of the protocol that this server uses are the same in all versions.
PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
# Time to finish answering a client that writes its requests and closes at once, as a pipe does.
_LINGER_SECONDS = 5
# After this long with no call, the server gives back its memory: see `resting.py`.
IDLE_SECONDS = 20

Arguments = TypeVar("Arguments", bound=msgspec.Struct)
# A call's `_meta`, in which Codex names its thread.
Meta = dict[str, Any]
Ending = Literal["closed", "idle"]


@dataclass(frozen=True)
class Tool(Generic[Arguments]):
    """`run` returns a Struct or dict. A UserError from it reaches the model as an error result."""

    name: str
    description: str
    arguments: type[Arguments]
    run: Callable[[Arguments, Meta], Awaitable[object]]
    read_only: bool = False

    def listing(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": input_schema(self.arguments),
            "annotations": {"readOnlyHint": self.read_only},
        }

    async def call(self, arguments: dict[str, Any], meta: Meta) -> dict[str, Any]:
        # Models send null for what they mean to leave out.
        given = {key: value for key, value in arguments.items() if value is not None}
        try:
            checked = msgspec.convert(given, self.arguments)
        except msgspec.ValidationError as error:
            return _failure(f"Bad arguments for {self.name}: {error}")
        try:
            result = msgspec.to_builtins(await self.run(checked, meta))
        except (UserError, OSError) as error:
            return _failure(str(error))
        return {"content": _text(msgspec.json.encode(result).decode()), "structuredContent": result}


def tool(
    *, read_only: bool = False
) -> Callable[[Callable[[Arguments, Meta], Awaitable[object]]], Tool[Arguments]]:
    """Make a Tool of `async def NAME(arguments: SomeStruct, meta: Meta)` and its docstring."""

    def make(run: Callable[[Arguments, Meta], Awaitable[object]]) -> Tool[Arguments]:
        description = " ".join((inspect.getdoc(run) or "").split())
        return Tool(run.__name__, description, get_type_hints(run)["arguments"], run, read_only)

    return make


def input_schema(arguments: type[msgspec.Struct]) -> dict[str, Any]:
    """Returns the JSON schema with every `$ref` inlined, since some models do not follow them."""
    [top], definitions = msgspec.json.schema_components([arguments], ref_template="{name}")

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        own = {key: inline(value) for key, value in node.items() if key != "$ref"}
        return inline(definitions[node["$ref"]]) | own if "$ref" in node else own

    return {key: value for key, value in inline(top).items() if key != "title"}


class _Hello(msgspec.Struct, rename="camel"):
    protocol_version: str = ""


class _Call(msgspec.Struct):
    name: str
    arguments: dict[str, Any] | None = None
    meta: Meta | None = msgspec.field(default=None, name="_meta")


async def serve(tools: Sequence[Tool[Any]], stream: trio.abc.Stream) -> Ending:
    by_name = {tool.name: tool for tool in tools}

    async def answer(method: str, params: Any) -> Any:
        match method:
            case "initialize":
                wanted = msgspec.convert(params or {}, _Hello).protocol_version
                return {
                    "protocolVersion": wanted if wanted in PROTOCOLS else PROTOCOLS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "petbridge", "version": __version__},
                }
            case "ping":
                return {}
            case "tools/list":
                return {"tools": [tool.listing() for tool in tools]}
            case "tools/call":
                call = msgspec.convert(params, _Call)
                if call.name not in by_name:
                    raise RpcError(INVALID_PARAMS, f"Unknown tool: {call.name}")
                return await by_name[call.name].call(call.arguments or {}, call.meta or {})
        # Also the answer to `server/discover`, after which a client falls back on `initialize`.
        raise RpcError(METHOD_NOT_FOUND, f"Method not found: {method}")

    async def notice(method: str, params: Any) -> None:
        match method, params:
            case "notifications/cancelled", {"requestId": int() | str() as id}:
                peer.abandon(id)

    async def complain(garbage: Garbage) -> None:
        await peer.reply_error(None, RpcError(garbage.code, garbage.reason))

    peer = Peer(stream, on_request=answer, on_notification=notice, on_garbage=complain)
    await peer.run(linger=_LINGER_SECONDS, idle=IDLE_SECONDS)
    return "idle" if peer.went_idle else "closed"


async def serve_stdio(tools: Sequence[Tool[Any]]) -> Ending:
    output, input = (trio.lowlevel.FdStream(os.dup(descriptor)) for descriptor in (1, 0))
    async with trio.StapledStream(output, input) as stream:
        return await serve(tools, stream)


def _text(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _failure(reason: str) -> dict[str, Any]:
    return {"content": _text(reason), "isError": True}
