"""The ASGI app that every request meets first: the one access check, then its route.

Routes marked `fast`, such as hooks and posted events, are answered here, and the rest by Quart.
`scripts/bench web` shows what that saves (docs/performance.md).
"""

import hmac
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

import trio

from petbridge.core.access import (
    SHARED_TOKEN,
    Credentials,
    Policy,
    Refusal,
    Scope,
    Token,
    admit,
    check_origin,
    is_loopback,
    origin_of,
)
from petbridge.flow.context import Context
from petbridge.settings.hub import Bridge
from petbridge.settings.phone import Phone
from petbridge.store.tokens import digest
from petbridge.web.app import BODY_TIMEOUT, CALL, STREAM_PROTOCOL, build_app
from petbridge.web.routes import Call, Reply, Route, refusal_reply, too_large

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

_ALWAYS: Headers = [(b"x-content-type-options", b"nosniff")]
_NO_PHONE = Phone()
_PROXY_HEADERS = {"forwarded", "via", "x-forwarded-for", "x-forwarded-proto", "x-real-ip"}
_PREFLIGHT = {
    "access-control-allow-methods": "GET,POST,OPTIONS",
    "access-control-allow-headers": "content-type,authorization,x-pet-bridge-token,last-event-id",
    "access-control-max-age": "600",
}


@lru_cache(maxsize=4)
def policy_of(bridge: Bridge, phone: Phone = _NO_PHONE) -> Policy:
    exposed = not is_loopback(bridge.host) or bool(bridge.public_url)
    return Policy(
        exposed=exposed or bool(phone.way),
        open=not (exposed or bridge.token),
        public_origins=frozenset(origin_of(url) for url in (bridge.public_url, phone.url) if url),
        allowed_origins=frozenset(map(origin_of, bridge.allowed_origins)),
    )


class Dispatcher:
    def __init__(self, context: Context, routes: Sequence[Route]) -> None:
        bridge = context.settings.bridge
        self._context = context
        # Whether the server must check which OS user is at the other end of a TCP connection.
        self.asks_owner = policy_of(bridge).open
        self._tokens = context.tokens
        self._shared_digest = digest(bridge.token) if bridge.token else b""
        self._max_body = bridge.max_body_bytes
        routes = [r.with_flush(context.db.sync) if _must_be_flushed(r) else r for r in routes]
        self._fast = {(route.method, route.path): route for route in routes if route.fast}
        self._app: Any = build_app(routes, bridge.max_body_bytes)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        credentials = self._credentials(scope["state"], headers, query)
        method = scope.get("method")
        extra, policy = (
            _ALWAYS,
            policy_of(self._context.settings.bridge, self._context.phone.settings),
        )
        try:
            check_origin(policy, credentials)
            if credentials.origin:
                echoed = (b"access-control-allow-origin", credentials.origin.encode("latin-1"))
                extra = [*_ALWAYS, echoed, (b"vary", b"origin")]
            if method == "OPTIONS":
                return await _reply_unread(
                    Reply(b"", 204, headers=_PREFLIGHT), extra, receive, send
                )
            call = Call(admit(policy, credentials), headers, query)
            if route := self._fast.get((method or "", scope["path"])):
                call.caller.require(route.needs)
                call.body = await _read_body(receive, route.max_body or self._max_body)
                return await _send_reply(await route.answer(call, {}), extra, send)
        except Refusal as refusal:
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close"})
            return await _reply_unread(refusal_reply(refusal), extra, receive, send)
        with self._until_revoked(credentials.token):
            await self._app(scope | {CALL: call}, receive, finishing(send, extra))
        return None

    def _credentials(
        self, connection: Message, headers: Mapping[str, str], query: dict[str, str]
    ) -> Credentials:
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        token = self._find(bearer.strip() if scheme.lower() == "bearer" else "")
        token = token or self._find(headers.get("x-pet-bridge-token", ""))
        protocol, _, offered = headers.get("sec-websocket-protocol", "").partition(",")
        token = token or self._find(offered.strip() if protocol == STREAM_PROTOCOL else "")
        return Credentials(
            on_socket=connection["on_socket"],
            from_owner=connection["from_owner"],
            is_relayed=connection.get("is_relayed") or not _PROXY_HEADERS.isdisjoint(headers),
            host=headers.get("host", ""),
            origin=headers.get("origin"),
            token=token or self._find(query.get("token", "")),
            token_in_header=token is not None,
        )

    def _find(self, secret: str) -> Token | None:
        if not secret:
            return None
        if hmac.compare_digest(self._shared_digest, digest(secret)):
            return SHARED_TOKEN
        return self._tokens.find(secret)

    @contextmanager
    def _until_revoked(self, token: Token | None) -> Iterator[None]:
        enders = self._tokens.on_revoke.setdefault(token.id, set()) if token else set()
        with trio.CancelScope() as request:
            enders.add(request.cancel)
            try:
                yield
            finally:
                enders.discard(request.cancel)


def _must_be_flushed(route: Route) -> bool:
    """What a person is told was accepted must survive a power cut. Events are too frequent."""
    return route.method == "POST" and route.needs in (Scope.OPERATOR, Scope.ANYONE)


async def _read_body(receive: Receive, limit: int) -> bytes:
    body = bytearray()
    with trio.move_on_after(BODY_TIMEOUT):
        while (message := await receive())["type"] == "http.request":
            body += message["body"]
            if len(body) > limit:
                raise too_large(limit)
            if not message["more_body"]:
                return bytes(body)
    raise Refusal(408, "timeout", "The body did not arrive whole.")


async def _send_reply(reply: Reply, extra: Headers, send: Send) -> None:
    assert isinstance(reply.body, bytes)
    headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()] + extra
    if reply.status != 204:
        headers.append((b"content-type", reply.content_type.encode()))
        headers.append((b"content-length", b"%d" % len(reply.body)))
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body})


async def _reply_unread(reply: Reply, extra: Headers, receive: Receive, send: Send) -> None:
    """Reply to a request whose body is not wanted.

    The body is discarded as it arrives, since Hypercorn blocks on a body that nobody reads. Waiting
    briefly for its end lets a client that writes before it reads get the reply, and not a reset.
    """
    ended = trio.Event()

    async def discard() -> None:
        while True:
            if not (await receive()).get("more_body"):
                ended.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(discard)
        with trio.move_on_after(1):
            await ended.wait()
        await _send_reply(reply, extra, send)
        nursery.cancel_scope.cancel()


def finishing(send: Send, extra: Headers) -> Send:
    """Wrap `send` to add the `extra` headers, and to never cancel a reply's last part."""

    async def send_whole(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *extra]
        # Quart cancels the last send as soon as Hypercorn reports the request over, which is before
        # Hypercorn has closed or recycled the connection. The connection would then leak.
        last = message["type"] == "http.response.body" and not message.get("more_body")
        with trio.CancelScope(shield=last):
            await send(message)

    return send_whole
