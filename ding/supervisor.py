"""Finds the sessions, watches their inboxes, and tells each host when mail is waiting.

It never types. Hosts do, after a claim in the ledger, so any number of supervisors may run.
"""

import contextlib
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import trio

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger
from ding.mail.status import REFRESH_SECONDS, keep_fresh
from ding.mail.survey import Survey, survey
from ding.paths import private_folder
from ding.session import wire
from ding.session.control import NotRunning
from ding.session.folder import read_record, session_names, sessions_folder
from ding.session.info import SessionInfo
from ding.session.link import Link, open_link
from ding.watch import Watcher

log = logging.getLogger(__name__)

# How long start-up waits for hosts that do not answer.
_FIRST_REPORTS_SECONDS = 2
# While a sync pours in files, looking at the inbox takes at most a fifth of the time.
_REST_PER_WORK = 4


class MailState(NamedTuple):
    inbox: str
    status: str
    unread: int
    unconfirmed: int
    # Why mail that waits is not being typed, or "".
    held: str


class Supervisor:
    """`report` is called with each change of a live session, and last with one that has an `exit`.

    `gone` follows when its host has left. `has_tools` says whether a session's agent can call
    the MCP tools.
    """

    def __init__(
        self,
        home: Path,
        *,
        max_per_hour: int,
        has_tools: Callable[[SessionInfo], bool],
        report: Callable[[SessionInfo, MailState], None],
        gone: Callable[[str], None],
        only: str | None = None,
    ) -> None:
        self.home = home
        self.max_per_hour = max_per_hour
        self.has_tools = has_tools
        self.report = report
        self.ledger = Ledger(home)
        self._gone = gone
        self._only = only
        self._sessions: dict[str, _Session] = {}
        self._watcher = Watcher(self._changed)
        self._rescan = trio.Event()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Has started once every session that is live now has been reported."""
        with contextlib.closing(self.ledger):
            async with trio.open_nursery() as nursery:
                self._watch()
                nursery.start_soon(self._watcher.run)
                self._scan(nursery)
                nursery.start_soon(self._keep_scanning, nursery)
                with trio.move_on_after(_FIRST_REPORTS_SECONDS):
                    for session in list(self._sessions.values()):
                        await session.heard.wait()
                task_status.started()
                while True:
                    await trio.sleep(REFRESH_SECONDS)
                    for session in self._sessions.values():
                        session.show_life()
                    # Also looks at every inbox again: a network folder reports no changes.
                    self._watch()

    def refresh(self, name: str) -> None:
        """Look at a session's inbox again, since one of its hooks has used the ledger."""
        if session := self._sessions.get(name):
            session.wake()

    def veto(self, name: str, state: str | None) -> None:
        """Pass on that a session's hooks say `working` or `waiting`, or None for neither."""
        if (session := self._sessions.get(name)) and session.veto != state:
            session.veto = state
            session.wake()

    def link(self, name: str) -> Link | None:
        session = self._sessions.get(name)
        return session.link if session else None

    async def _keep_scanning(self, nursery: trio.Nursery) -> None:
        while True:
            await self._rescan.wait()
            self._rescan = trio.Event()
            self._scan(nursery)

    def _scan(self, nursery: trio.Nursery) -> None:
        for name in [self._only] if self._only else session_names(self.home):
            if name in self._sessions:
                self._sessions[name].maybe_replaced = True
            elif (record := read_record(self.home, name)) and not record.info.exit:
                self._sessions[name] = _Session(self, name)
                nursery.start_soon(self._follow, self._sessions[name])

    async def _follow(self, session: "_Session") -> None:
        try:
            async with open_link(self.home, session.name) as link:
                await session.follow(link, self._watch)
        except NotRunning:
            pass
        except (UserError, OSError, wire.WireError) as error:
            log.warning("Cannot follow session %s: %s", session.name, error)
        finally:
            del self._sessions[session.name]
            session.heard.set()
        if session.maybe_replaced:
            self._rescan.set()
        if session.link:
            self._watch()
            self._gone(session.name)

    def _watch(self) -> None:
        inboxes = (folder for session in self._sessions.values() for folder in session.folders)
        self._watcher.watch([private_folder(sessions_folder(self.home)), *inboxes])

    def _changed(self, folder: Path) -> None:
        if folder == sessions_folder(self.home):
            self._rescan.set()
        for session in self._sessions.values():
            if folder in session.folders:
                session.wake()


