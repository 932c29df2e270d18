"""Following one session: reporting its changes, and telling its session host when mail waits."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import trio

from ding.mail.inbox import Inbox
from ding.mail.status import show_gone
from ding.mail.survey import Survey
from ding.mail.watching import InboxWatcher, WatchedInbox
from ding.session import wire
from ding.session.info import SessionInfo
from ding.session.link import SessionLink

# If a session's inbox takes longer than this to read, its first report has no mail counts.
_FIRST_SURVEY_SECONDS = 1


class MailState(NamedTuple):
    inbox: str
    status: str
    unread: int
    unconfirmed: int
    # Why mail that waits is not being typed, or "".
    held: str


class Follower:
    """Follows one session. `Supervisor` documents `has_tools`, `use_keys` and `report`."""

    def __init__(
        self,
        inboxes: InboxWatcher,
        has_tools: Callable[[SessionInfo], bool],
        use_keys: Callable[[SessionInfo], bool],
        report: Callable[[SessionInfo, MailState], None],
    ) -> None:
        self.link: SessionLink | None = None
        self.reported = trio.Event()
        # When the session host last made its deleted socket or record again.
        self.restored_at = 0.0
        self._inboxes = inboxes
        self._has_tools, self._use_keys, self._report = has_tools, use_keys, report
        self._inbox: WatchedInbox | None = None
        self._found = Survey()
        self._veto: str | None = None
        self._turn = ""
        self._tools: dict[tuple[int, str | None], bool] = {}
        self._offer_due = trio.Event()
        self._program_changed = trio.Event()
        self._last_report: tuple[SessionInfo, MailState] | None = None

    async def follow(self, link: SessionLink) -> None:
        """Returns when the session host has left."""
        if (first := await anext(link, None)) is None:
            return
        self._info, self.link = first, link
        inbox = Inbox(Path(first.root), first.inbox)
        self._inbox = WatchedInbox(self._inboxes, inbox, self._surveyed)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._inbox.run)
            nursery.start_soon(self._keep_asking_for_tools)
            nursery.start_soon(self._keep_offering, link)
            with trio.move_on_after(_FIRST_SURVEY_SECONDS):
                await self.reported.wait()
            self._publish()
            async for info in link:
                self._take(info)
            nursery.cancel_scope.cancel()
        await trio.to_thread.run_sync(show_gone, inbox)

    def refresh(self) -> None:
        if self._inbox:
            self._inbox.refresh()

    def pass_on(self, veto: str | None, turn: str) -> None:
        """Tells the session host what hooks say: why not to type, and which turn is running."""
        if (veto, turn) != (self._veto, self._turn):
            self._veto, self._turn = veto, turn
            self._offer_due.set()

    @property
    def _program(self) -> tuple[int, str | None]:
        return self._info.pid, self._info.profile

    def _take(self, info: SessionInfo) -> None:
        before, self._info = self._info, info
        if self._program not in self._tools:
            self._program_changed.set()
        if (info.notices, info.report) != (before.notices, before.report):
            self.refresh()  # The session host or a hook may have used the ledger.
        if info.notices != before.notices:
            # Until the next survey, what was just typed must not be reported as held.
            self._found = self._found._replace(waiting=())
        self._publish()

    def _surveyed(self, found: Survey) -> None:
        self._found = found
        self._publish()
        self._offer_due.set()

    async def _keep_asking_for_tools(self) -> None:
        """Calls `has_tools` once for each program, since an agent loads its tools at start-up."""
        while True:
            self._program_changed = trio.Event()
            if (program := self._program) not in self._tools:
                ask = trio.to_thread.run_sync(self._has_tools, self._info, abandon_on_cancel=True)
                self._tools = {program: await ask}
                self._offer_due.set()
            await self._program_changed.wait()

    async def _keep_offering(self, link: SessionLink) -> None:
        offered = None
        while True:
            await self._offer_due.wait()
            self._offer_due = trio.Event()
            found, tools = self._found, self._tools.get(self._program)
            due = bool(found.waiting) and not found.held and tools is not None
            offer = wire.MailOffer(
                mail=due and self._use_keys(self._info),
                max_per_hour=self._inboxes.max_per_hour,
                tools=bool(tools),
                veto=self._veto,
                turn=self._turn,
            )
            # The session host acts on an offer of mail once, so send it again even if unchanged.
            if offer.mail or offer != offered:
                offered = offer
                await link.offer(offer)

    def _publish(self) -> None:
        info, found = self._info, self._found
        self.restored_at = info.restored_at or 0
        gate = info.held if self._use_keys(info) else ""
        if found.waiting:
            held = found.held or gate
        else:
            # With no profile a session can never be typed into. Report that before mail arrives.
            held = found.fault or (gate if info.profile is None else "")
        mail = MailState(
            info.inbox, found.status, len(found.unread), len(found.unconfirmed), held or ""
        )
        if self._last_report != (info, mail):
            self._last_report = (info, mail)
            self._report(info, mail)
        self.reported.set()
