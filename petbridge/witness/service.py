"""The witnesses as one service of the hub."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from ding.mail.inbox import default_root
from ding.paths import private_folder
from ding.session.info import SessionInfo
from ding.session.link import Link
from ding.supervisor import MailState, Supervisor
from ding.watch import Watcher
from petbridge.connectors import registry, script
from petbridge.connectors.payload import parse
from petbridge.core.hooks import Step
from petbridge.core.witnesses import Exited, Held
from petbridge.flow.context import Context
from petbridge.mail.hooks import STEPS as MAIL_STEPS
from petbridge.mail.tools import has_tools
from petbridge.spool import Item, hub_spool
from petbridge.witness.arrival import Arrival, arrive, reduce
from petbridge.witness.envelope import HOLD, Envelope, seal
from petbridge.witness.files import Files
from petbridge.witness.firings import Firings
from petbridge.witness.holding import Holding
from petbridge.witness.hooks import Hooks
from petbridge.witness.processes import Process
from petbridge.witness.roster import Record, Roster
from petbridge.witness.sessions import FOLLOW_SECONDS, Sessions, veto_of
from petbridge.witness.waiting import Jobs, exit_of, keep_running

log = logging.getLogger("petbridge")


class Witnesses:
    def __init__(self, context: Context) -> None:
        self.roster = Roster(context)
        self.firings = Firings(context)
        self.holding = Holding(self.roster, self._link_of)
        self.sessions = Sessions(self.roster)
        self._hooks = Hooks(self.roster)
        self._files = Files(self.roster)
        self._context = context
        self._spool = hub_spool(context.home)
        self._supervisor: Supervisor | None = None
        self._watcher = Watcher(self._folder_changed)
        self._watched: set[Path] = set()
        # No hold outlives the hub that held it.
        for record in list(self.roster.records.values()):
            if record.case.held:
                self.roster.testify(record.key, Held(()), "approval")

    def receive(self, envelope: Envelope) -> bytes:
        """Take a hook that is running now, and give its reply."""
        payload = parse(envelope.payload)
        hook = reduce(envelope, payload)
        if hook is None or (connector := registry.find(hook.source)) is None:
            return seal(None)
        self.drain()
        ding = self._context.settings.ding
        terms: dict[str, Any] = {"root": default_root(ding.root), "max_per_hour": ding.max_per_hour}
        arrival, reply = arrive(self._context.home, hook, envelope, self.roster.now(), **terms)
        answerable = connector.answerable(hook)
        if hook.step is Step.PERMISSION and connector.decision("allow") and not answerable:
            arrival = self._left_to_reviewer(arrival)
        record = self._take(arrival, spooled=False)
        if self._supervisor and hook.step in MAIL_STEPS:
            self._supervisor.refresh(arrival.origin.session)
        if not (record and answerable):
            return seal(reply)
        ticket = self.holding.offer(record, connector, hook, payload, arrival.pid)
        return HOLD + ticket.encode() if ticket else seal(None)

    def drain(self) -> None:
        """Take in the spool. It comes before any newer word of the same agents."""
        for item in self._spool:
            try:
                self._take_spooled(item)
            except (ValueError, OverflowError, msgspec.ValidationError) as error:
                log.warning("Dropped %s from the spool: %s", item.path.name, error)
            item.remove()

    async def run(self) -> None:
        home = self._context.home
        script.refresh(home)
        private_folder(self._spool.folder)
        self.drain()
        self.sessions.live.clear()
        self._supervisor = Supervisor(
            home,
            max_per_hour=self._context.settings.ding.max_per_hour,
            has_tools=has_tools,
            report=self._report,
            gone=lambda name: None,
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._follow_approvers)
            await nursery.start(self._supervisor.run)
            self._bury_the_dead()
            nursery.start_soon(self._watcher.run)
            nursery.start_soon(keep_running, self._jobs, self.roster.changed)

    def _take(self, arrival: Arrival, *, spooled: bool) -> Record | None:
        self.firings.note(arrival)
        record = self._hooks.take(arrival, spooled=spooled)
        if record and record.mail is None:
            self.sessions.relist(record.origin.session)
        self._pass_on(arrival.origin.session)
        return record

    def _take_spooled(self, item: Item) -> None:
        if item.kind == "hook":
            self._take(msgspec.convert(item.body, Arrival), spooled=True)
        else:
            self._context.intake.post([item.body])

    def _left_to_reviewer(self, arrival: Arrival) -> Arrival:
        """A program that reports will say so if its automatic reviewer passes a request on."""
        record = self.roster.records.get(f"session:{arrival.origin.session}")
        if record and record.case.report:
            return replace(arrival, hook=replace(arrival.hook, step=Step.TOOL))
        return arrival

    def _report(self, info: SessionInfo, mail: MailState) -> None:
        self.drain()
        before = self.sessions.live.get(info.name)
        self.sessions.take(info, mail)
        if before and before[0].banner and before[0].typing != info.typing:
            self.holding.key_typed(info.name)
        self._pass_on(info.name)

    def _pass_on(self, session: str) -> None:
        """At once, so that no answer and no notice can come between."""
        self.holding.review()
        self._veto(session)

    def _veto(self, session: str) -> None:
        if self._supervisor and (record := self.roster.records.get(f"session:{session}")):
            self._supervisor.veto(session, veto_of(record))

    def _link_of(self, session: str) -> Link | None:
        return self._supervisor.link(session) if self._supervisor else None

    def _folder_changed(self, folder: Path) -> None:
        self.drain()
        self._files.changed(folder)
        self.holding.review()

    def _bury_the_dead(self) -> None:
        """Those that died unwatched get their alert, but are not listed again."""
        for record in list(self.roster.records.values()):
            session, process = record.origin.session, record.origin.process
            # How a whole session ended is for its host's record to say.
            died = process and not process.is_running() and session in ("", *self.sessions.live)
            if died or record.case.exit:
                self._died(record.key)
                self._retire(record)

    def _jobs(self) -> Jobs:
        folders = {self._spool.folder, *self._files.folders()}
        if folders != self._watched:
            self._watched = folders
            self._watcher.watch(folders)
        jobs: Jobs = {}
        for record in self.roster.records.values():
            self._veto(record.origin.session)
            if record.case.exit:
                jobs["dead", record.key, record.first] = partial(self._list_until_read, record)
            elif process := record.origin.process:
                jobs[record.key, record.first, process] = partial(
                    self._watch_process, record, process
                )
        self.holding.review()
        return jobs | self.holding.jobs() | self.sessions.jobs(self.holding.agents())

    async def _watch_process(self, record: Record, process: Process) -> None:
        await exit_of(process)
        if record.origin.session:
            with trio.move_on_after(FOLLOW_SECONDS):
                if program := Process.of(record.origin.session_pid):
                    await exit_of(program)
                return
        self._died(record.key)
        if record.key not in self.roster.records:
            self.sessions.relist(record.origin.session)

    def _died(self, key: str) -> None:
        # Its last words first: a short run can end before they are read.
        self.drain()
        self._files.read(key)
        self._hooks.bury(key)
        self.roster.testify(key, Exited("its process is gone"), "exit")

    async def _list_until_read(self, record: Record) -> None:
        board = self._context.board
        async for _ in board.changed:
            if not board.unread_of(record.key):
                break
        self._retire(record)

    def _retire(self, record: Record) -> None:
        self.roster.remove(record.key, "exit")
        self.sessions.relist(record.origin.session)

    async def _follow_approvers(self) -> None:
        async for _ in self._context.approvals.approvers_changed:
            self.holding.review()
