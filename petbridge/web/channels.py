"""Routes for channels: those that call in, and what is known of each agent's."""

import trio
from msgspec import Struct

from petbridge.core.access import Scope
from petbridge.delivery.calling import Caller, Command
from petbridge.delivery.deliverer import Deliverer
from petbridge.delivery.service import Deliveries, Proof
from petbridge.hooks.reduce import MAX_MEMBER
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
    # Why a notice would not go now, whether or not mail waits.
    held: str
    # Whether it is named after its folder and mail or a prompt waits, so that no session may
    # take its name.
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
        """Where it gives their results, and reports its state and hooks."""
        deliveries.callers.tell(body)
        return Ok()

    @routes.get("/channels", Scope.OPERATOR)
    async def listing() -> Listing:
        """Each agent's inbox and channel, and why a notice would be held."""
        return Listing([_reached(each, deliveries) for each in deliveries.deliverers()])

    @routes.post("/channels/prove", Scope.OPERATOR)
    async def prove() -> Proofs:
        """Use every channel of every agent, starting no turn."""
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
    is_awaited = bool(record.mail and record.mail.unread) or deliveries.has_prompts(record.name)
    reserved = is_awaited and not record.origin.inbox
    return Reached(*about, inbox.agent, str(inbox.root), channel, cause, reserved)
