"""Continuing after a usage limit: one notification, and a turn of petbridge's own to test it.

None of the user's prompts is spent on finding out whether the limit still applies.
"""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.agents.holds import Holds
from petbridge.connectors import registry
from petbridge.core import causes, holds
from petbridge.core.access import Refusal
from petbridge.core.holds import CLOCK_SECONDS, Limit
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.core.witnesses import BUSY
from petbridge.flow.context import Context
from petbridge.flow.signals import any_of
from petbridge.flow.telling import tell_once
from petbridge.turns.service import Deliveries
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

CONTINUE = "The usage limit that cut your last turn short should be over. Go on with that work."
PROBE = "petbridge is checking whether the usage limit is over. Reply with OK, and do nothing else."
# Longer than any limit lasts. A turn that was cut short before that is left to the person.
_STALE_SECONDS = 8 * 86400


class Limits:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        holds: Holds,
        deliveries: Deliveries,
        hand_off: Callable[[AgentRecord, str], Awaitable[object]],
    ) -> None:
        self._context, self._table, self._roster = context, context.turns, roster
        self._holds, self._deliveries, self._hand_off = holds, deliveries, hand_off
        self._then = context.settings.limits.then
        # The ids of the turns, cut short by a limit, for which a hand-off has been tried.
        self._handed_off: set[str] = set()

    async def run(self) -> None:
        while True:
            changes = [self._holds.changed.next()]
            if self._holds.limits or self._cut_agents():
                changes += [self._roster.changed.next(), self._table.changed.next()]
            for account, limit in self._holds.limits.items():
                await self._attend(account, limit)
            for record, cut in self._cut_agents():
                if self._then != "stop" and not self._holds.limit_of(record.id):
                    await self._go_on(record, cut)
            with trio.move_on_after(
                CLOCK_SECONDS if self._holds.limits or len(changes) > 1 else math.inf
            ):
                await any_of(changes)

    async def _attend(self, account: str, limit: Limit) -> None:
        now, here = self._roster.now(), self._on(account)
        if any(self._has_reached_its_model(record, limit) for record in here):
            return self._holds.set_limit(account, None)
        for record in here:
            last = self._table.last_result(record.id)
            if last and last.cause == causes.LIMIT and last.ended >= limit.since:
                self._tell(account, limit, record)
        cut = [(record, turn) for record, turn in self._cut_agents() if record in here]
        for record, turn in cut:
            self._roster.amend(record.key, cause=f"hit {limit.words(now)}")
            if self._then_for(record) not in ("wait", "stop") and turn.id not in self._handed_off:
                self._handed_off.add(turn.id)
                await self._try_hand_off(record)
        is_being_tried = any(
            turn.stage is not Stage.QUEUED or turn.origin is Origin.CONTINUE
            for record in here
            for turn in self._table.open(record.id)
        )
        if now < limit.retry or is_being_tried or self._holds.limits.get(account) != limit:
            return None
        waiting = [record for record in here if record.held or record.holds_mail]
        if self._then == "stop" or not (cut or waiting):
            return self._holds.set_limit(account, None)
        for record, turn in cut:
            await self._go_on(record, turn)
        if not cut:
            await self._send(waiting[0], PROBE)
        if any(turn.origin is Origin.CONTINUE for r in here for turn in self._table.open(r.id)):
            self._holds.set_limit(account, holds.tried(limit, now))
        return None

    def _on(self, account: str) -> list[AgentRecord]:
        return [r for r in self._roster.running_here() if self._holds.account_of(r.id) == account]

    def _cut_agents(self) -> list[tuple[AgentRecord, Turn]]:
        """Returns the idle agents whose last turn ran into a limit and has not been continued."""
        recent = self._table.failed_since(self._roster.now() - _STALE_SECONDS)
        cut = (t for t in recent if t.cause == causes.LIMIT and t.is_settled and not t.sequel)
        found = ((self._roster.running(turn.agent), turn) for turn in cut)
        return [
            (record, turn)
            for record, turn in found
            if record and record.case.state not in BUSY and self._table.latest(turn.agent) == turn
        ]

    def _has_reached_its_model(self, record: AgentRecord, limit: Limit) -> bool:
        """Whether a turn that began after the limit was hit has used a tool.

        That proves the limit is over, so the account's other agents need not wait for a long turn
        to end.
        """
        turn = self._table.latest(record.id) if record.last_tool else None
        return bool(turn and turn.stage is Stage.RUNNING and turn.began >= limit.hit)

    async def _go_on(self, record: AgentRecord, cut: Turn) -> None:
        connector = registry.find(record.source)
        patience = connector.continues_within if connector and record.first < cut.ended else 0
        if patience and not cut.is_released and self._roster.now() < cut.resets + patience:
            return
        if sequel := await self._send(record, CONTINUE, cut):
            self._table.amend(cut, sequel=sequel.id)

    async def _send(self, record: AgentRecord, text: str, cut: Turn | None = None) -> Turn | None:
        """The turn's id comes from `cut`, so a retry after a kill queues no second turn."""
        id, checks_left = (f"after-{cut.id}"[:64], cut.checks_left) if cut else ("", 0)
        with suppress(UserError):
            return await self._deliveries.prompt(
                record.key,
                text,
                id,
                origin=Origin.CONTINUE,
                is_urgent=True,
                checks_left=checks_left,
            )
        return None

    def _then_for(self, record: AgentRecord) -> str:
        """`[limits] then`, but an agent of the vendor that it names can only wait."""
        connector = None if self._then in ("wait", "stop") else registry.find(self._then)
        return "wait" if connector and connector.name == record.source else self._then

    async def _try_hand_off(self, record: AgentRecord) -> None:
        try:
            await self._hand_off(record, self._then)
        except (UserError, Refusal) as error:
            words = f"{record.name} waits for its limit, since the hand-off failed: {error}"
            tell_once(self._context, record.as_agent(), "HandoffFailed", words, record.case.moment)

    def _tell(self, account: str, limit: Limit, record: AgentRecord) -> None:
        then = {"wait": "Work goes on after that.", "stop": "Its queue is held."}
        words = f"{record.name} hit {limit.words(self._roster.now())}. "
        words += then.get(self._then_for(record), f"{self._then} takes over.")
        agent = replace(record.as_agent(), message=words)
        this_limit = account, limit.since
        tell_once(
            self._context, agent, "UsageLimit", words, *this_limit, status="error", until_done=True
        )
