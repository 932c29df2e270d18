"""Routes that start, stop, resume and read an agent, and merge or discard its worktree."""

import shutil
import signal
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Annotated, TypeVar

import msgspec
import trio
from msgspec import Meta, Struct

from petbridge.agents import reading
from petbridge.agents.directory import refused
from petbridge.agents.reading import ShownTurn
from petbridge.agents.runs import Ending, Run
from petbridge.agents.service import Agents
from petbridge.agents.starting import Resuming, Started, Starting
from petbridge.agents.work import Merged
from petbridge.connectors import registry
from petbridge.connectors.channel import Refused, Taken
from petbridge.connectors.history import MAX_TURNS_BACK
from petbridge.core.access import Scope
from petbridge.core.agents import State
from petbridge.core.times import iso
from petbridge.flow.context import Context
from petbridge.web import screens
from petbridge.web.prompts import MAX_BODY, require_a_person
from petbridge.web.routes import Ok, Reply, Routes
from petbridge.worktrees.trees import Diff

# Of the agents that were not lost, only so many of the newest are offered.
MAX_RESUMABLE = 50

T = TypeVar("T")


class Done(Ok):
    name: str


class Resumable(Struct, rename="camel"):
    name: str
    source: str
    cwd: str
    conversation: str
    title: str
    ended_at: str | None
    ending: Ending | None


class Resumables(Ok):
    agents: list[Resumable]


class Count(Struct):
    count: Annotated[int, Meta(ge=1, le=MAX_TURNS_BACK)] = 1


class Turns(Ok):
    name: str
    source: str
    title: str
    turns: list[ShownTurn]


class Since(Struct):
    # Seconds ago.
    since: Annotated[float, Meta(ge=0)] = 86400


class Log(Ok):
    turns: list[ShownTurn]
    truncated: bool


class AgentDiff(Ok):
    diff: Diff


class Merging(Struct):
    force: bool = False


class Discarding(Struct):
    force: bool = False


class Vendor(Struct):
    name: str
    title: str
    installed: bool


class Vendors(Ok):
    vendors: list[Vendor]


class Names(Ok):
    names: list[str]


def routes(context: Context, agents: Agents) -> Routes:
    life, read = _life_routes(context, agents), _reading_routes(context, agents)
    return Routes([*life, *read, *_work_routes(agents), *screens.routes(context, agents)])


def _life_routes(context: Context, agents: Agents) -> Routes:
    routes = Routes()

    @routes.post("/agents", Scope.OPERATOR, max_body=MAX_BODY)
    async def start(body: Starting) -> Started:
        """Start an agent in a new session, connected for this launch."""
        if body.prompt is not None:
            require_a_person(name for name, value in (body.env or {}).items() if value)
        return await agents.starter.start(body)

    @routes.post("/agents/<name>/resume", Scope.OPERATOR, max_body=MAX_BODY)
    async def resume(name: str, body: Resuming) -> Started:
        """Bring an agent back with its conversation, folder, inbox and flags."""
        return await agents.starter.resume(name, body)

    @routes.get("/vendors", Scope.OPERATOR)
    async def vendors() -> Vendors:
        """The programs that `POST /agents` can start, those on the hub's PATH first."""
        return Vendors(await _in_thread(_vendors))

    @routes.get("/resumable", Scope.OPERATOR)
    async def resumable() -> Resumables:
        """The agents that have ended and can be resumed, newest first."""
        # The hub starts its declared sessions itself.
        declared = {session.name for session in context.settings.session}
        runs = [
            run
            for place, run in enumerate(agents.runs.resumable())
            if (place < MAX_RESUMABLE or run.ending == "lost") and run.name not in declared
        ]
        return Resumables(await _in_thread(lambda: list(map(_resumable, runs))))

    @routes.post("/agents/<name>/interrupt", Scope.OPERATOR)
    async def interrupt(name: str) -> Done:
        """End its turn, as Esc does. Prompts that wait stay queued."""
        record = agents.directory.running(name)
        outcome = await agents.deliveries.interrupt(record.key)
        if isinstance(outcome, Taken):
            return Done(record.name)
        if isinstance(outcome, Refused):
            raise refused(f"Cannot interrupt {record.name}: {outcome.cause}. {outcome.fix}".strip())
        raise refused(f"{record.name} may not have been interrupted: {outcome.cause}.")

    @routes.post("/agents/<name>/stop", Scope.OPERATOR)
    async def stop(name: str) -> Done:
        """End an agent. It can be resumed."""
        return Done(await agents.stop(name))

    @routes.post("/hub/stop", Scope.SOCKET, gives=Ok)
    async def stop_hub() -> Reply:
        """End the hub. Sessions go on."""

        async def reply_then_stop() -> AsyncGenerator[bytes, None]:
            try:
                yield msgspec.json.encode(Ok())
            finally:
                signal.raise_signal(signal.SIGTERM)

        return Reply(reply_then_stop())

    return routes


