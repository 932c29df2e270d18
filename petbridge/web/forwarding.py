"""Forwarding a call that names a far agent to that agent's host. No other module does this.

Every route under `/agents/<name>`, `/sessions/<name>` and `/setups/<name>` is covered, so a new one
needs no code here.

The body is checked on the way out, and the reply on the way back, by the route's own types.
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
from petbridge.agents.launching import Started
from petbridge.agents.starting import Starting
from petbridge.connectors.environment import agent_marks
from petbridge.core.access import Refusal, Scope
from petbridge.core.agents import Agent
from petbridge.core.keys import LINKED, REMOTE
from petbridge.core.names import called, exactly_called
from petbridge.flow.context import Context
from petbridge.peers.ssh.connection import FarReply
from petbridge.peers.ssh.link import Link
from petbridge.peers.ssh.names import address, near_key, split_key
from petbridge.peers.ssh.relay import LINK_HEADER
from petbridge.peers.ssh.replies import read_as
from petbridge.peers.ssh.service import Hosts
from petbridge.web.archive import Hits, Searching, UsageQuery, UsageRows, Windows
from petbridge.web.far_prompts import OWN_HANDLING, FarAgent
from petbridge.web.prompts import MAX_BODY_WITH_FILES, require_a_person
from petbridge.web.routes import Call, Ok, Route, Routes

Arguments = Mapping[str, Any]

# Very long, since only its project's `timeout` limits a worktree's setup. A lost link ends the
# wait.
FAR_SECONDS = 86400.0
# How long `/log` and `/glance` wait for each linked host.
LOG_SECONDS = 2.0

_NAMED = ("/agents/<name>/", "/sessions/<name>/", "/setups/<name>/")


class NameQuery(msgspec.Struct):
    name: str


class Keys(Ok):
    keys: list[str]


def routes(context: Context, hosts: Hosts, directory: Directory, own: list[Route]) -> Routes:
    """Returns `own`, each with a detour if it may involve a far host.

    After them come the routes under `/hosts/<host>`, such as the one that starts an agent there.
    """
    forwarding, titled = _Forwarding(context, hosts, directory), {_title(r): r for r in own}
    detours = {
        title: forwarding.by_name for title, r in titled.items() if r.path.startswith(_NAMED)
    }
    detours |= {"GET /activity": forwarding.activity, "GET /log": forwarding.log}
    detours |= {"GET /glance": forwarding.glance}
    for title, detour in detours.items():
        route = titled[title]
        titled[title] = route.with_detour(partial(forwarding.unless_linked, detour, route))
    routes = Routes(titled.values())

    @routes.get("/keys", Scope.OPERATOR)
    async def keys(query: NameQuery) -> Keys:
        """The `key` of each listed agent that a NAME means, here or on a linked host."""
        return Keys([agent.key for agent in forwarding.listed(query.name)])

    @routes.post("/hosts/<host>/agents", Scope.OPERATOR, max_body=MAX_BODY_WITH_FILES)
    async def start(host: str, body: Starting) -> Started:
        """Start an agent on a linked host, in the environment of that host's hub."""
        body.wishes.after = body.wishes.after.removesuffix(f"@{host}")
        started: Started = await _forward(hosts.link(host), titled["POST /agents"], {"body": body})
        return started

    @routes.get("/hosts/<host>/usage", Scope.OPERATOR)
    async def usage(host: str, query: UsageQuery) -> UsageRows:
        """A linked host's `/usage`."""
        rows: UsageRows = await _forward(hosts.link(host), titled["GET /usage"], {"query": query})
        return rows

    @routes.get("/hosts/<host>/limits", Scope.OPERATOR)
    async def limits(host: str) -> Windows:
        """A linked host's `/limits`."""
        windows: Windows = await _forward(hosts.link(host), titled["GET /limits"], {})
        return windows

    @routes.post("/hosts/<host>/search", Scope.OPERATOR)
    async def search(host: str, body: Searching) -> Hits:
        """A linked host's `/search`."""
        hits: Hits = await _forward(hosts.link(host), titled["POST /search"], {"body": body})
        return hits

    return routes


