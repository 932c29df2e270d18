"""`handoff` and `fork`: another agent goes on from this one's conversation and files."""

import secrets
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.session import control
from petbridge.agents import resuming
from petbridge.agents.briefing import briefing_of
from petbridge.agents.directory import Directory, Named, require_at_rest
from petbridge.agents.holds import Handoff, Holds
from petbridge.agents.launching import Launching, Started
from petbridge.agents.run import Run
from petbridge.agents.runs import Runs
from petbridge.agents.starting import Resuming, Starter, Starting, Succession, connector_called
from petbridge.connectors import registry
from petbridge.connectors.connector import Connector, Freedom
from petbridge.core.access import Refusal, refused
from petbridge.core.turns import Origin
from petbridge.flow.context import Context
from petbridge.flow.telling import tell_once, unlisted
from petbridge.witness.roster import Roster
from petbridge.work import patches
from petbridge.work.git import GitError
from petbridge.work.reading import Work
from petbridge.work.service import Worktrees


class Handoffs:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        runs: Runs,
        directory: Directory,
        holds: Holds,
        starter: Starter,
        worktrees: Worktrees,
        stop: Callable[[str], Awaitable[str]],
        work_of: Callable[[str], Awaitable[Work | None]],
    ) -> None:
        self._home, self._runs, self._directory = context.home, runs, directory
        self._roster, self._starter, self._worktrees = roster, starter, worktrees
        self._stop, self._work_of = stop, work_of
        self._holds, self._table, self._clock = holds, context.turns, context.intake.clock
        self._context, self._cut_short = context, dict(holds.handoffs)

    async def recover(self) -> None:
        """Take back each hand-off that an earlier hub left before it had briefed the new agent."""
        while self._cut_short:
            id, handoff = self._cut_short.popitem()
            turns = filter(None, (*self._table.open(id), self._table.latest(id)))
            if not any(turn.origin is Origin.CONTINUE and turn.at >= handoff.at for turn in turns):
                await self._take_back(id, handoff, Launching())
            self._holds.set_handoff(id, None)

    async def hand_off(
        self, name: str, vendor: str, asked: Launching, *, is_unattended: bool = False
    ) -> Started:
        named, taker = self._directory.find(name), connector_called(vendor)
        what = f"Cannot hand off {named.name}"
        run, giver = await self._as_it_is(named, what)
        if taker is giver:
            raise UserError(f"{named.name} runs {giver.title} already.")
        if not shutil.which(taker.programs[0], path=asked.environment().get("PATH")):
            raise UserError(f"{taker.programs[0]} is not on the PATH, so nothing was handed off.")
        freedom = giver.freedom(run.arguments, run.history())
        # A wrapper may confine its agent, and the new agent runs without it.
        freedom = min(freedom, Freedom.ASKS) if run.profile else freedom
        if (arguments := taker.arguments_for(freedom)) is None:
            raise UserError(
                f"petbridge cannot keep {taker.title} to the permissions that {named.name} has. "
                "Hand it to claude or codex."
            )
        starting = Starting(
            vendor=taker.name,
            name=named.name,
            cwd=run.cwd,
            arguments=arguments,
            **_launching(asked),
        )
        if run.agent in self._holds.handoffs:
            raise refused(f"{named.name} is being handed off already.")
        require_at_rest(named, self._roster, self._table, what)
        kept_as = self._starter.naming.unused(named.name, giver.programs[0])
        handoff = Handoff(named.name, kept_as, bool(named.record), self._clock())
        self._holds.set_handoff(run.agent, handoff)
        with trio.CancelScope(shield=True):
            try:
                briefing = await self._briefing(named, run, giver)
                await self._stop(named.name)
                self._runs.rename(self._runs.called(named.name), kept_as, secrets.token_hex(6))
                succession = Succession(run.agent, briefing, is_unattended=is_unattended)
                started = await self._starter.start(starting, succession)
            except Exception:
                await self._take_back(run.agent, handoff, asked)
                raise
            finally:
                self._holds.set_handoff(run.agent, None)
        started.notes.append(f"The {giver.title} conversation is kept as {kept_as}, to resume.")
        return started

    async def _take_back(self, id: str, handoff: Handoff, asked: Launching) -> None:
        name = handoff.name
        if kept := self._runs.called(handoff.kept_as):
            # The new agent outlives a hub that is killed, and may not be listed yet.
            with suppress(UserError, Refusal):
                await self._stop(name)
            with suppress(UserError):
                await trio.to_thread.run_sync(control.kill, self._home, name)
            await self._starter.until_ended(name)
            self._runs.forget(name)
            self._runs.rename(kept, name, id)
        run = self._runs.of_agent(id)
        if handoff.was_running and run and self._runs.ending_of(run):
            try:
                await self._starter.resume(name, Resuming(**_launching(asked)))
            except (UserError, Refusal):
                # The error may quote the agent's screen or command, which no notification may.
                words = (
                    f"{name} stays stopped after a failed hand-off. Run `petbridge resume {name}`."
                )
                tell_once(self._context, unlisted(name), "HandoffFailed", words, id, handoff.at)

    async def fork(self, name: str, new_name: str | None, asked: Launching) -> Started:
        named = self._directory.find(name)
        what = f"Cannot fork {named.name}"
        run, connector = await self._as_it_is(named, what)
        line, source = connector.command_line(), self._worktrees.table.containing(run.cwd)
        if not (line and run.program):
            raise refused(f"{what}: how it was started is not known.")
        flags = await trio.to_thread.run_sync(
            connector.copy_arguments, run.arguments, run.history()
        )
        forking = line.forking(flags, run.conversation) if run.had_turn else None
        briefing = (
            await self._briefing(named, run, connector) if run.had_turn and not forking else ""
        )
        try:
            env = resuming.own_environment(run, connector, asked.environment())
        except UserError as error:
            raise UserError(f"{what}: {error}") from None
        starting = Starting(
            vendor=connector.name,
            name=new_name or self._starter.naming.unused(named.name, "fork"),
            cwd=source.workspace if source else run.cwd,
            worktree=True,
            base=(source.target or None) if source else None,
            arguments=forking or line.afresh(flags),
            **_launching(replace(asked, env=env)),
        )
        files = source.checkout if source and not await trio.Path(source.path).exists() else run.cwd
        succession = Succession(briefing=briefing, files_from=files, like=run)
        return await self._starter.start(starting, succession)

    async def _as_it_is(self, named: Named, what: str) -> tuple[Run, Connector]:
        connector = registry.find(named.run.source) if named.run else None
        if not (named.run and connector and named.run.history()):
            raise refused(f"{what}: its conversation cannot be read.")
        require_at_rest(named, self._roster, self._table, what)
        run = await trio.to_thread.run_sync(resuming.with_last_flags, self._home, named.run)
        return run, connector

    async def _briefing(self, named: Named, run: Run, connector: Connector) -> str:
        source, patch = run.history(), ""
        turns = await trio.to_thread.run_sync(source.since, 0) if source else []
        with suppress(Refusal, GitError, OSError):
            patch = (await patches.diff(await self._work_of(named.name))).patch
        return briefing_of(connector.title, turns, patch)


def _launching(asked: Launching) -> dict[str, Any]:
    return {name: getattr(asked, name) for name in Launching.__struct_fields__}
