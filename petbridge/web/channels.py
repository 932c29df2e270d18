"""Routes for channels that call the hub from inside an agent, and for inspecting channels."""

import trio
from msgspec import Struct

from petbridge.core.access import Scope
from petbridge.hooks.reduce import MAX_MEMBER
from petbridge.turns.calling import Caller, Command
from petbridge.turns.deliverer import Deliverer
from petbridge.turns.service import Deliveries, Proof
from petbridge.web.routes import Ok, Routes


class Commands(Ok):
    commands: list[Command]


class Reached(Struct):
    key: str
    name: str
    conversation: str
    # The agent's own process, or 0.
    pid: int
    inbox: str
    root: str
    channel: str | None
    # Why a mail notice would be held at present, even if there is no mail.
    held: str
    # True if the agent is named after its folder and has mail or a prompt waiting. No session may
    # then take its name.
    reserved: bool


class Listing(Ok):
    agents: list[Reached]


class Proofs(Ok):
    # By the agent's key.
    proofs: dict[str, list[Proof]]


def routes(deliveries: Deliveries) -> Routes:
    routes = Routes()

    @routes.post("/channels/poll", Scope.SOCKET)
    async def poll(body: Caller) -> Commands:
        """Where code inside an agent waits for the hub's commands."""
        return Commands(await deliveries.callers.poll(body))

    @routes.post("/channels/tell", Scope.SOCKET, fast=True, max_body=MAX_MEMBER)
    async def tell(body: Caller) -> Ok:
        """Where code inside an agent returns the commands' results, and reports state and hooks."""
        deliveries.callers.tell(body)
        return Ok()

    @routes.get("/channels", Scope.OPERATOR, fast=True)
    async def listing() -> Listing:
        """Each agent's inbox and channel, and why a notice would be held."""
        return Listing([_reached(each, deliveries) for each in deliveries.deliverers()])

    @routes.post("/channels/prove", Scope.OPERATOR)
    async def prove() -> Proofs:
        """Test every channel of every agent, without starting a turn."""
        proofs: dict[str, list[Proof]] = {}

        async def prove_one(deliverer: Deliverer) -> None:
            proofs[deliverer.reach.record.key] = await deliveries.prove(deliverer)

        async with trio.open_nursery() as nursery:
            for deliverer in deliveries.deliverers():
                nursery.start_soon(prove_one, deliverer)
        return Proofs(proofs)

    return routes


def _reached(deliverer: Deliverer, deliveries: Deliveries) -> Reached:
    record, inbox, (channel, held) = deliverer.reach.record, deliverer.inbox, deliverer.outlook()
    cause = held.cause if held else ""
    about = (record.key, record.name, record.session_id, record.origin.own_pid)
    is_awaited = bool(record.mail and record.mail.unread) or bool(
        deliveries.queue.prompts(record.id)
    )
    reserved = is_awaited and not record.origin.inbox
    return Reached(*about, inbox.agent, str(inbox.root), channel, cause, reserved)
