"""The pages, and signing a browser in. The pages hold no data, so anyone may load them."""

import secrets
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from petbridge.core.access import Refusal, Scope
from petbridge.flow.context import Context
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


class SignedIn(Ok):
    secret: str


def routes(context: Context) -> Routes:
    routes, tokens = Routes(), context.tokens
    files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}
    # When each unused sign-in link expires, by the digest of its code. Oldest first.
    links: dict[bytes, float] = {}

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

    # These two are `fast` because revoking a token ends the other requests that came with it.
    @routes.post("/sign-in", Scope.ANYONE, fast=True)
    async def sign_in(call: Call, body: Code) -> SignedIn:
        """Exchange a code for an operator's token, which replaces the browser's earlier one."""
        if links.get(digest(body.code), 0) <= context.intake.clock():
            message = "This link has been used, or has lapsed. Run `petbridge open` for another."
            raise Refusal(401, "unauthorized", message)
        if (earlier := call.caller.token) and earlier.name.partition(" (")[0] == browsers.FAMILY:
            tokens.revoke(earlier.id)
        taken = {token.name for token in tokens.all()}
        name = browsers.token_name(call.headers.get("user-agent", ""), taken)
        _, secret = tokens.create(name, [Scope.OPERATOR])
        del links[digest(body.code)]
        return SignedIn(secret)

    @routes.post("/sign-out", Scope.OPERATOR, fast=True)
    async def sign_out(call: Call) -> Ok:
        """Revoke the token that comes with this request."""
        if call.caller.token:
            tokens.revoke(call.caller.token.id)
        return Ok()

    return routes
