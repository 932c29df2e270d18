"""Runs ding's supervisor as a hub service, which follows sessions and offers them mail."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import trio

from ding.session.info import SessionInfo
from ding.session.link import SessionLink
from ding.supervisor import MailState, Supervisor
from petbridge.core.agents import KEYS
from petbridge.mail.tools import has_tools
from petbridge.witness.service import Witnesses
from petbridge.witness.sessions import busy_state_of, turn_of


class Supervision:
    def __init__(
        self,
        home: Path,
        max_per_hour: int,
        witnesses: Witnesses,
        *,
        after_spool: Callable[[Callable[[], None]], None],
    ) -> None:
        """`after_spool` delays a session's report until older, spooled hooks are processed."""
        self._home, self._max_per_hour = home, max_per_hour
        self._roster, self._sessions = witnesses.roster, witnesses.sessions
        self._after_spool = after_spool
        self._supervisor: Supervisor | None = None
        # The sessions whose best channel is keys. Only their session hosts are offered mail.
        self._typed_to: set[str] = set()

    def link(self, session: str) -> SessionLink | None:
        return self._supervisor.link(session) if self._supervisor else None

    def refresh(self, session: str) -> None:
        if self._supervisor:
            self._supervisor.refresh(session)

    def report(self) -> dict[str, list[str]]:
        """Returns the supervisor's problems, for `/health`."""
        return {"problems": self._supervisor.problems() if self._supervisor else []}

    async def run(self) -> None:
        self._sessions.live.clear()
        self._supervisor = supervisor = Supervisor(
            self._home,
            max_per_hour=self._max_per_hour,
            has_tools=has_tools,
            report=self._report,
            gone=lambda name: None,
            use_keys=lambda info: info.name in self._typed_to,
        )
        async with trio.open_nursery() as nursery:
            await nursery.start(supervisor.run)
            self._after_spool(self._sessions.all_reported.set)
            async for _ in self._roster.changed:
                records, before = self._roster.records.values(), self._typed_to
                for record in records:
                    supervisor.pass_on(
                        record.origin.session, busy_state_of(record), turn_of(record)
                    )
                self._typed_to = {
                    r.origin.session for r in records if r.channel == KEYS and not r.holds_mail
                }
                for session in before ^ self._typed_to:
                    supervisor.refresh(session)

    def _report(self, info: SessionInfo, mail: MailState) -> None:
        self._after_spool(partial(self._take, info))

    def _take(self, info: SessionInfo) -> None:
        self._sessions.take(info)
        if self._supervisor and (record := self._roster.records.get(f"session:{info.name}")):
            self._supervisor.pass_on(info.name, busy_state_of(record), turn_of(record))