class _Forwarding:
    def __init__(self, context: Context, hosts: Hosts, directory: Directory) -> None:
        self._context, self._hosts, self._directory = context, hosts, directory

    async def unless_linked(self, detour: Any, route: Route, call: Call, given: Arguments) -> Any:
        """Run the detour, unless the call came over a link: forwarding it again could loop."""
        if LINK_HEADER in call.headers:
            return await route.handler(**given)
        return await detour(route, given)

    async def by_name(self, route: Route, given: Arguments) -> Any:
        if (target := self._far(given["name"], bare=route.path.startswith("/agents/"))) is None:
            return await route.handler(**given)
        link, name = target
        forward = partial(_forward, link, route, {**given, "name": name})
        if handle := OWN_HANDLING.get(_title(route)):
            rest = {key: value for key, value in given.items() if key not in ("name", "call")}
            return await handle(FarAgent(link, name, self._context.intake.clock(), forward), **rest)
        return await forward()

    def listed(self, given: str) -> list[Agent]:
        """As `Directory.listed`, for far agents too. It calls no host. Raises Refusal."""
        if (target := self._far(given, bare=True)) is None:
            return self._directory.listed(given)
        link, name = target
        agents = link.mirror.agents()
        if found := exactly_called(given, agents) or called(name, agents):
            return found
        raise Refusal(404, "not_found", f"No agent is called {name[:60]!r} on {link.name}.")

    async def activity(self, route: Route, given: Arguments) -> Any:
        """Add the activity that each link has prefetched, so that no far host is waited for."""
        whole = await route.handler(**given)
        for link in [link for link in self._hosts.links.values() if link.activity]:
            with suppress(Refusal):
                far = await read_as(route.gives, FarReply(200, link.activity), link.name)
                whole.activity |= {near_key(link.name, k): v for k, v in far.activity.items()}
        return whole

    async def log(self, route: Route, given: Arguments) -> Any:
        whole, far, unreached = await self._of_all(route, given)
        whole.agents += [agent for each in far for agent in each.agents]
        turns = [turn for each in (whole, *far) for turn in each.turns]
        whole.turns = sorted(turns, key=lambda turn: turn.at or "")
        whole.truncated |= any(each.truncated for each in far)
        whole.unreached = tuple(unreached)
        return whole

    async def glance(self, route: Route, given: Arguments) -> Any:
        whole, far, _ = await self._of_all(route, given)
        whole.agents += [agent for each in far for agent in each.agents]
        return whole

    async def _of_all(self, route: Route, given: Arguments) -> tuple[Any, list[Any], list[str]]:
        """This host's reply, those of the linked hosts, and the names of those that gave none."""
        links, replies = list(self._hosts.links.values()), {}

        async def ask(link: Link) -> None:
            with suppress(Refusal), trio.move_on_after(LOG_SECONDS):
                replies[link.name] = await _forward(link, route, given)

        own = await route.handler(**given)
        async with trio.open_nursery() as nursery:
            for link in links:
                nursery.start_soon(ask, link)
        return own, [*replies.values()], [link.name for link in links if link.name not in replies]

    def _far(self, given: str, *, bare: bool) -> tuple[Link, str] | None:
        """Returns the link to a far agent and its name there, or None to handle the call here.

        A local agent wins over a far one of the same name. Raises Refusal.
        """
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
        links = hosts.links.values()
        found = [(link, a.name) for link in links for a in called(given, link.mirror.agents())]
        if len(addresses := sorted({address(name, link.name) for link, name in found})) > 1:
            raise Refusal(409, "ambiguous", f"Say which you mean: {', '.join(addresses)}.")
        return found[0] if found else None

    def _is_here(self, name: str) -> bool:
        try:
            named = self._directory.find(name)
        except Refusal as refusal:
            return refusal.status != 404
        # A task that is no longer listed must not hide a live agent on a linked host.
        return not (named.agent.key.startswith(REMOTE) if named.agent else named.is_task)


async def _forward(link: Link, route: Route, given: Arguments) -> Any:
    """The far hub's reply, as the route's own type. Raises Refusal."""
    path = re.sub(r"<(\w+)>", lambda part: quote(given[part[1]], safe=""), route.path)
    if "query" in given:
        query = msgspec.to_builtins(given["query"])
        path += "?" + urlencode({key: value for key, value in query.items() if value is not None})
    reply = await link.call(route.method, path, _outgoing(given.get("body")), FAR_SECONDS)
    return await read_as(route.gives, reply, link.name)


def _title(route: Route) -> str:
    return f"{route.method} {route.path}"


def _outgoing(body: object) -> object:
    """Returns the body to send. The caller's environment may hold secrets, so it is removed.

    The check for whether an agent is calling needs that environment, so it is done here.
    """
    if body is None:
        return None
    plain: dict[str, Any] = msgspec.to_builtins(body)
    variables, env = plain.pop("callerVariables", ()), plain.pop("env", None) or {}
    if "byAgent" in plain:
        plain["byAgent"] |= any(env.get(mark) for mark in agent_marks())
    if plain.get("prompt") is not None:
        variables = [name for name, value in env.items() if value]
    require_a_person(variables)
    if caller := plain.get("caller"):
        # The caller's pid and inbox mean nothing on the far host.
        plain["caller"] = {"agent": bool(caller["agent"] or caller["task"])}
    return plain
