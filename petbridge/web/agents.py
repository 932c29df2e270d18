"""Routes that start, stop, resume and read an agent."""

import shutil
import signal
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Annotated, TypeVar

import msgspec
import trio
from msgspec import Meta, Struct

from petbridge.agents import reading
from petbridge.agents.directory import Named
from petbridge.agents.glance import Glance, glance
from petbridge.agents.launching import Launching, Started
from petbridge.agents.reading import ShownTurn
from petbridge.agents.run import Ending, Run
from petbridge.agents.service import Agents
from petbridge.agents.starting import Resuming, Starting
from petbridge.connectors import registry, row_fields
from petbridge.connectors.channel import Refused, Taken
from petbridge.core import causes
from petbridge.core.access import Scope, refused
from petbridge.core.agents import State
from petbridge.core.times import iso
from petbridge.core.turns import Origin
from petbridge.flow.context import Context
from petbridge.web import screens
from petbridge.web.prompts import MAX_BODY, MAX_BODY_WITH_FILES, require_a_person
from petbridge.web.routes import Ok, Reply, Routes
from petbridge.web.work import Done

# Only this many of the newest ended agents are offered for resuming, plus any that were lost.
MAX_RESUMABLE = 50
MAX_TURNS_READ = 5000

T = TypeVar("T")


class HandingOff(Launching, kw_only=True):
    vendor: str
    caller_variables: tuple[str, ...] = ()


class Forking(Launching, kw_only=True):
    name: str | None = None
    caller_variables: tuple[str, ...] = ()


class Resumable(Struct, rename="camel"):
    name: str
    source: str
    cwd: str
    conversation: str
    title: str
    ended_at: str | None
    ending: Ending | None
    # The repository's main checkout, if the agent's folder is a petbridge worktree.
    project: str = ""
    id: str = ""
    # True if the agent ended in the middle of a turn.
    was_in_turn: bool = False


class ResumableQuery(Struct):
    # Without this: the newest MAX_RESUMABLE, and every one that a crash or a reboot ended.
    all: bool = False


class Resumables(Ok):
    agents: list[Resumable]


class Count(Struct):
    count: Annotated[int, Meta(ge=1, le=MAX_TURNS_READ)] = 1


class Turns(Ok):
    name: str
    source: str
    title: str
    turns: list[ShownTurn]


class Since(Struct):
    # Seconds ago.
    since: Annotated[float, Meta(ge=0)] = 86400


class Glances(Ok):
    agents: list[Glance]


class Log(Glances):
    turns: list[ShownTurn]
    truncated: bool
    # The linked hosts that did not reply, and whose turns are therefore missing.
    unreached: tuple[str, ...] = ()


class Vendor(Struct):
    name: str
    title: str
    installed: bool


class Vendors(Ok):
    vendors: list[Vendor]


class Interrupted(Done):
    note: str = ""


def routes(context: Context, agents: Agents) -> Routes:
    life, read = _life_routes(context, agents), _reading_routes(context, agents)
    return Routes([*life, *read, *screens.routes(context, agents)])


