"""UniPet's routes and its WebSocket."""

from typing import NoReturn

import msgspec
import trio
from msgspec import Struct
from quart import websocket

from petbridge.core.access import Scope
from petbridge.core.keys import POSTED
from petbridge.core.statuses import STATUS_OF_STATE
from petbridge.core.untrusted import BadInput, decode_json
from petbridge.flow.context import Context
from petbridge.pets import unipet
from petbridge.pets.stage import Stage
from petbridge.web.pet import PACE
from petbridge.web.routes import Call, Ok, Routes


class CurrentPet(Struct, rename="camel"):
    id: str
    display_name: str
    description: str
    source: str
    builtin: bool
    spritesheet_url: str


class View(Ok, kw_only=True):
    status: str = "ok"
    type: str = "state_update"
    pets: list[unipet.PostedStatus]
    active_pet: unipet.PostedStatus | None
    active_state: str
    current_pet: CurrentPet


class Choice(Struct):
    id: str = ""
    pet_id: str = ""
    camel_pet_id: str = msgspec.field(default="", name="petId")


class Bridge:
    def __init__(self, context: Context, stage: Stage) -> None:
        self._context = context
        self._stage = stage
        # Each agent's TTL by key, kept only to echo it back. The agent's `expires` is what enforces
        # it.
        self._ttls: dict[str, int | None] = {}

    def apply(self, word: unipet.NormalisedPost) -> None:
        agents, key = self._context.board.agents, unipet.key_of(word.source)
        with self._context.intake.change() as change:
            if word.action == "update":
                agent = unipet.agent_of(word, agents.get(key), self._ttls.get(key), change.now)
                change.observe(agent, "unipet", STATUS_OF_STATE[agent.state])
            else:
                for posted in [a for a in agents.values() if a.key.startswith(POSTED)]:
                    if word.action == "clear" or posted.source == word.source:
                        change.remove(posted.key, "unipet")
        self._ttls = {k: ttl for k, ttl in (self._ttls | {key: word.ttl}).items() if k in agents}

    def view(self, *, with_agents: bool = True, type: str = "state_update") -> View:
        agents = self._context.board.agents.values() if with_agents else ()
        pets = [unipet.entry_of(agent, self._ttls.get(agent.key)) for agent in agents]
        active = unipet.most_active(pets)
        origin, _, manifest = self._stage.shown.pet
        current = CurrentPet(
            id=manifest.id,
            display_name=manifest.name,
            description=manifest.description,
            source=origin,
            builtin=origin == "shipped",
            spritesheet_url="/pet/sheet",
        )
        state = active.state if active else "idle"
        return View(
            type=type, pets=pets, active_pet=active, active_state=state, current_pet=current
        )


def routes(context: Context, stage: Stage) -> Routes:
    routes, bridge = Routes(), Bridge(context, stage)

    @routes.post("/api/pet/events", Scope.EMIT, fast=True)
    async def post_event(call: Call, body: unipet.Posted) -> View:
        """UniPet: update or remove a source, or clear every agent that posted events made."""
        bridge.apply(unipet.understand(body))
        return bridge.view(with_agents=Scope.READ in call.caller.scopes)

    @routes.get("/api/pet/view", Scope.READ)
    async def view() -> View:
        """UniPet: every agent, and the one that ranks highest."""
        return bridge.view()

    @routes.post("/api/pet/use", Scope.EMIT)
    async def use(call: Call, body: Choice) -> View:
        """UniPet: choose a pet that is on this machine."""
        stage.use(body.id or body.pet_id or body.camel_pet_id)
        return bridge.view(with_agents=Scope.READ in call.caller.scopes)

    @routes.websocket("/ws", Scope.READ)
    async def watch() -> None:
        """UniPet's view, sent again at each change."""
        await websocket.accept()
        sending = trio.Lock()

        async def send(view: View) -> None:
            async with sending:
                await websocket.send(msgspec.json.encode(view).decode())

        async def answer_pings() -> NoReturn:
            while True:
                if _is_ping(await websocket.receive()):
                    await send(bridge.view(type="pong"))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(answer_pings)
            sent = None
            async for _ in context.board.changed:
                if (latest := bridge.view()) != sent:
                    await send(sent := latest)
                await trio.sleep(PACE)

    return routes


def _is_ping(message: str | bytes) -> bool:
    try:
        value = decode_json(message.encode() if isinstance(message, str) else message)
    except BadInput:
        return False
    return isinstance(value, dict) and value.get("type") == "ping"
