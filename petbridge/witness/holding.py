"""Holding a permission hook while a person can answer it from somewhere else.

Nothing here decides. A hold only lapses, and its hook then returns with no decision.
"""

import math
from collections.abc import Callable, Hashable, Iterator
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
from petbridge.flow.approvals import MAX_OPEN, Request
from petbridge.witness.processes import Process
from petbridge.witness.roster import Record, Roster
from petbridge.witness.waiting import Jobs, exit_of

# The agent must hear "no decision" before it would end the hook itself.
LONGEST_HOLD = PERMISSION_TIMEOUT - 60
# A hook that was told to hold asks again within milliseconds, or has died.
TICKET_SECONDS = 10
BANNER = "petbridge: waiting for an approver. Press any key to answer here."


@dataclass(frozen=True, eq=False)
class Hold:
    key: str
    ask: Ask
    connector: Connector
    detail: str
    # The agent's own dialog waits for the hook to return.
    hides: bool
    # The session in which a key ends it, if any.
    session: str
    hook: Process | None
    began: float
    seconds: float

    def reply(self, request: Request) -> dict[str, Any] | None:
        decision = request.decision
        return self.connector.decision(decision.verdict, decision.reason) if decision else None


class Holding:
    def __init__(self, roster: Roster, link_of: Callable[[str], Link | None]) -> None:
        self._roster = roster
        self._approvals = roster.context.approvals
        self._link_of = link_of
        # By the hook's pid: those told to hold, that have yet to come back and wait.
        self._tickets: dict[int, Hold] = {}
        self._open: dict[Hold, Request] = {}

    def offer(
        self, record: Record, connector: Connector, hook: Hook, payload: Payload, pid: int
    ) -> bool:
        """Whether the hook of this answerable request should wait."""
        settings = self._roster.context.settings.approvals
        hides, now = connector.hides_dialog(hook), trio.current_time()
        self._tickets = {p: t for p, t in self._tickets.items() if now - t.began < TICKET_SECONDS}
        allowed = settings.agents is None or {record.name, record.source} & set(settings.agents)
        if not (allowed and self._approvals.approvers) or len(self._tickets) >= MAX_OPEN:
            return False
        if hides and not settings.hold:
            return False
        session = record.origin.session if hides and self._link_of(record.origin.session) else ""
        self._tickets[pid] = Hold(
            key=record.key,
            ask=Ask.of(hook),
            connector=connector,
            detail=connector.detail(payload),
            hides=hides,
            session=session,
            hook=Process.of(pid),
            began=now,
            seconds=min(settings.hold if hides and not session else math.inf, LONGEST_HOLD),
        )
        return True

    def claim(self, pid: int) -> Hold | None:
        """What the hook with this pid was told to hold for, once, unless that has lapsed."""
        hold = self._tickets.pop(pid, None)
        return hold if hold and self._stands(hold) else None

    @contextmanager
    def held(self, hold: Hold) -> Iterator[Request]:
        """The approval, which is on every surface until this block is left."""
        agent = self._roster.records[hold.key].as_agent()
        with self._approvals.ask(agent, hold.ask.tool, hold.detail) as request:
            self._open[hold] = request
            try:
                self._tell_held(hold)
                yield request
            finally:
                del self._open[hold]
                if request.decision:
                    self._roster.testify(hold.key, Answered(hold.ask), "approval")
                self._tell_held(hold)

    def review(self, *_: object) -> None:
        """Withdraw what the agent no longer asks, or nobody is there to answer."""
        for hold in [hold for hold in self._open if not self._stands(hold)]:
            self._lapse(hold)

    def key_typed(self, session: str) -> None:
        for hold in [hold for hold in self._open if hold.session == session]:
            self._lapse(hold)

    def agents(self) -> set[str]:
        return {hold.key for hold in self._open}

    def jobs(self) -> Jobs:
        jobs: dict[Hashable, Any] = {hold: partial(self._limit, hold) for hold in self._open}
        for hold in self._open:
            if link := self._link_of(hold.session):
                jobs["banner", link] = partial(_show_banner, link)
        return jobs

    def _stands(self, hold: Hold) -> bool:
        record = self._roster.records.get(hold.key)
        return bool(record and hold.ask in record.case.turn.asks and self._approvals.approvers)

    def _lapse(self, hold: Hold) -> None:
        if request := self._open.get(hold):
            self._approvals.withdraw(request.approval.id)

    def _tell_held(self, hold: Hold) -> None:
        if hold.hides:
            asks = tuple(other.ask for other in self._open if other.key == hold.key and other.hides)
            self._roster.testify(hold.key, Held(asks), "approval")
        self._roster.changed.fire()

    async def _limit(self, hold: Hold) -> None:
        # A signal ends the script alone, and leaves its curl connected.
        with trio.move_on_at(hold.began + hold.seconds):
            if hold.hook is None:
                await trio.sleep_forever()
            await exit_of(hold.hook)
        self._lapse(hold)


async def _show_banner(link: Link) -> None:
    try:
        await link.banner(BANNER)
        await trio.sleep_forever()
    finally:
        with trio.move_on_after(0.2, shield=True):
            await link.banner(None)
