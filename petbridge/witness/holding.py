"""Holding a permission hook while a person can answer it from somewhere else.

Nothing here decides. A hold only lapses, and its hook then returns with no decision.
"""

import math
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import trio

from ding.session.link import Link
from petbridge.connectors.connector import PERMISSION_TIMEOUT, Connector
from petbridge.connectors.payload import Payload
from petbridge.core.hooks import Hook
from petbridge.core.turns import Ask
from petbridge.core.witnesses import Answered, Held
from petbridge.flow.approvals import Request
from petbridge.witness.processes import Process
from petbridge.witness.roster import Record, Roster
from petbridge.witness.waiting import Jobs, exit_of

# The agent must hear "no decision" before it would end the hook itself.
LONGEST_HOLD = PERMISSION_TIMEOUT - 60
# A hook that was told to hold asks again within milliseconds, or has died.
CLAIM_SECONDS = 10
BANNER = "petbridge: waiting for an approver. Press any key to answer here."


@dataclass(eq=False)
class Hold:
    request: Request
    key: str
    ask: Ask
    connector: Connector
    # The agent's own dialog waits for the hook to return.
    hides: bool
    # The session in which a key ends it, if any.
    session: str
    hook: Process | None
    seconds: float
    # Its hook has come back to wait.
    claimed: bool = False

    def reply(self) -> dict[str, Any] | None:
        decision = self.request.decision
        return self.connector.decision(decision.verdict, decision.reason) if decision else None


class Holding:
    def __init__(self, roster: Roster, link_of: Callable[[str], Link | None]) -> None:
        self._roster = roster
        self._approvals = roster.context.approvals
        self._link_of = link_of
        # By the ticket that only its hook was given.
        self._holds: dict[str, Hold] = {}

    def offer(
        self, record: Record, connector: Connector, hook: Hook, payload: Payload, pid: int
    ) -> str | None:
        """Open an approval for this answerable request, if it is to be held. Gives its ticket."""
        settings, ask = self._roster.context.settings.approvals, Ask.of(hook)
        hides = connector.hides_dialog(hook)
        allowed = settings.agents is None or {record.name, record.source} & set(settings.agents)
        if not (allowed and self._stands(record.key, ask)) or (hides and not settings.hold):
            return None
        session = record.origin.session if hides and self._link_of(record.origin.session) else ""
        ticket = secrets.token_hex(8)
        self._holds[ticket] = hold = Hold(
            request=self._approvals.open(record.as_agent(), ask.tool, connector.detail(payload)),
            key=record.key,
            ask=ask,
            connector=connector,
            hides=hides,
            session=session,
            hook=Process.of(pid),
            seconds=min(settings.hold if hides and not session else math.inf, LONGEST_HOLD),
        )
        self._tell_held(hold)
        return ticket

    @contextmanager
    def claim(self, ticket: str) -> Iterator[Hold | None]:
        """The hook waits for the length of this block, and its approval ends with it."""
        hold = self._holds.get(ticket)
        if hold is None or hold.claimed:
            yield None
            return
        hold.claimed = True
        self._roster.changed.fire()
        try:
            yield hold
        finally:
            self._close(ticket)

    def review(self) -> None:
        """Withdraw what the agent no longer asks, or nobody is there to answer."""
        for hold in self._holds.values():
            if not self._stands(hold.key, hold.ask):
                self._approvals.withdraw(hold.request.approval.id)

    def key_typed(self, session: str) -> None:
        for hold in self._holds.values():
            if hold.session == session:
                self._approvals.withdraw(hold.request.approval.id)

    def agents(self) -> set[str]:
        return {hold.key for hold in self._holds.values()}

    def jobs(self) -> Jobs:
        jobs: Jobs = {}
        for ticket, hold in self._holds.items():
            jobs[ticket, hold.claimed] = partial(self._limit, ticket, hold)
            if link := self._link_of(hold.session):
                jobs["banner", link] = partial(_show_banner, link)
        return jobs

    def _stands(self, key: str, ask: Ask) -> bool:
        record = self._roster.records.get(key)
        return bool(record and ask in record.case.turn.asks and self._approvals.approvers)

    async def _limit(self, ticket: str, hold: Hold) -> None:
        with trio.move_on_after(hold.seconds if hold.claimed else CLAIM_SECONDS):
            if hold.hook is None:
                await trio.sleep_forever()
            # A signal ends the script alone, and leaves its curl connected.
            await exit_of(hold.hook)
        self._close(ticket)

    def _close(self, ticket: str) -> None:
        if hold := self._holds.pop(ticket, None):
            self._approvals.withdraw(hold.request.approval.id)
            if hold.request.decision and hold.claimed:
                self._roster.testify(hold.key, Answered(hold.ask), "approval")
            self._tell_held(hold)

    def _tell_held(self, hold: Hold) -> None:
        self._roster.changed.fire()
        if hold.hides:
            hiding = (h.ask for h in self._holds.values() if h.key == hold.key and h.hides)
            self._roster.testify(hold.key, Held(tuple(hiding)), "approval")


async def _show_banner(link: Link) -> None:
    try:
        await link.banner(BANNER)
        await trio.sleep_forever()
    finally:
        with trio.move_on_after(0.2, shield=True):
            await link.banner(None)
