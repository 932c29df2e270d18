"""Routes for sinks, and for the buttons in their pushes."""

from typing import Annotated

from msgspec import Meta, Struct

from petbridge.core.access import Refusal, Scope
from petbridge.core.requests import Answer, Verdict
from petbridge.flow.context import Context
from petbridge.sinks import buttons
from petbridge.sinks.kind import Failed
from petbridge.sinks.sender import Sender
from petbridge.sinks.service import SinkHealth, Sinks
from petbridge.web.approvals import approve
from petbridge.web.routes import Ok, Routes

Short = Annotated[str, Meta(max_length=64)]


class Listed(Ok):
    sinks: list[SinkHealth]


class Tried(Ok):
    delivered: bool
    cause: str | None = None
    hint: str = ""


class Requeued(Ok):
    count: int


class Pressed(Struct):
    id: Short
    decision: Verdict
    token: Short


def routes(context: Context, sinks: Sinks) -> Routes:
    routes = Routes()

    def find(name: str) -> Sender:
        if sender := sinks.senders.get(name):
            return sender
        known = ", ".join(sinks.senders) or "none"
        raise Refusal(404, "not_found", f"No sink has that name. The hub has: {known}.")

    @routes.get("/sinks", Scope.READ)
    async def list_sinks() -> Listed:
        """Each sink and its outbox."""
        return Listed(sinks.health())

    @routes.post("/sinks/<name>/test", Scope.OPERATOR)
    async def test_sink(name: str) -> Tried:
        """Send a trial message now, whatever the sink's filters and delays."""
        try:
            await sinks.trial(find(name))
        except Failed as failure:
            return Tried(False, str(failure))
        return Tried(True, hint=find(name).kind.if_unseen)

    @routes.post("/sinks/<name>/retry", Scope.OPERATOR)
    async def retry_sink(name: str) -> Requeued:
        """Queue again what the sink refused."""
        return Requeued(sinks.retry(find(name)))

    @routes.post(buttons.ROUTE, Scope.ANYONE, max_body=1024)
    async def press_button(body: Pressed) -> Ok:
        """Answer one request with the one-use token from its push."""
        if not buttons.is_genuine(body.token, body.id, body.decision):
            raise Refusal(403, "forbidden", "That token is not for this answer to this request.")
        if await approve(context, body.id, Answer(body.decision, "phone")):
            return Ok()
        raise Refusal(404, "not_found", "It was answered or withdrawn. Nothing was decided.")

    return routes
