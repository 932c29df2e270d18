"""The witnesses as one service of the hub: entry points for evidence, and process watching."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from ding.mail.inbox import default_root
from petbridge.core.statuses import SILENCE
from petbridge.core.witnesses import Exited
from petbridge.flow.context import Context
from petbridge.flow.upkeep import LONGEST_SLEEP
from petbridge.witness.arrival import Arrival
from petbridge.witness.channels import ChannelWitness
from petbridge.witness.files import Files
from petbridge.witness.hooks import HookWitness
from petbridge.witness.names import Names
from petbridge.witness.processes import Process
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster
from petbridge.witness.sessions import FOLLOW_SECONDS, Sessions
from petbridge.witness.waiting import Jobs, exit_of, keep_running, when_visible

# Takes in the spooled hooks, which must count before any newer evidence.
CatchUp = Callable[[], Awaitable[None]]

# Seconds between tries to commit, while the disk is full.
RETRY = 0.5


class Witnesses:
    def __init__(self, context: Context) -> None:
        self.roster = Roster(context)
        self.sessions = Sessions(self.roster, context.home, context.board)
        self.files = Files(self.roster)
        self.names = Names(context.db, default_root(context.settings.ding.root), self.roster.now)
        self._hooks = HookWitness(self.roster, self.names)
        self.channels = ChannelWitness(self.roster, self.sessions, self._hooks, context.home)
        self._board = context.board

    def hear(self, arrival: Arrival, *, spooled: bool = False) -> AgentRecord | None:
        """Applies a hook and commits. Returns its agent's record, or None for an ignored hook."""
        return self._heard(self._hooks.take(arrival, spooled=spooled))

    def record_for(self, arrival: Arrival) -> AgentRecord | None:
        """Returns the record of a hook's agent, which may not be listed yet. Commits nothing."""
        return self._hooks.record_for(arrival)

    async def run(self, catch_up: CatchUp) -> None:
        await catch_up()
        await self.sessions.all_reported.wait()
        await self._report_missed_exits(catch_up)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.files.run, catch_up)
            await keep_running(partial(self._jobs, catch_up), self.roster.changed)

    def _heard(self, record: AgentRecord | None) -> AgentRecord | None:
        if record:
            self.files.read_soon(record.key)
            if not record.view:  # The hook has come before its session's report.
                self.sessions.relist(record.origin.session)
        return record

    async def _report_missed_exits(self, catch_up: CatchUp) -> None:
        """Agents that died while no hub ran get their notification, but are not listed again."""
        for record in list(self.roster.records.values()):
            session, process = record.origin.session, record.origin.process
            # If the whole session has ended, its session host's record says how.
            died = process and not process.is_running() and session in ("", *self.sessions.live)
            if died or record.case.exit:
                await self._died(record.key, catch_up)
                self._retire(record)

    def _jobs(self, catch_up: CatchUp) -> Jobs:
        self._hooks.settle_names()
        jobs: Jobs = {"commit": self._commit_later} if self.roster.is_behind else {}
        for record in self.roster.records.values():
            if record.expires:
                jobs["silent", record.key, record.first] = partial(self._expire, record.key)
            if record.case.exit:
                jobs["dead", record.key, record.first] = partial(self._list_until_read, record)
            elif process := record.origin.process:
                watch = partial(self._watch_process, record, process, catch_up)
                jobs[record.key, record.first, process] = watch
        return jobs | self.sessions.jobs()

    async def _commit_later(self) -> None:
        while True:
            await trio.sleep(RETRY)
            self.roster.commit()

    async def _expire(self, key: str) -> None:
        while (record := self.roster.records.get(key)) and record.expires:
            if (left := record.seen + SILENCE - self.roster.now()) <= 0:
                self.roster.remove(key)
            await trio.sleep(min(max(left, 0), LONGEST_SLEEP))

    async def _watch_process(
        self, record: AgentRecord, process: Process, catch_up: CatchUp
    ) -> None:
        await exit_of(process)
        if record.origin.session:
            with trio.move_on_after(FOLLOW_SECONDS):
                if program := await when_visible(partial(Process.of, record.origin.session_pid)):
                    await exit_of(program)
                return
        await self._died(record.key, catch_up)
        if record.key not in self.roster.records:
            self.sessions.relist(record.origin.session)

    async def _died(self, key: str, catch_up: CatchUp) -> None:
        # Read its last hooks and transcript first: a short run can end before they are read.
        await catch_up()
        await self.files.read(key)
        self._hooks.bury(key)
        self.roster.add_evidence(key, Exited("its process is gone"), "exit")

    async def _list_until_read(self, record: AgentRecord) -> None:
        async for _ in self._board.changed:
            if not (self._board.unread_of(record.key) or self.roster.is_behind):
                break
        self._retire(record)

    def _retire(self, record: AgentRecord) -> None:
        self.roster.remove(record.key, "exit")
        self.sessions.relist(record.origin.session)