class _Session:
    """One host's link and inbox."""

    def __init__(self, supervisor: Supervisor, name: str) -> None:
        self.name = name
        self.link: Link | None = None
        self.folders: tuple[Path, ...] = ()
        self.veto: str | None = None
        self.heard = trio.Event()
        # The sessions folder changed meanwhile, so another host may have the name by now.
        self.maybe_replaced = False
        self._supervisor = supervisor
        self._woken = trio.Event()
        self._offer_anyway = False
        self._tools: dict[tuple[int, str | None], bool] = {}
        self._reported: tuple[SessionInfo, MailState] | None = None

    async def follow(self, link: Link, watch: Callable[[], None]) -> None:
        if (first := await anext(link, None)) is None:
            return
        self._info = first
        self._inbox = Inbox(Path(first.root), first.inbox)
        self.link = link
        self.folders = (self._inbox.root, self._inbox.folder, self._inbox.unread_folder)
        self.show_life()
        watch()
        self._look()
        self.heard.set()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_offering, link)
            async for info in link:
                before, self._info = self._info, info
                if (info.notices, info.report) != (before.notices, before.report):
                    self._woken.set()  # The host or a hook may have used the ledger.
                if info.notices != before.notices and self._found.waiting:
                    self._look()  # Else what was just typed would be reported as held.
                self._publish()
            nursery.cancel_scope.cancel()

    def wake(self) -> None:
        self._offer_anyway = True
        self._woken.set()

    def show_life(self) -> None:
        if not self.link or self._info.exit:
            return
        try:
            self._inbox.create()
            keep_fresh(self._inbox)
        except OSError as error:
            log.warning("Cannot keep the status of %s fresh: %s", self._inbox.agent, error)

    async def _keep_offering(self, link: Link) -> None:
        offered = None
        while True:
            # A host that keeps failing to claim must not be offered the same mail in a tight loop.
            anyway, self._offer_anyway = self._offer_anyway, False
            self._woken = trio.Event()
            began = trio.current_time()
            found = self._look()
            worked = trio.current_time() - began
            waiting = [] if found.held else found.waiting
            offer = wire.Offer(
                mail=bool(waiting),
                max_per_hour=self._supervisor.max_per_hour,
                tools=self._has_tools(),
                veto=self.veto,
            )
            if (offer, waiting) != offered or (waiting and anyway):
                offered = (offer, waiting)
                await link.offer(offer)
            await trio.sleep(worked * _REST_PER_WORK)
            with trio.move_on_after(max(0, (found.changes_at or math.inf) - time.time())):
                await self._woken.wait()

    def _has_tools(self) -> bool:
        """Asked once for each program: an agent loads its tools when it starts."""
        program = (self._info.pid, self._info.profile)
        if program not in self._tools:
            self._tools = {program: self._supervisor.has_tools(self._info)}
        return self._tools[program]

    def _look(self) -> Survey:
        supervisor = self._supervisor
        try:
            self._found = survey(
                supervisor.ledger, self._inbox, supervisor.max_per_hour, time.time()
            )
            self._fault = ""
        except (UserError, OSError) as error:
            self._found = Survey("unknown", [], [], [], str(error), None)
            self._fault = str(error)
        self._publish()
        return self._found

    def _publish(self) -> None:
        info, found = self._info, self._found
        if found.waiting:
            held = found.held or info.held
        else:
            # A session that can never be typed into says so before any mail depends on it.
            held = self._fault or (info.held if info.profile is None else "")
        mail = MailState(
            info.inbox, found.status, len(found.unread), len(found.unconfirmed), held or ""
        )
        if self._reported != (info, mail):
            self._reported = (info, mail)
            self._supervisor.report(info, mail)
