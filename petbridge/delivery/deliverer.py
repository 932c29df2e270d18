"""One agent's deliveries, one at a time: choose a channel, write that down, send, take the receipt.

What is written down before the send is how the next hub knows to ask the channel what became of it.
"""

import math

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.ledger import RECEIPT_SECONDS
from ding.mail.notice import Terms
from ding.mail.survey import Survey
from ding.mail.watching import InboxWatcher, WatchedInbox
from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.connectors.channel import Ability, Channel, Delivery, Outcome, Refused, Taken
from petbridge.core.agents import HOOK_REPLIES, KEYS, Mail, State
from petbridge.core.ids import new_id
from petbridge.core.witnesses import BUSY
from petbridge.delivery import rules
from petbridge.delivery.channels import attempt
from petbridge.delivery.notices import Notices
from petbridge.delivery.queue import Entry, Queue, Stage
from petbridge.delivery.reach import Reach
from petbridge.delivery.rules import Choice
from petbridge.delivery.stuck import Stuck, Wait
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.mail.tools import agent_has_tools, has_tools
from petbridge.store.database import StorageError
from petbridge.witness.roster import Record, Roster

# How long the next delivery waits for the turn of the last one to show.
TURN_START_SECONDS = 5


class Deliverer:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        queue: Queue,
        watcher: InboxWatcher,
        inbox: Inbox,
        reach: Reach,
    ) -> None:
        self.reach, self.inbox = reach, inbox
        # The id of the delivery that a channel has in hand now.
        self.sending = ""
        # From the start of a delivery until its turn shows in the agent's state.
        self.is_starting_turn = False
        # Why each open prompt has not gone, by id.
        self.held: dict[str, Refused] = {}
        self._roster, self._queue = roster, queue
        self._max_per_hour = watcher.max_per_hour
        self._watched = WatchedInbox(watcher, inbox, self._surveyed)
        self._notices = Notices(watcher.home, inbox)
        self._stuck = Stuck(context)
        self._found: Survey | None = None
        self._ledger_users: object = None
        # The survey for which `_wake_for_listed_mail` last looked in the ledger.
        self._checked: Survey | None = None
        self._began = trio.current_time()
        # By entry id: the channel and the moment at which it was last asked about.
        self._recalled: dict[str, object] = {}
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
                    self.is_starting_turn = False
                except (StorageError, UserError, OSError) as error:
                    self._fault, self.is_starting_turn = str(error), False
                    await trio.sleep(backoff.next())
                    continue
                self._fault = ""
                backoff.reset()
                with trio.move_on_at(again_at):
                    await changed.wait()

    def outlook(self) -> Choice:
        """How a notice would go now."""
        choice = self.reach.choose()
        hold = rules.inbox_hold(self._found) if self._found else None
        return Choice(choice.channel, hold or choice.held)

    def _surveyed(self, found: Survey) -> None:
        self._found = found
        self.reach.changed.fire()

    async def _step(self) -> float:
        """Sends one delivery at most. Gives the time at which to look again unprompted."""
        self._follow_ledger()
        for entry in self._own(Stage.SENT):
            await self._recall(entry)
        await self._wake_for_listed_mail()
        prompt = next(iter(self._own(Stage.WAITING)), None)
        self._texts = {prompt.id: await self._text(prompt)} if prompt else {}
        began = trio.current_time()
        if prompt and prompt.id not in self._queue.open:
            return began
        for_prompt = self._choose_for(prompt) if prompt else Choice(None, None)
        for_notice = self.outlook()
        goes = prompt if prompt and not for_prompt.held else None
        if not goes and self._found and self._found.waiting and _is_ours_to_send(for_notice):
            now = self._roster.now()
            goes = Entry.new(self.reach.record, new_id(now), now, is_prompt=False)
        if goes is None:
            again_at, patience = (
                self._publish(for_notice, for_prompt),
                self._began + RECEIPT_SECONDS,
            )
            return min(again_at, self.reach.changes_at(began), _if_after(began, patience))
        channel = (for_prompt if goes.is_prompt else for_notice).channel or ""
        # Another try at a channel that has refused is no sign yet that the wait is over.
        if not self.reach.has_refused(channel, goes.is_prompt):
            self._publish(for_notice, for_prompt)
        await self._send(goes, channel)
        return began

    def _own(self, stage: Stage) -> list[Entry]:
        record = self.reach.record
        return [
            entry
            for entry in self._queue.open_for(record.name)
            if entry.stage is stage and entry.is_for(record)
        ]

    async def _text(self, prompt: Entry) -> str:
        return self._texts.get(prompt.id) or await self._queue.text(prompt.id)

    def _choose_for(self, prompt: Entry) -> Choice:
        # An earlier prompt that turns out never to have arrived must still go first.
        unasked = any(entry.id not in self._recalled for entry in self._own(Stage.SENT))
        if unasked and trio.current_time() < self._began + RECEIPT_SECONDS:
            return Choice(None, rules.not_now("an earlier one may still be on its way"))
        return self.reach.choose(Delivery("", self._texts[prompt.id], is_prompt=True))

    def _follow_ledger(self) -> None:
        """Hooks and the session host write to the ledger too, and nothing watches that file."""
        session = self.reach.session
        users = (self.reach.record.case.hooks, session and session.notices)
        found = self._found
        if users != self._ledger_users and found and (found.waiting or found.unconfirmed):
            self._watched.refresh()
        self._ledger_users = users

    async def _wake_for_listed_mail(self) -> None:
        """Outside a session, SessionStart claims the mail that it lists, and starts no turn.

        It cannot know that a channel will come. Once one has, that mail gets its notice.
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

    async def _send(self, entry: Entry, channel: str) -> None:
        live = self._channel(channel)
        assert live, "it was chosen with no await since"
        attempt_id, moment = new_id(self._roster.now()), self.reach.record.case.moment
        entry = replace(entry, stage=Stage.SENT, attempt=attempt_id, channel=channel)
        self._queue.save(entry)
        self.sending, self.is_starting_turn = entry.id, True
        try:
            outcome = await self._hand_over(entry, live)
        finally:
            self.sending = ""
        if isinstance(outcome, Refused):
            self.reach.refused(channel, entry.is_prompt, outcome)
            return
        if not entry.is_prompt:
            self._found = self._found and self._found._replace(waiting=())
            self._watched.refresh()
        if outcome:
            self.reach.took(channel, entry.is_prompt)
            with trio.move_on_after(TURN_START_SECONDS):
                async for _ in self.reach.changed:
                    if self.reach.record.case.moment != moment:
                        break

    async def _hand_over(self, entry: Entry, live: Channel) -> Outcome | None:
        """None if someone else has announced the mail first."""
        text = self._texts.pop(entry.id) if entry.is_prompt else await self._claim(entry)
        if text is None:
            self._queue.save(replace(entry, stage=Stage.WITHDRAWN))
            return None
        outcome = await attempt(live.deliver, Delivery(entry.attempt, text, entry.is_prompt))
        await self._settle(entry, outcome)
        return outcome

    async def _claim(self, entry: Entry) -> str | None:
        if self._tools is None:
            reach = self.reach
            self._tools = await trio.to_thread.run_sync(_has_tools, reach.record, reach.session)
        terms = Terms(self._tools, self._max_per_hour)
        return await self._notices.claim(terms, entry.at, entry.channel)

    async def _recall(self, entry: Entry) -> None:
        live = self._channel(entry.channel)
        occasion = (live, self.reach.record.case.moment)
        if live and self._recalled.get(entry.id) != occasion:
            self._recalled[entry.id] = occasion
            outcome = await attempt(live.recall, entry.attempt)
            if entry.id not in self._queue.open:
                return
            await self._settle(entry, outcome)
            # The ledger goes on showing a notice of which nothing is known as unconfirmed.
            if not entry.is_prompt:
                self._queue.save(replace(entry, stage=Stage.WITHDRAWN))
        if entry.id not in self._queue.open:
            self._recalled.pop(entry.id, None)

    async def _settle(self, entry: Entry, outcome: Outcome) -> None:
        """An uncertain outcome leaves it as sent."""
        if not isinstance(outcome, Taken | Refused):
            return
        if not entry.is_prompt:
            await self._notices.settle(entry.at, taken=isinstance(outcome, Taken))
            self._watched.refresh()
        if isinstance(outcome, Taken):
            conversation = self.reach.record.session_id
            entry = replace(entry, conversation=conversation, turn=outcome.turn)
            self._queue.save(replace(entry, stage=Stage.DELIVERED))
        else:
            stage = Stage.WAITING if entry.is_prompt else Stage.WITHDRAWN
            self._queue.save(replace(entry, stage=stage))

    def _channel(self, name: str) -> Channel | None:
        live = self.reach.live(Ability.DELIVER)
        return next((channel for kind, channel in live if kind.name == name), None)

    def _publish(self, for_notice: Choice, for_prompt: Choice) -> float:
        """Show the channel and the mail, and tell of what is stuck. Gives when to do so again."""
        record, found = self.reach.record, self._found
        self.held = self._prompts_held(for_prompt)
        if found is None:
            return math.inf
        # A session that can never be typed into says so before any mail depends on it.
        blind = for_notice.channel == KEYS and self.reach.session and not self.reach.session.profile
        held = for_notice.held.cause if for_notice.held and (found.waiting or blind) else ""
        counts = len(found.unread), len(found.unconfirmed)
        mail = Mail(self.inbox.agent, found.status, *counts, found.fault or self._fault or held)
        channel = record.channel if self.reach.is_connecting() else for_notice.channel
        self._roster.amend(record.key, mail=mail, channel=channel)
        waits = [Wait(id, True, why) for id, why in self.held.items() if why != rules.QUEUED]
        if found.unconfirmed:
            waits.append(Wait(found.unconfirmed[0], False, rules.NOT_TAKEN))
        elif found.waiting and found.status not in ("busy", "dnd"):
            why = for_notice.held or Refused("its session host has not typed the notice")
            waits.append(Wait(found.waiting[0], False, why))
        at_rest = record.case.state not in BUSY or record.case.winner is None
        return self._stuck.review(record.as_agent(), waits, at_rest=at_rest)

    def _prompts_held(self, for_first: Choice) -> dict[str, Refused]:
        prompts = (e for e in self._queue.open_for(self.reach.record.name) if e.is_prompt)
        held = {entry.id: rules.FOR_ANOTHER for entry in prompts}
        held |= {e.id: rules.NOT_TAKEN for e in self._own(Stage.SENT) if e.is_prompt}
        for place, entry in enumerate(self._own(Stage.WAITING)):
            held[entry.id] = rules.QUEUED if place else for_first.held or rules.QUEUED
        return held


def _has_tools(record: Record, session: SessionInfo | None) -> bool:
    if session and has_tools(session):
        return True
    return agent_has_tools(record.source, record.workspace, record.origin.process)


def _is_ours_to_send(choice: Choice) -> bool:
    """The session host types a notice itself, and a hook's reply waits for a hook."""
    return choice.held is None and choice.channel not in (None, KEYS, HOOK_REPLIES)


def _if_after(now: float, time: float) -> float:
    return time if time > now else math.inf
