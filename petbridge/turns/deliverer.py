"""Sends one agent's deliveries one at a time: choose a channel, record it, send, take the receipt.

The record is written before the send, so that after a crash the next hub knows to ask the channel
whether the delivery arrived.
"""

import math
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.ledger import RECEIPT_SECONDS
from ding.mail.message import sent_at
from ding.mail.notice import Terms
from ding.mail.survey import Survey
from ding.mail.watching import InboxWatcher, WatchedInbox
from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.connectors.channel import Channel, Delivery, Outcome, Refused, Taken
from petbridge.core.agents import HOOK_REPLIES, KEYS, State
from petbridge.core.holds import CLOCK_SECONDS, Hold
from petbridge.core.ids import new_id
from petbridge.core.turns import ENDED, Origin, Stage, Turn, moved
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.groups import ungrouped
from petbridge.mail.tools import agent_has_tools, has_tools
from petbridge.store.database import StorageError
from petbridge.turns import rules
from petbridge.turns.channels import attempt
from petbridge.turns.notices import Notices
from petbridge.turns.publishing import Publisher, Standing
from petbridge.turns.queue import Queue
from petbridge.turns.reach import Reach
from petbridge.turns.receipts import Receipts
from petbridge.turns.rules import Choice
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster
from petbridge.witness.turns import located

# How long a turn waits for its starting checkpoint to be taken.
CHECKPOINT_SECONDS = 0.25
# How long the next turn waits to hear whether the last one failed.
OUTCOME_SECONDS = 1.5


class Advisers(NamedTuple):
    """What delivery asks of the services above it."""

    hold_of: Callable[[Turn], Hold | None]
    checkpoint: Callable[[AgentRecord], Awaitable[None]]


