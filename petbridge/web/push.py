"""Routes by which a signed-in browser turns its own notifications on and off."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from ding.errors import UserError
from petbridge.core.access import Scope, is_loopback, refused
from petbridge.flow.context import Context
from petbridge.settings.fields import check_url
from petbridge.sinks.service import Sinks
from petbridge.store.subscriptions import Subscription, Subscriptions
from petbridge.web.routes import Call, Ok, Routes

Key = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_=-]{1,200}$")]


class Keys(Struct):
    p256dh: Key
    auth: Key


class Subscribing(Struct):
    """A subscription, in the form of a browser's `PushSubscription.toJSON()`."""

    endpoint: Annotated[str, Meta(pattern=r"^[!-~]{1,2000}$")]
    keys: Keys


class PushKey(Ok):
    key: str


class Subscribed(Ok):
    subscribed: bool


def routes(context: Context, sinks: Sinks) -> Routes:
    routes, subscriptions = Routes(), Subscriptions(context.db)

    def token_of(call: Call) -> str:
        if call.caller.token is None:
            raise refused("A subscription belongs to a token. Sign the browser in first.")
        return call.caller.token.id

    @routes.get("/push", Scope.OPERATOR)
    async def subscribed(call: Call) -> Subscribed:
        """Whether this browser gets pushes."""
        return Subscribed(
            bool(call.caller.token and call.caller.token.id in subscriptions.current())
        )

    @routes.post("/push/key", Scope.OPERATOR)
    async def key(call: Call) -> PushKey:
        """The hub's public key, to subscribe with."""
        token_of(call)
        return PushKey(sinks.web_push().public_key)

    @routes.post("/push/subscribe", Scope.OPERATOR)
    async def subscribe(call: Call, body: Subscribing) -> Subscribed:
        """Send this browser a push for each notification, until its token is revoked."""
        # Imported on use, so that a hub without Web Push does not load cryptography for it.
        from petbridge.sinks.webpush import check_keys

        token, new = token_of(call), Subscription(body.endpoint, body.keys.p256dh, body.keys.auth)
        try:
            is_local = is_loopback(urlsplit(new.endpoint).hostname or "")
            check_url("endpoint", new.endpoint, ("https", "http") if is_local else ("https",))
            check_keys(new)
        except ValueError as error:
            raise UserError(f"That is no usable subscription: {error}.") from None
        sinks.web_push()
        subscriptions.put(token, new)
        return Subscribed(True)

    @routes.post("/push/unsubscribe", Scope.OPERATOR)
    async def unsubscribe(call: Call) -> Subscribed:
        """Stop sending pushes to this browser."""
        subscriptions.remove(token_of(call))
        return Subscribed(False)

    return routes