def _life_routes(context: Context, agents: Agents) -> Routes:
    routes = Routes()

    @routes.post("/agents", Scope.OPERATOR, max_body=MAX_BODY_WITH_FILES)
    async def start(body: Starting) -> Started:
        """Start an agent in a new session, connected for this launch."""
        if body.prompt is not None:
            require_a_person(name for name, value in (body.env or {}).items() if value)
        return await agents.starter.start(body)

    @routes.post("/agents/<name>/resume", Scope.OPERATOR, max_body=MAX_BODY)
    async def resume(name: str, body: Resuming) -> Started:
        """Bring an agent back with its conversation, folder, inbox and flags."""
        return await agents.starter.resume(name, body)

    @routes.post("/agents/<name>/handoff", Scope.OPERATOR, max_body=MAX_BODY)
    async def handoff(name: str, body: HandingOff) -> Started:
        """Hand an agent over to another vendor, which keeps its name, folder, inbox and queue."""
        require_a_person(body.caller_variables)
        return await agents.handoffs.hand_off(name, body.vendor, body)

    @routes.post("/agents/<name>/fork", Scope.OPERATOR, max_body=MAX_BODY)
    async def fork(name: str, body: Forking) -> Started:
        """Start a copy of its conversation and its files, in a new worktree."""
        require_a_person(body.caller_variables)
        return await agents.handoffs.fork(name, body.name, body)

    @routes.get("/vendors", Scope.OPERATOR)
    async def vendors() -> Vendors:
        """The programs that `POST /agents` can start, those on the hub's PATH first."""
        return Vendors(await _in_thread(_vendors))

    @routes.get("/resumable", Scope.OPERATOR)
    async def resumable(query: ResumableQuery) -> Resumables:
        """The agents that have ended and can be resumed, newest first."""
        # The hub starts its declared sessions itself.
        declared = {session.name for session in context.settings.session}
        runs = [
            run
            for place, run in enumerate(agents.runs.resumable())
            if (query.all or place < MAX_RESUMABLE or run.ending == "lost")
            and run.name not in declared
        ]
        found = await _in_thread(lambda: [_resumable(context, run) for run in runs])
        for each in found:
            last = context.turns.latest(each.id)
            each.was_in_turn = bool(last and (not last.ended or last.cause in causes.CUT_OFF))
        return Resumables(found)

    @routes.post("/agents/<name>/interrupt", Scope.OPERATOR)
    async def interrupt(name: str) -> Interrupted:
        """End its turn, as Esc does. Prompts that wait stay queued."""
        record = agents.directory.running(name)
        outcome, may_run_on = await agents.deliveries.interrupt(record.key)
        if isinstance(outcome, Taken):
            note = f"Its command may still be running. See `petbridge jump {record.name}`."
            return Interrupted(record.name, note * may_run_on)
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
    routes, tasks = Routes(), agents.tasks.journal.store

    def idle() -> set[str]:
        return {key for key, agent in context.board.agents.items() if agent.state is State.IDLE}

    def readable(named: Named) -> Run:
        if named.run and named.run.history():
            return named.run
        screen = named.agent and named.agent.session
        hint = f" `petbridge pty peek {screen}` shows its screen." if screen else ""
        raise refused(f"petbridge cannot read the conversation of {named.name}.{hint}")

    async def log_of(name: str, seconds: float) -> Log:
        since, most = context.intake.clock() - seconds, reading.MAX_LOG_TURNS
        runs = [run for run in agents.runs.since(since) if name in ("", run.name)]
        found, is_cut = await _in_thread(partial(reading.log, runs, since, idle()))
        records = context.turns.since(since, 4 * most)
        own = [turn for turn in records if turn.origin is Origin.TASK and name in ("", turn.name)]
        found = reading.with_records(found, records)
        found += reading.attempts(tasks, own[-most - 1 :], reading.MAX_LOG_TEXT)
        found.sort(key=lambda turn: turn.at or "")
        summary = glance(agents.deliveries, agents.directory, agents.tasks, since)
        summary = [each for each in summary if name in ("", each.name)]
        return Log(summary, found[-most:], is_cut or len(found) > most)

    @routes.get("/agents/<name>/turns", Scope.OPERATOR)
    async def turns(name: str, query: Count) -> Turns:
        """An agent's last turns, oldest first, even after it has ended."""
        if (named := await agents.directory.find_anywhere(name)).is_task:
            last = agents.changes.turns_of(named)[-query.count :]
            found = reading.attempts(tasks, last, row_fields.MAX_TEXT)
            return Turns(named.name, tasks.task(named.name).worker, "", found)
        run = readable(named)
        found = await _in_thread(partial(reading.last_turns, run, query.count, idle()))
        reading.with_records(found, agents.changes.turns_of(named))
        return Turns(run.name, run.source, await _in_thread(partial(reading.title_of, run)), found)

    @routes.get("/glance", Scope.OPERATOR)
    async def at_a_glance(query: Since) -> Glances:
        """For each agent: what finished, failed or is held, and what awaits review."""
        since = context.intake.clock() - query.since
        return Glances(glance(agents.deliveries, agents.directory, agents.tasks, since))

    @routes.get("/log", Scope.OPERATOR)
    async def log(query: Since) -> Log:
        """Every agent's turns of the last `since` seconds, oldest first."""
        return await log_of("", query.since)

    @routes.get("/agents/<name>/log", Scope.OPERATOR)
    async def own_log(name: str, query: Since) -> Log:
        """One agent's turns of the last `since` seconds, over all of its conversations."""
        named = agents.directory.find(name)
        return await log_of(named.name if named.is_task else readable(named).name, query.since)

    return routes


def _vendors() -> list[Vendor]:
    connectors = filter(None, map(registry.find, registry.startable()))
    found = [Vendor(c.name, c.title, bool(shutil.which(c.programs[0]))) for c in connectors]
    return sorted(found, key=lambda vendor: not vendor.installed)


def _resumable(context: Context, run: Run) -> Resumable:
    about = (run.name, run.source, run.cwd, run.conversation, reading.title_of(run))
    ended, worktree = iso(run.ended) if run.ended else None, context.worktrees.containing(run.cwd)
    return Resumable(*about, ended, run.ending, worktree.project if worktree else "", run.agent)


async def _in_thread(work: Callable[[], T]) -> T:
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