def _reading_routes(context: Context, agents: Agents) -> Routes:
    routes = Routes()

    def idle() -> set[str]:
        return {key for key, agent in context.board.agents.items() if agent.state is State.IDLE}

    def readable(name: str) -> Run:
        named = agents.directory.find(name)
        if named.run and named.run.history():
            return named.run
        screen = named.agent and named.agent.session
        hint = f" `petbridge pty peek {screen}` shows its screen." if screen else ""
        raise refused(f"petbridge cannot read the conversation of {named.name}.{hint}")

    async def log_of(name: str, seconds: float) -> Log:
        since = context.intake.clock() - seconds
        runs = [run for run in agents.runs.since(since) if name in ("", run.name)]
        return Log(*await _in_thread(partial(reading.log, runs, since, idle())))

    @routes.get("/agents/<name>/turns", Scope.OPERATOR)
    async def turns(name: str, query: Count) -> Turns:
        """An agent's last turns, oldest first, even after it has ended."""
        run = readable(name)
        found = await _in_thread(partial(reading.last_turns, run, query.count, idle()))
        return Turns(run.name, run.source, await _in_thread(partial(reading.title_of, run)), found)

    @routes.get("/log", Scope.OPERATOR)
    async def log(query: Since) -> Log:
        """Every agent's turns of the last `since` seconds, oldest first."""
        return await log_of("", query.since)

    @routes.get("/agents/<name>/log", Scope.OPERATOR)
    async def own_log(name: str, query: Since) -> Log:
        """The same for one name, over all the conversations that it has had."""
        return await log_of(readable(name).name, query.since)

    return routes


def _work_routes(agents: Agents) -> Routes:
    routes, worktrees = Routes(), agents.worktrees

    @routes.get("/worktrees", Scope.OPERATOR)
    async def with_worktrees() -> Names:
        """The agents, running or not, that have a worktree."""
        return Names(worktrees.names())

    @routes.get("/agents/<name>/diff", Scope.OPERATOR)
    async def diff(name: str) -> AgentDiff:
        """All that has changed in an agent's worktree, committed or not."""
        name = name if name in worktrees.names() else agents.directory.find(name).name
        return AgentDiff(await worktrees.diff(name))

    @routes.post("/agents/<name>/merge", Scope.OPERATOR)
    async def merge(name: str, body: Merging) -> Merged:
        """Bring its work into the folder that it was started from, and remove its worktree."""
        return await agents.merge(name, force=body.force)

    @routes.post("/agents/<name>/discard", Scope.OPERATOR)
    async def discard(name: str, body: Discarding) -> Done:
        """Remove its worktree and branch. Work that is not merged goes only with `force`."""
        return Done(await agents.discard(name, force=body.force))

    return routes


def _vendors() -> list[Vendor]:
    connectors = filter(None, map(registry.find, registry.startable()))
    found = [Vendor(c.name, c.title, bool(shutil.which(c.programs[0]))) for c in connectors]
    return sorted(found, key=lambda vendor: not vendor.installed)


def _resumable(run: Run) -> Resumable:
    about = (run.name, run.source, run.cwd, run.conversation, reading.title_of(run))
    return Resumable(*about, iso(run.ended) if run.ended else None, run.ending)


async def _in_thread(work: Callable[[], T]) -> T:
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
