"""The one place where a call that names a far agent leaves for its host.

Every route under `/agents/<name>` and `/sessions/<name>` is covered, so a new one needs no code
here. The body is checked on the way out, and the reply on the way back, by the route's own types.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import trio

from petbridge.agents.directory import Directory
from petbridge.agents.starting import Started, Starting
from petbridge.core.access import Refusal, Scope
from petbridge.core.keys import LINKED, REMOTE
from petbridge.flow.context import Context
from petbridge.hosts.connection import FarReply
from petbridge.hosts.link import Link
from petbridge.hosts.names import address, near_key, split_key
from petbridge.hosts.relay import LINK_HEADER
from petbridge.hosts.replies import read_as
from petbridge.hosts.service import Hosts
from petbridge.web.far_prompts import OWN_HANDLING, FarAgent
from petbridge.web.prompts import MAX_BODY, require_a_person
from petbridge.web.routes import Call, Route, Routes

Arguments = Mapping[str, Any]

# A launch or a merge can take this long. A link that is lost ends the wait much sooner.
FAR_SECONDS = 170.0
# How long the log of all hosts waits for a far one.
LOG_SECONDS = 2.0

_NAMED = ("/agents/<name>/", "/sessions/<name>/")


def routes(context: Context, hosts: Hosts, directory: Directory, own: list[Route]) -> Routes:
    """Gives the routes in `own` their detours, and adds the one that starts an agent elsewhere."""
    forwarding, titled = _Forwarding(context, hosts, directory), {_title(r): r for r in own}
    detours = {
        title: forwarding.by_name for title, r in titled.items() if r.path.startswith(_NAMED)
    }
    detours |= {"GET /activity": forwarding.activity, "GET /log": forwarding.log}
    for title, detour in detours.items():
        titled[title].detour = partial(forwarding.unless_linked, detour, titled[title])
    hosts.routes = ["POST /agents", *detours]
    routes = Routes()

    @routes.post("/hosts/<host>/agents", Scope.OPERATOR, max_body=MAX_BODY)
    async def start(host: str, body: Starting) -> Started:
        """Start an agent on a linked host, in the environment of that host's hub."""
        started: Started = await _forward(hosts.link(host), titled["POST /agents"], {"body": body})
        return started

    return routes


class _Forwarding:
    def __init__(self, context: Context, hosts: Hosts, directory: Directory) -> None:
        self._context, self._hosts, self._directory = context, hosts, directory

    async def unless_linked(self, detour: Any, route: Route, call: Call, given: Arguments) -> Any:
        """A call that came over a link is answered here or not at all, so none goes in a ring."""
        if LINK_HEADER in call.headers:
            return await route.handler(**given)
        return await detour(route, given)

    async def by_name(self, route: Route, given: Arguments) -> Any:
        if (target := self._far(given["name"], bare=route.path.startswith("/agents/"))) is None:
            return await route.handler(**given)
        link, name = target
        forward = partial(_forward, link, route, {**given, "name": name})
        if handle := OWN_HANDLING.get(_title(route)):
            _require_route(link, route)
            rest = {key: value for key, value in given.items() if key not in ("name", "call")}
            return await handle(FarAgent(link, name, self._context.intake.clock(), forward), **rest)
        return await forward()

    async def activity(self, route: Route, given: Arguments) -> Any:
        """From what each link has fetched already, so that no far host is waited for."""
        whole = await route.handler(**given)
        for link in [link for link in self._hosts.links.values() if link.activity]:
            with suppress(Refusal):
                far = await read_as(route.gives, FarReply(200, link.activity), link.name)
                whole.activity |= {near_key(link.name, k): v for k, v in far.activity.items()}
        return whole

    async def log(self, route: Route, given: Arguments) -> Any:
        links, logs = list(self._hosts.links.values()), []

        async def ask(link: Link) -> None:
            with suppress(Refusal), trio.move_on_after(LOG_SECONDS):
                logs.append(await _forward(link, route, given))

        whole = await route.handler(**given)
        async with trio.open_nursery() as nursery:
            for link in links:
                nursery.start_soon(ask, link)
        turns = [turn for each in (whole, *logs) for turn in each.turns]
        whole.turns = sorted(turns, key=lambda turn: turn.at or "")
        whole.truncated |= len(logs) < len(links) or any(each.truncated for each in logs)
        return whole

    def _far(self, given: str, *, bare: bool) -> tuple[Link, str] | None:
        """The link, and the name there. This host's own agents come first. Raises Refusal."""
        hosts, (name, at, host) = self._hosts, given.rpartition("@")
        if given.startswith(LINKED):
            link, key = hosts.link(split_key(given)[0]), split_key(given)[1]
            agents = link.mirror.agents()
            names = [agent.name for agent in agents if agent.key == given]
            is_unique = names and sum(agent.name == names[0] for agent in agents) == 1
            return link, names[0] if is_unique else key
        if at and name and host.lower() in hosts.links:
            return hosts.link(host), name
        if not (bare and hosts.links) or self._is_here(given):
            return None
        if at and host.lower() != self._context.settings.bridge.name.lower():
            return hosts.link(host), name
        found = [
            (link, agent.name)
            for link in hosts.links.values()
            for agent in link.mirror.agents()
            if agent.name.lower() == given.lower()
        ]
        if len(addresses := sorted({address(name, link.name) for link, name in found})) > 1:
            raise Refusal(409, "ambiguous", f"Say which you mean: {', '.join(addresses)}.")
        return found[0] if found else None

    def _is_here(self, name: str) -> bool:
        try:
            agent = self._directory.find(name).agent
        except Refusal as refusal:
            return refusal.status != 404
        return not (agent and agent.key.startswith(REMOTE))


async def _forward(link: Link, route: Route, given: Arguments) -> Any:
    """The far hub's reply, as the route's own type. Raises Refusal."""
    _require_route(link, route)
    path = re.sub(r"<(\w+)>", lambda part: quote(given[part[1]], safe=""), route.path)
    if "query" in given:
        query = msgspec.to_builtins(given["query"])
        path += "?" + urlencode({key: value for key, value in query.items() if value is not None})
    reply = await link.call(route.method, path, _outgoing(given.get("body")), FAR_SECONDS)
    return await read_as(route.gives, reply, link.name)


def _require_route(link: Link, route: Route) -> None:
    if link.hello and _title(route) not in link.hello.routes:
        message = (
            f"The petbridge on {link.name} ({link.hello.version}) is older, and lacks "
            f"{_title(route)}. Upgrade it there, and restart its hub."
        )
        raise Refusal(501, "too_old", message)


def _title(route: Route) -> str:
    return f"{route.method} {route.path}"


def _outgoing(body: object) -> object:
    """This machine's environment holds secrets, so it is checked here and never sent."""
    if body is None:
        return None
    plain: dict[str, Any] = msgspec.to_builtins(body)
    variables, env = plain.pop("callerVariables", ()), plain.pop("env", None) or {}
    if plain.get("prompt") is not None:
        variables = [name for name, value in env.items() if value]
    require_a_person(variables)
    return plain
