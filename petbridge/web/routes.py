"""How a route is declared. One declaration gives its access rule, its parsing and its OpenAPI."""

import inspect
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Struct

from ding.errors import UserError
from petbridge.core.access import Caller, Refusal, Scope
from petbridge.core.untrusted import BadInput, checked, decode_json
from petbridge.store.connection import is_storage_failure

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

log = logging.getLogger("petbridge")


class Ok(Struct, kw_only=True, rename="camel"):
    """The base of every JSON reply."""

    ok: bool = True


class Failure(Struct, kw_only=True):
    ok: bool = False
    error: str
    message: str


@dataclass(slots=True)
class Call:
    caller: Caller
    # Header names are in lower case.
    headers: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes = b""


Detour = Callable[[Call, dict[str, Any]], Awaitable[Any]]


@dataclass(slots=True)
class Reply:
    """For a handler that needs more than a struct and its route's usual status.

    A generator is streamed with no time limit, and closed when the client leaves.
    """

    body: bytes | AsyncGenerator[bytes, None]
    status: int = 200
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(msgspec.json.encode(value), status)


def refusal_reply(refusal: Refusal) -> Reply:
    reply = json_reply(Failure(error=refusal.error, message=refusal.message), refusal.status)
    if refusal.status == 503:
        reply.headers = {"retry-after": "5"}
    return reply


def too_large(limit: int) -> Refusal:
    return Refusal(413, "too_large", f"The body is over the limit of {limit} bytes.")


class Route:
    """One route. Its handler takes any of `call`, `body`, `query` and the path's `<name>`s.

    `body` and `query` are validated against their annotations. The handler returns a struct or a
    Reply, and may raise Refusal, BadInput, UserError or StorageError.
    """

    def __init__(
        self,
        method: str,
        path: str,
        needs: Scope,
        handler: Callable[..., Awaitable[Any]],
        *,
        status: int = 200,
        max_body: int | None = None,
        fast: bool = False,
        takes: Any = None,
        gives: Any = None,
    ) -> None:
        self.method = method
        self.path = path
        self.needs = needs
        self.handler = handler
        self.status = status
        # None means `[bridge] max_body_bytes`.
        self.max_body = max_body
        # The dispatcher answers a fast route without Quart. It needs a fixed path and cannot
        # stream.
        self.fast = fast
        self.types = get_type_hints(handler, include_extras=True)
        self.summary = inspect.getdoc(handler) or ""
        # The body's and the reply's types. Given explicitly where the annotations do not say them.
        self.takes = takes or self.types.get("body")
        self.gives = gives or self.types.get("return")
        self._detour: Detour | None = None
        self._flush: Callable[[], Awaitable[None]] | None = None

    def with_detour(self, detour: Detour) -> "Route":
        """A copy that calls `detour` instead of the handler, with the call and its arguments."""
        route = copy(self)
        route._detour = detour
        return route

    def with_flush(self, flush: Callable[[], Awaitable[None]]) -> "Route":
        """A copy that awaits `flush` once the handler has succeeded, and before it replies."""
        route = copy(self)
        route._flush = flush
        return route

    async def answer(self, call: Call, path_values: Mapping[str, str]) -> Reply:
        try:
            given = {**self._arguments(call), **path_values}
            result = await (self._detour(call, given) if self._detour else self.handler(**given))
            if self._flush:
                await self._flush()
        except Refusal as refusal:
            return refusal_reply(refusal)
        except Exception as error:
            return refusal_reply(self._refusal_for(error))
        return result if isinstance(result, Reply) else json_reply(result, self.status)

    def _refusal_for(self, error: Exception) -> Refusal:
        if is_storage_failure(error):
            message = f"The hub cannot use its storage ({error}). Nothing was stored; try again."
            return Refusal(503, "storage_unavailable", message)
        if isinstance(error, BadInput | UserError):
            return Refusal(400, "bad_request", str(error))
        log.error("%s %s failed", self.method, self.path, exc_info=error)
        return Refusal(500, "internal", "The hub's log has the cause.")

    def _arguments(self, call: Call) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        if "call" in self.types:
            arguments["call"] = call
        if "query" in self.types:
            given = {name: value for name, value in call.query.items() if value}
            arguments["query"] = checked(given, self.types["query"], strict=False)
        if "body" in self.types:
            arguments["body"] = checked(decode_json(call.body.strip() or b"{}"), self.types["body"])
        return arguments


class Routes(list[Route]):
    def get(self, path: str, needs: Scope, **options: Any) -> Callable[[Handler], Handler]:
        return self._add("GET", path, needs, options)

    def post(self, path: str, needs: Scope, **options: Any) -> Callable[[Handler], Handler]:
        return self._add("POST", path, needs, options)

    def websocket(self, path: str, needs: Scope) -> Callable[[Handler], Handler]:
        """Declare a WebSocket route. Its handler takes no arguments, and uses `quart.websocket`."""
        return self._add("WEBSOCKET", path, needs, {})

    def _add(
        self, method: str, path: str, needs: Scope, options: dict[str, Any]
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(Route(method, path, needs, handler, **options))
            return handler

        return add
