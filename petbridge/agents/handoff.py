"""`handoff` and `fork`: another agent goes on from this one's conversation and files."""

import secrets
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.session import control
from ding.text import shorten
from petbridge.agents import resuming
from petbridge.agents.directory import Directory, Named
from petbridge.agents.holds import Handoff, Holds
from petbridge.agents.launching import Launching, Started
from petbridge.agents.run import Run
from petbridge.agents.runs import Runs
from petbridge.agents.starting import Resuming, Starter, Starting, connector_called
from petbridge.connectors import history, registry
from petbridge.connectors.connector import Connector
from petbridge.core.access import Refusal, refused
from petbridge.core.turns import Origin
from petbridge.core.witnesses import BUSY
from petbridge.flow.context import Context
from petbridge.work import patches
from petbridge.work.git import GitError
from petbridge.work.reading import Work
from petbridge.work.service import Worktrees

# Limits in characters. Even at four bytes a character, the briefing fits in a prompt.
_CONVERSATION, _EACH_TEXT, _DIFF = 40_000, 6000, 20_000


class Handoffs:
    def __init__(
        self,
        context: Context,
        runs: Runs,
        directory: Directory,
        holds: Holds,
        starter: Starter,
        worktrees: Worktrees,
        stop: Callable[[str], Awaitable[str]],
        work_of: Callable[[str], Awaitable[Work | None]],
    ) -> None:
        self._home, self._runs, self._directory = context.home, runs, directory
        self._starter, self._worktrees = starter, worktrees
        self._stop, self._work_of = stop, work_of
        self._holds, self._table, self._clock = holds, context.turns, context.intake.clock
        self._cut_short = dict(holds.handoffs)

    async def recover(self) -> None:
        """Take back each hand-off that an earlier hub left before it had briefed the new agent."""
        while self._cut_short:
            id, handoff = self._cut_short.popitem()
            turns = filter(None, (*self._table.open(id), self._table.latest(id)))
            if not any(turn.origin is Origin.CONTINUE and turn.at >= handoff.at for turn in turns):
                await self._take_back(id, handoff, Launching())
            self._holds.set_handoff(id, None)

    async def hand_off(self, name: str, vendor: str, asked: Launching) -> Started:
        named, taker = self._directory.find(name), connector_called(vendor)
        run, giver = await self._as_it_is(named, "handed off")
        if taker is giver:
            raise UserError(f"{named.name} runs {giver.title} already.")
        if not shutil.which(taker.programs[0], path=asked.environment().get("PATH")):
            raise UserError(f"{taker.programs[0]} is not on the PATH, so nothing was handed off.")
        if (arguments := taker.arguments_for(giver.freedom(run.arguments, run.history()))) is None:
            raise UserError(
                f"petbridge cannot keep {taker.title} to the permissions that {named.name} has. "
                "Hand it to claude or codex."
            )
        briefing = await self._briefing(named, run, giver)
        starting = Starting(
            vendor=taker.name,
            name=named.name,
            cwd=run.cwd,
            arguments=arguments,
            **_launching(asked),
        )
        if run.agent in self._holds.handoffs:
            raise refused(f"{named.name} is being handed off already.")
        kept_as = self._starter.naming.unused(named.name, giver.programs[0])
        handoff = Handoff(named.name, kept_as, bool(named.record), self._clock())
        self._holds.set_handoff(run.agent, handoff)
        with trio.CancelScope(shield=True):
            try:
                await self._stop(named.name)
                self._runs.rename(self._runs.called(named.name), kept_as, secrets.token_hex(6))
                started = await self._starter.start(starting, agent=run.agent, briefing=briefing)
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
        if handoff.was_running:
            with suppress(UserError, Refusal):
                await self._starter.resume(name, Resuming(**_launching(asked)))

    async def fork(self, name: str, new_name: str | None, asked: Launching) -> Started:
        named = self._directory.find(name)
        run, connector = await self._as_it_is(named, "forked")
        line, source = connector.command_line(), self._worktrees.table.containing(run.cwd)
        if not (line and run.program):
            raise refused(f"Cannot fork {named.name}: how it was started is not known.")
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
            raise UserError(f"Cannot fork {named.name}: {error}") from None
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
        return await self._starter.start(starting, briefing=briefing, files_from=files, like=run)

    async def _as_it_is(self, named: Named, verb: str) -> tuple[Run, Connector]:
        connector = registry.find(named.run.source) if named.run else None
        if not (named.run and connector and named.run.history()):
            raise refused(f"{named.name} cannot be {verb}: its conversation cannot be read.")
        if named.record and named.record.case.state in BUSY:
            raise refused(
                f"{named.name} is in the middle of a turn. "
                f"Wait with `petbridge wait {named.name}`, or interrupt it."
            )
        return await trio.to_thread.run_sync(
            resuming.with_last_flags, self._home, named.run
        ), connector

    async def _briefing(self, named: Named, run: Run, connector: Connector) -> str:
        source, patch = run.history(), ""
        turns = await trio.to_thread.run_sync(source.since, 0) if source else []
        with suppress(Refusal, GitError, OSError):
            patch = (await patches.diff(await self._work_of(named.name))).patch
        return briefing_of(connector.title, turns, patch)


def briefing_of(title: str, turns: Sequence[history.Turn], patch: str) -> str:
    """Returns the prompt that briefs the new agent: the first turn, and the latest that fit.

    The turns are quoted, so that none of their lines can pass for the user's own.
    """
    told: list[str] = []
    for place, turn in reversed(list(enumerate(turns))):
        if place == 0 or sum(map(len, told)) < _CONVERSATION - 4 * _EACH_TEXT:
            did = "; ".join(shorten(f"{a.tool} {a.detail}", 100) for a in turn.actions[-15:])
            parts = {
                "User": turn.prompt,
                "It ran": did,
                "It replied": turn.reply,
                "Error": turn.error,
            }
            lines = (f"{who}: {text[:_EACH_TEXT]}" for who, text in parts.items() if text)
            told.insert(
                0,
                f"Turn {place + 1} of {len(turns)}\n" + _quoted("\n".join(lines))[: 2 * _EACH_TEXT],
            )
    cut = "\n(The rest is cut. `git diff` and `git status` show it.)" * (len(patch) > _DIFF)
    is_cut_short = turns and turns[-1].outcome != "done"
    return "\n\n".join(
        [
            f"You take over this work from a session of {title}. This is its conversation.",
            *told,
            f"Its changes, which are in your folder:\n{_quoted(patch[:_DIFF]) or '> None.'}{cut}",
            "Its last turn did not finish. Go on with that."
            if is_cut_short
            else "Say in one sentence where the work stands, and wait for the next prompt.",
        ]
    )


def _quoted(text: str) -> str:
    printable = "".join(c for c in text if c.isprintable() or c in "\n\t")
    return "\n".join(f"> {line}" for line in printable.splitlines())


def _launching(asked: Launching) -> dict[str, Any]:
    return {name: getattr(asked, name) for name in Launching.__struct_fields__}
