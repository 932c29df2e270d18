"""Routes for hooks, which come only on the socket, and for what the witnesses say."""

from collections.abc import AsyncGenerator

import trio
from msgspec import Struct

from petbridge.connectors.script import MAX_PAYLOAD
from petbridge.core.access import Refusal, Scope
from petbridge.core.untrusted import BadInput
from petbridge.hooks.activity import Activity
from petbridge.hooks.envelope import Envelope, seal
from petbridge.hooks.holding import Holding
from petbridge.hooks.service import Hooks
from petbridge.web.routes import Call, Ok, Reply, Routes
from petbridge.witness.explain import Statement, statements
from petbridge.witness.service import Witnesses

# Seconds between keep-alive writes to a waiting hook. The hook requires a byte a second, and gives
# up after three intervals of silence.
HEARTBEAT = 1.0
_BEAT = b"\n" * 4
_TEXT = "text/plain"


class Waiter(Struct):
    ticket: str


class Subject(Struct):
    key: str


class Fired(Ok):
    fired: dict[str, str]
    probed: dict[str, str]


class Explanation(Ok):
    witnesses: list[Statement]
    # Why petbridge would not type into the agent's session at present, even if there is no mail.
    gate: str | None


def routes(hooks: Hooks, holding: Holding, activity: Activity, witnesses: Witnesses) -> Routes:
    routes = Routes()

    @routes.post("/hooks", Scope.SOCKET, fast=True, max_body=MAX_PAYLOAD + 2**16, gives=_TEXT)
    async def receive(call: Call) -> Reply:
        """Take a hook from the installed script."""
        try:
            envelope = Envelope.decode(call.body)
        except ValueError:
            raise BadInput("This is not what the hook script sends.") from None
        return Reply(await hooks.receive(envelope), content_type=_TEXT)

    @routes.post("/hooks/held", Scope.SOCKET, gives=_TEXT)
    async def held(query: Waiter) -> Reply:
        """Where a permission hook waits. Its approval lasts as long as this request."""
        return Reply(_wait(holding, query.ticket), content_type=_TEXT)

    @routes.get("/hooks", Scope.OPERATOR)
    async def fired() -> Fired:
        """When each source's hooks last fired, and the last probe of each."""
        return Fired(activity.fired, activity.probed)

    @routes.get("/witnesses", Scope.OPERATOR)
    async def explain(query: Subject) -> Explanation:
        """What each witness says of the agent with this key, and which one won."""
        if (record := witnesses.roster.records.get(query.key)) is None:
            raise Refusal(404, "not_found", "No agent with witnesses has that key.")
        session = witnesses.sessions.live.get(record.origin.session)
        return Explanation(statements(record, session), session.held if session else None)

    return routes


async def _wait(holding: Holding, ticket: str) -> AsyncGenerator[bytes, None]:
    with holding.waiting(ticket) as hold:
        while hold and not hold.way.closed.is_set():
            yield _BEAT
            with trio.move_on_after(HEARTBEAT):
                await hold.way.wait()
    yield b"\n" + seal(hold.reply() if hold else None)
