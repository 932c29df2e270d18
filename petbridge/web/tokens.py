"""Routes behind `petbridge token`. Socket only, so that a leaked token cannot make more."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from petbridge.core.access import Scope, Token
from petbridge.flow.context import Context
from petbridge.web.routes import Ok, Routes


class Wanted(Struct):
    scopes: Annotated[list[Literal["emit", "read", "operator"]], Meta(min_length=1, max_length=3)]
    name: str = ""


class Created(Ok):
    token: Token
    secret: str


class Named(Struct):
    token: str


class Tokens(Ok):
    tokens: list[Token]


def routes(context: Context) -> Routes:
    routes = Routes()

    @routes.get("/tokens", Scope.SOCKET)
    async def list_tokens() -> Tokens:
        """Every token, without its secret."""
        return Tokens(context.tokens.all())

    @routes.post("/tokens", Scope.SOCKET)
    async def create(body: Wanted) -> Created:
        """Make a token. Its secret is shown this once."""
        return Created(*context.tokens.create(body.name, body.scopes))

    @routes.post("/tokens/revoke", Scope.SOCKET)
    async def revoke(body: Named) -> Tokens:
        """Revoke a token by id or name, and end its open streams."""
        return Tokens([context.tokens.revoke(body.token)])

    return routes
