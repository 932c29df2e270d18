"""The pages, and signing a browser in. The pages hold no data, so anyone may load them."""

import secrets
from collections import deque
from pathlib import Path
from typing import Annotated

import trio
from msgspec import Meta, Struct

from petbridge.core.access import Refusal, Scope
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.store.tokens import digest
from petbridge.web import browsers
from petbridge.web.routes import Call, Ok, Reply, Routes

LINK_SECONDS = 300
MAX_LINKS = 32

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    # The tab's icon is drawn in the page.
    "img-src 'self' data:",
    "manifest-src 'self'",
    "worker-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-frame-options": "DENY",
    "cross-origin-opener-policy": "same-origin",
    # Not `no-referrer`, under which a browser may send its own page's Origin as `null`.
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


class SignInLink(Ok):
    code: str
    seconds: int


class Code(Struct):
    code: Annotated[str, Meta(max_length=100)]


class Arrival(Ok):
    name: str


class SignedIn(Ok):
    secret: str


def routes(context: Context) -> Routes:
    routes, tokens = Routes(), context.tokens
    files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}
    # When each unused sign-in link expires, by the digest of its code. Oldest first.
    links: dict[bytes, float] = {}
    # The digests of the latest codes that were used, each with the name of the token that it made.
    used: deque[tuple[bytes, str]] = deque(maxlen=MAX_LINKS)
    link_used = Signal()

    def serve(name: str) -> Reply:
        if name not in files:
            raise Refusal(404, "not_found", "The dashboard has no such file.")
        kind = _TYPES[files[name].suffix]
        return Reply(files[name].read_bytes(), content_type=kind, headers=_HEADERS)

    @routes.get("/", Scope.ANYONE, gives="text/html")
    async def dashboard() -> Reply:
        """The dashboard."""
        return serve("dashboard.html")

    @routes.get("/pet", Scope.ANYONE, gives="text/html")
    async def pet() -> Reply:
        """The pet on a transparent page."""
        return serve("pet.html")

    @routes.get("/worker.js", Scope.ANYONE, gives="text/javascript")
    async def worker() -> Reply:
        """The service worker, which a browser takes only from beside the page."""
        return serve("worker.js")

    @routes.get("/static/<name>", Scope.ANYONE)
    async def static(name: str) -> Reply:
        """A script, style sheet, icon or manifest of the pages."""
        return serve(name)

    @routes.post("/sign-in/links", Scope.SOCKET)
    async def make_link() -> SignInLink:
        """A code that signs one browser in."""
        if len(links) >= MAX_LINKS:
            del links[next(iter(links))]
        code = secrets.token_urlsafe(18)
        links[digest(code)] = context.intake.clock() + LINK_SECONDS
        return SignInLink(code, LINK_SECONDS)

    @routes.get("/sign-in", Scope.OPERATOR)
    async def signed_in() -> Ok:
        """Whether the caller is the operator. A page asks before it opens its stream."""
        return Ok()

    # Sign-in and sign-out revoke the caller's token. That cancels every request made with the token
    # except `fast` ones, so both are `fast`.
    @routes.post("/sign-in", Scope.ANYONE, fast=True)
    async def sign_in(call: Call, body: Code) -> SignedIn:
        """Exchange a code for an operator's token, which replaces the browser's earlier one."""
        if links.get(digest(body.code), 0) <= context.intake.clock():
            message = "This link has been used, or has expired. Run `petbridge open` for another."
            raise Refusal(401, "unauthorized", message)
        if (earlier := call.caller.token) and earlier.name.partition(" (")[0] in (
            browsers.FAMILY,
            browsers.PHONE,
        ):
            tokens.revoke(earlier.id)
        taken = {token.name for token in tokens.all()}
        is_phone = context.phone.settings.way and call.caller.from_afar
        family = browsers.PHONE if is_phone else browsers.FAMILY
        name = browsers.token_name(call.headers.get("user-agent", ""), taken, family)
        _, secret = tokens.create(name, [Scope.OPERATOR])
        del links[digest(body.code)]
        used.append((digest(body.code), name))
        link_used.fire()
        return SignedIn(secret)

    @routes.post("/sign-in/wait", Scope.SOCKET)
    async def wait_for_sign_in(body: Code) -> Arrival:
        """Wait for a code to be used, and return its token's name. Empty if the code expires."""
        with trio.move_on_after(
            max(0.01, links.get(digest(body.code), 0) - context.intake.clock())
        ):
            async for _ in link_used:
                if name := dict(used).get(digest(body.code)):
                    return Arrival(name)
        return Arrival("")

    @routes.post("/sign-out", Scope.OPERATOR, fast=True)
    async def sign_out(call: Call) -> Ok:
        """Revoke the token that comes with this request."""
        if call.caller.token:
            tokens.revoke(call.caller.token.id)
        return Ok()

    return routes