class Deliverer:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        queue: Queue,
        watcher: InboxWatcher,
        inbox: Inbox,
        reach: Reach,
        advisers: Advisers,
    ) -> None:
        self.reach, self.inbox = reach, inbox
        # The id of the turn that is being handed to a channel, or "".
        self.sending = ""
        # Nothing is sent while this is above 0, as when its agent is being stopped.
        self.pauses = 0
        # By turn id: why each open prompt has not been delivered.
        self.held: dict[str, Refused] = {}
        self._roster, self._queue, self._table = roster, queue, queue.table
        self._advisers = advisers
        # What holds each queued prompt, and the mail, by the rule in core/holds.py.
        self._holds: dict[str, Hold] = {}
        self._mail_hold: Hold | None = None
        self._max_per_hour = watcher.max_per_hour
        self._watched = WatchedInbox(watcher, inbox, self._surveyed)
        self._notices = Notices(watcher.home, inbox)
        self._receipts = Receipts(queue, reach, self._notices, self._watched.refresh)
        self._publisher = Publisher(context, roster, reach, inbox)
        self._found: Survey | None = None
        self._ledger_users: object = None
        # The survey for which `_wake_for_listed_mail` last looked in the ledger.
        self._checked: Survey | None = None
        self._began = trio.current_time()
        self._texts: dict[str, str] = {}
        self._tools: bool | None = None
        self._fault = ""

    async def run(self) -> None:
        backoff = Backoff(1, 30)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watched.run)
            while True:
                changed = self.reach.changed.next()
                try:
                    again_at = await self._step()
                except (StorageError, UserError, OSError) as error:
                    self._fault = str(error)
                    await trio.sleep(backoff.next())
                    continue
                self._fault = ""
                backoff.reset()
                with trio.move_on_at(again_at):
                    await changed.wait()

    def outlook(self) -> Choice:
        """Returns the channel that a notice would use at present, and what would hold it."""
        choice = self.reach.choose()
        hold = rules.inbox_hold(self._found) if self._found else None
        return Choice(choice.channel, hold or _refusal(self._mail_hold) or choice.held)

    def _surveyed(self, found: Survey) -> None:
        self._found = found
        self.reach.changed.fire()

    async def _step(self) -> float:
        """Sends at most one delivery. Returns when to run again if nothing changes before then."""
        self._follow_ledger()
        for turn in self._own(Stage.SENT):
            await self._receipts.recall(turn)
        await self._wake_for_listed_mail()
        prompt = self._first_to_go()
        self._texts = {prompt.id: await self._text(prompt)} if prompt else {}
        began = trio.current_time()
        if prompt and prompt != self._first_to_go():
            return began
        if not self.reach.catch_up(self._roster.records):
            return math.inf
        for_prompt = self._choose_for(prompt) if prompt else Choice(None, None)
        for_notice = self.outlook()
        goes = prompt if prompt and not for_prompt.held else None
        if not goes and self._found and self._found.waiting and _is_ours_to_send(for_notice):
            goes = self._notice(self._roster.now())
        last_is_over = self._when_the_last_is_over(began) if goes else math.inf
        if goes is None or self.pauses or last_is_over > began:
            again_at = min(self._publish(prompt, for_notice, for_prompt), last_is_over)
            patience = _if_after(began, self._began + RECEIPT_SECONDS)
            is_timed = any(hold.until < math.inf for hold in self._holds.values())
            until = min((hold.until for hold in self._holds.values()), default=0)
            clock = began + min(until - self._roster.now(), CLOCK_SECONDS) if is_timed else math.inf
            return min(_if_after(began, again_at), self.reach.changes_at(began), patience, clock)
        channel = (for_prompt if goes.is_prompt else for_notice).channel or ""
        # Retrying a channel that has refused does not yet mean that the wait is over.
        if not self.reach.has_refused(channel, goes.is_prompt):
            self._publish(prompt, for_notice, for_prompt)
        await self._send(goes, channel)
        return began

    def _own(self, *stages: Stage) -> list[Turn]:
        return self._table.open(self.reach.record.id, *stages)

    def _notice(self, at: float) -> Turn:
        record = self.reach.record
        return Turn(id=new_id(at), agent=record.id, name=record.name, origin=Origin.NOTICE, at=at)

    def _first_to_go(self) -> Turn | None:
        """Refreshes the holds, and returns the first queued prompt that is not held, or None."""
        queued, hold_of = self._own(Stage.QUEUED), self._advisers.hold_of
        self._holds = {turn.id: hold for turn in queued if (hold := hold_of(turn))}
        waiting = self._found.waiting if self._found else ()
        self._mail_hold = hold_of(self._notice(sent_at(waiting[-1]) / 1000)) if waiting else None
        return next((turn for turn in queued if turn.id not in self._holds), None)

    def _when_the_last_is_over(self, now: float) -> float:
        """Returns when the next turn may go: after the last has begun and its outcome is known."""
        latest = now
        for turn in self._own(Stage.TAKEN, *ENDED):
            is_failure_unread = turn.stage is Stage.ERROR and not turn.is_settled
            may_come_back = turn.may_go_on or (turn.may_be_lost and not turn.is_settled)
            if turn.stage is Stage.TAKEN or turn.awaits_check or is_failure_unread or may_come_back:
                return math.inf
            if turn.stage is Stage.UNKNOWN and not turn.is_settled:
                left = turn.ended + OUTCOME_SECONDS - self._roster.now()
                latest = max(latest, now + min(left, OUTCOME_SECONDS))
        return latest

    async def _text(self, prompt: Turn) -> str:
        return self._texts.get(prompt.id) or await self._queue.text(prompt.id)

    def _choose_for(self, prompt: Turn) -> Choice:
        # An earlier prompt that turns out never to have arrived must still go first.
        unasked = any(not self._receipts.has_asked(turn) for turn in self._own(Stage.SENT))
        if unasked and trio.current_time() < self._began + RECEIPT_SECONDS:
            return Choice(None, rules.not_now("an earlier one may still be on its way"))
        return self.reach.choose(Delivery("", self._texts[prompt.id], True, prompt.images))

    def _follow_ledger(self) -> None:
        """Hooks and the session host write to the ledger too, and nothing watches that file."""
        session = self.reach.session
        users = (self.reach.record.case.hooks, session and session.notices)
        found = self._found
        if users != self._ledger_users and found and (found.waiting or found.unconfirmed):
            self._watched.refresh()
        self._ledger_users = users

    async def _wake_for_listed_mail(self) -> None:
        """Releases mail that SessionStart listed, so that a channel can send a notice for it.

        Outside a session, that hook claims the mail but starts no turn, and it cannot know that a
        channel will connect later.
        """
        record, found = self.reach.record, self._found
        connector = registry.find(record.source)
        if record.origin.session or not connector or connector.starts_with_a_prompt:
            return
        is_new = found is not self._checked and found and found.unread
        if is_new and record.case.state is State.IDLE and _is_ours_to_send(self.outlook()):
            self._checked = found
            if await self._notices.take_back_listing():
                self._watched.refresh()

    async def _send(self, turn: Turn, channel: str) -> None:
        live = self.reach.channel(channel)
        assert live, "it was chosen with no await since"
        turn = replace(moved(turn, Stage.SENT), attempt=new_id(self._roster.now()), channel=channel)
        self._table.save(turn := located(turn, self.reach.record))
        self.sending = turn.id
        try:
            outcome = await self._hand_over(turn, live)
        finally:
            self.sending = ""
            self.reach.changed.fire()
            self._table.changed.fire()
        if isinstance(outcome, Refused):
            self.reach.refused(channel, turn.is_prompt, outcome)
            return
        if not turn.is_prompt:
            self._found = self._found and self._found._replace(waiting=())
            self._watched.refresh()
        if outcome:
            self.reach.took(channel, turn.is_prompt)

    async def _hand_over(self, turn: Turn, live: Channel) -> Outcome | None:
        """Delivers the turn. Returns None if something else has announced the mail first."""
        with ungrouped(UserError, OSError):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._wait_for_checkpoint)
                text = self._texts.pop(turn.id) if turn.is_prompt else await self._claim(turn)
                if text is None:
                    nursery.cancel_scope.cancel()
        if text is None:
            self._queue.withdraw(turn)
            return None
        if (latest := self._table.latest(turn.agent)) and latest.news:
            text = f"{latest.news}\n{text}"
        outcome = await attempt(
            live.deliver, Delivery(turn.attempt, text, turn.is_prompt, turn.images)
        )
        await self._receipts.settle(turn, outcome)
        if isinstance(outcome, Taken) and outcome.turn and self._found and self._found.unread:
            await self._receipts.note_turn_began()
        return outcome

    async def _wait_for_checkpoint(self) -> None:
        with trio.move_on_after(CHECKPOINT_SECONDS):
            await self._advisers.checkpoint(self.reach.record)

    async def _claim(self, turn: Turn) -> str | None:
        if self._tools is None:
            reach = self.reach
            self._tools = await trio.to_thread.run_sync(_has_tools, reach.record, reach.session)
        terms = Terms(self._tools, self._max_per_hour)
        return await self._notices.claim(terms, turn.at, turn.channel)

    def _publish(self, first: Turn | None, for_notice: Choice, for_first: Choice) -> float:
        self.held = {turn.id: rules.NOT_TAKEN for turn in self._own(Stage.SENT) if turn.is_prompt}
        if first:
            self.held[first.id] = for_first.held or rules.QUEUED
        hold = next((hold.cause for hold in self._holds.values()), "")
        return self._publisher.publish(
            Standing(self.held, hold, bool(self._mail_hold), self._found, for_notice, self._fault)
        )


def _has_tools(record: AgentRecord, session: SessionInfo | None) -> bool:
    if session and has_tools(session):
        return True
    return agent_has_tools(record.source, record.workspace, record.origin.process)


def _refusal(hold: Hold | None) -> Refused | None:
    return Refused(hold.cause, hold.fix, later=True) if hold else None


def _is_ours_to_send(choice: Choice) -> bool:
    """Whether the deliverer sends this notice. The session host and hook replies send their own."""
    return choice.held is None and choice.channel not in (None, KEYS, HOOK_REPLIES)


def _if_after(now: float, time: float) -> float:
    return time if time > now else math.inf
