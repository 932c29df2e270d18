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
from petbridge.core.agents import Agent
from petbridge.core.holds import CLOCK_SECONDS, CONTINUE, Limit
from petbridge.core.ids import new_id
from petbridge.core.turns import PROBE, Origin, Stage, Turn
from petbridge.core.witnesses import BUSY
from petbridge.flow.context import Context
from petbridge.flow.signals import any_of
from petbridge.flow.telling import tell_once
from petbridge.tasks import wording
from petbridge.tasks.service import Tasks
from petbridge.turns.service import Deliveries
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

_ASK = "petbridge is checking whether the usage limit is over. Reply with OK, and do nothing else."
# Longer than any limit lasts. A turn that was cut short before that is left to the person.
_STALE_SECONDS = 8 * 86400


class Limits:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        holds: Holds,
        deliveries: Deliveries,
        tasks: Tasks,
        hand_off: Callable[[AgentRecord, str], Awaitable[object]],
    ) -> None:
        self._context, self._table, self._roster = context, context.turns, roster
        self._holds, self._deliveries, self._hand_off = holds, deliveries, hand_off
        self._then, self._scheduler = context.settings.limits.then, tasks.scheduler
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
                if self._goes_on(cut) and not self._holds.limit_of(record.id):
                    await self._go_on(record, cut)
            with trio.move_on_after(
                CLOCK_SECONDS if self._holds.limits or len(changes) > 1 else math.inf
            ):
                await any_of(changes)

    async def _attend(self, account: str, limit: Limit) -> None:
        """Lifts the limit if a turn has got through, and otherwise notifies or hands off.

        From `limit.retry` on, it continues the cut turns, or else sends a probe.
        """
        now, here = self._roster.now(), self._on(account)
        if any(self._has_reached_its_model(record, limit) for record in here):
            return self._holds.set_limit(account, None)
        for record in here:
            last = self._table.last_result(record.id)
            if last and last.cause == causes.LIMIT and last.ended >= limit.since:
                self._tell(account, limit, record.as_agent(), self._then_for(record, limit))
        cut_tasks = [
            task
            for task, attempt in self._scheduler.queued()
            if attempt.follows_a_limit
            and self._holds.account_of(wording.agent_key(task.id)) == account
        ]
        for task in cut_tasks:
            self._tell(account, limit, wording.as_queued(task), "wait")
        cut = [(record, turn) for record, turn in self._cut_agents() if record in here]
        for record, turn in cut:
            self._roster.amend(record.key, cause=f"hit {limit.words(now)}")
            is_wanted = self._then_for(record, limit) not in ("wait", "stop")
            if not is_wanted or turn.id in self._handed_off:
                continue
            # An earlier hand-off in this loop took time, in which the agent may have been stopped.
            if any(each.id == turn.id for _, each in self._cut_agents()):
                self._handed_off.add(turn.id)
                await self._try_hand_off(record)
        is_being_tried = any(self._is_trying(record, limit) for record in here)
        if now < limit.retry or is_being_tried or self._holds.limits.get(account) != limit:
            return None
        cut = [(record, turn) for record, turn in cut if self._goes_on(turn)]
        waiting = [r for r in here if (r.held or r.holds_mail) and self._can_probe(r)]
        # The scheduler tries the limit with a cut task.
        if not (cut or waiting or cut_tasks):
            return self._holds.set_limit(account, None)
        for record, turn in cut:
            await self._go_on(record, turn)
        if waiting and not cut:
            await self._send(waiting[0])
        if any(self._is_trying(record, limit) for record in here):
            self._holds.set_limit(account, holds.tried(limit, now))
        return None

    def _is_trying(self, record: AgentRecord, limit: Limit) -> bool:
        """Whether the agent has a turn that will show if the limit is over.

        A turn from before the limit shows nothing, and may wait in a dialog all night.
        """
        turns = self._table.open(record.id)
        if any(turn.stage is Stage.RUNNING and turn.began < limit.hit for turn in turns):
            return False
        return any(t.stage is not Stage.QUEUED or t.origin is Origin.CONTINUE for t in turns)

    def _can_probe(self, record: AgentRecord) -> bool:
        """Not while busy, nor after a failure: a probe's success would release held prompts."""
        last = self._table.last_result(record.id)
        has_failed = last and last.stage is Stage.ERROR and not last.is_released
        return not (has_failed or record.case.state in BUSY)

    def _goes_on(self, cut: Turn) -> bool:
        return self._then != "stop" or cut.is_probe

    def _on(self, account: str) -> list[AgentRecord]:
        return [r for r in self._roster.running_here() if self._holds.account_of(r.id) == account]

    def _cut_agents(self) -> list[tuple[AgentRecord, Turn]]:
        """Returns the idle agents whose last turn ran into a limit and has not been continued."""
        recent = self._table.failed_since(self._roster.now() - _STALE_SECONDS)
        cut = (t for t in recent if t.cause == causes.LIMIT and t.is_settled and not t.sequel)
        found = ((self._roster.running(t.agent), t) for t in cut if not self._is_taken_over(t))
        return [
            (record, turn)
            for record, turn in found
            if record and record.case.state not in BUSY and self._table.latest(turn.agent) == turn
        ]

    def _is_taken_over(self, cut: Turn) -> bool:
        """A hand-off's briefing continues the cut turn, so nothing else may."""
        # A turn gets its number when it begins.
        coming = (turn for turn in self._table.open(cut.agent) if not turn.number)
        return cut.agent in self._holds.handoffs or any(t.origin is Origin.CONTINUE for t in coming)

    def _has_reached_its_model(self, record: AgentRecord, limit: Limit) -> bool:
        """Whether a turn that began after the limit was hit has used a tool.

        That proves the limit is over, so the account's other agents need not wait for a long turn
        to end.
        """
        turn = self._table.latest(record.id) if record.last_tool else None
        return bool(turn and turn.stage is Stage.RUNNING and turn.began >= limit.hit)

    async def _go_on(self, record: AgentRecord, cut: Turn) -> None:
        connector = registry.find(record.source)
        # Some vendors continue by themselves after the reset, unless they have been restarted.
        patience = connector.continues_within if connector and record.first < cut.ended else 0
        if patience and not cut.is_released and self._roster.now() < cut.resets + patience:
            return
        if sequel := await self._send(record, cut):
            self._table.amend(cut, sequel=sequel.id)

    async def _send(self, record: AgentRecord, cut: Turn | None = None) -> Turn | None:
        """Continue `cut`, or else probe. The id comes from `cut`, so a retry queues no second."""
        text, id, checks_left = _ASK, PROBE + new_id(self._roster.now()), 0
        if cut and not cut.is_probe:
            text, id, checks_left = CONTINUE, f"after-{cut.id}"[:64], cut.checks_left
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

    def _then_for(self, record: AgentRecord, limit: Limit) -> str:
        """`[limits] then`, or "wait" where a hand-off to the vendor that it names gains nothing."""
        if self._then in ("wait", "stop") or not (taker := registry.find(self._then)):
            return self._then
        has_reset = limit.hit < limit.resets <= self._roster.now()
        is_limited_too = self._holds.account_of_worker(taker.name) in self._holds.limits
        return "wait" if taker.name == record.source or has_reset or is_limited_too else self._then

    async def _try_hand_off(self, record: AgentRecord) -> None:
        try:
            await self._hand_off(record, self._then)
        except (UserError, Refusal) as error:
            words = f"{record.name} waits for its limit, since the hand-off failed: {error}"
            tell_once(self._context, record.as_agent(), "HandoffFailed", words, record.case.moment)

    def _tell(self, account: str, limit: Limit, agent: Agent, then: str) -> None:
        plans = {"wait": "Work goes on after that.", "stop": "Its queue is held."}
        words = f"{agent.name} hit {limit.words(self._roster.now())}. "
        words += plans.get(then, f"{then} takes over.")
        agent = replace(agent, message=words)
        this_limit = account, limit.since
        tell_once(
            self._context, agent, "UsageLimit", words, *this_limit, status="error", until_done=True
        )
