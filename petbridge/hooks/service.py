"""The path of one hook through the hub, from its envelope to its reply."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from petbridge.connectors import registry, script
from petbridge.connectors.connector import Connector
from petbridge.connectors.payload import parse
from petbridge.core.hook_turns import ASKING
from petbridge.core.hooks import Hook, Step
from petbridge.hooks.activity import Activity
from petbridge.hooks.envelope import HOLD, NO_REPLY, PATIENCE, Envelope, seal
from petbridge.hooks.holding import Asking, Holding
from petbridge.hooks.reduce import reduce
from petbridge.hooks.reply import Replies, Reply, concerns_mail, continued, is_stop
from petbridge.hooks.spool import Backlog
from petbridge.witness.arrival import Arrival
from petbridge.witness.processes import Process
from petbridge.witness.service import Witnesses

# Seconds that a reply needs to get from here to its hook.
MARGIN = 0.05
# Seconds that a prompt hook waits for its receipt to be written. The write then goes on unawaited.
RECEIPT_PATIENCE = 0.3
# Mail has threads of its own, so that a locked ledger cannot use up those that read hooks.
MAIL_THREADS = 16


class Deadline:
    """A hook's deadline: PATIENCE from its process's start. The hook's own timer starts later."""

    def __init__(self, pid: int) -> None:
        self.hook = Process.of(pid)

    def in_time(self) -> bool:
        return bool(self.hook and self.hook.is_running() and self.hook.age() < PATIENCE - MARGIN)


class Hooks:
    def __init__(
        self,
        home: Path,
        witnesses: Witnesses,
        activity: Activity,
        backlog: Backlog,
        holding: Holding,
        replies: Replies,
        *,
        ledger_used: Callable[[str], None],
    ) -> None:
        """`ledger_used` is called with the session (or "") of a hook that may have claimed mail."""
        self._home, self._witnesses, self._activity = home, witnesses, activity
        self._backlog, self._holding, self._replies = backlog, holding, replies
        self._ledger_used = ledger_used
        self._mail_threads = trio.CapacityLimiter(MAIL_THREADS)

    async def refresh_script(self) -> None:
        await trio.to_thread.run_sync(script.refresh, self._home)

    async def receive(self, envelope: Envelope) -> bytes:
        """Handles a hook and returns its reply. After NO_REPLY, the hook does the work itself."""
        # A hook that hangs up must not leave its own handling half done.
        with trio.CancelScope(shield=True):
            try:
                now, deadline = self._witnesses.roster.now(), Deadline(envelope.sender.pid)
                arrival = await trio.to_thread.run_sync(reduce, self._home, envelope, now)
            except OSError:  # Out of descriptors, say.
                return NO_REPLY
            if arrival is None:
                return seal(None)
            await self._backlog.drain()
            if not deadline.in_time() and self._backlog.has_taken(arrival):
                return seal(None)
            self._activity.note(arrival)
            if arrival.hook.step in ASKING and self._is_left_to_a_channel(arrival.hook):
                # The agent's channel opens the request, once the program really asks a person.
                arrival = replace(arrival, hook=replace(arrival.hook, step=Step.TOOL))
            news = self._news(arrival)
            if concerns_mail(arrival.hook) and (addressed := self._addressed(arrival, deadline)):
                about_mail = await self._with_mail(arrival, addressed, deadline)
                return seal(news) if news else about_mail
            if arrival.hook.step in (Step.PERMISSION, Step.QUESTION):
                return await self._with_request(arrival, envelope, deadline)
            self._witnesses.hear(arrival)
        return seal(news)

    def _news(self, arrival: Arrival) -> Reply:
        """Returns the reply to a typed prompt's hook that says `undo` put files back, if it did."""
        if arrival.hook.step is not Step.PROMPT or arrival.hook.subagent:
            return None
        record, connector = self._witnesses.record_for(arrival), registry.find(arrival.hook.source)
        words = self._witnesses.roster.news_for(record) if record else ""
        return connector.prompt_context(words) if connector and words else None

    def _addressed(self, arrival: Arrival, deadline: Deadline) -> Arrival | None:
        """Returns the hook with its agent's inbox set, or None if its reply must not carry mail."""
        record = self._witnesses.record_for(arrival)
        if record is None or not record.inbox:
            return None
        if is_stop(arrival.hook) and record.has_own_channel and not arrival.hook.continued:
            return None
        # A hook that has given up on the hub can answer for mail itself only if it knows its inbox.
        is_lost = not (arrival.origin.inbox or deadline.in_time())
        if (record.keys_only or is_lost) and arrival.hook.step is not Step.PROMPT:
            return None
        return replace(arrival, origin=replace(record.origin, inbox=record.inbox))

    async def _with_mail(self, arrival: Arrival, addressed: Arrival, deadline: Deadline) -> bytes:
        # A turn that a notice will continue is not done, and must raise no notification.
        goes_on = is_stop(arrival.hook) and await trio.to_thread.run_sync(
            self._replies.would_continue, addressed, limiter=self._mail_threads
        )
        if is_stop(arrival.hook) and not deadline.in_time():
            self._backlog.expect(arrival, deadline.hook)
            return NO_REPLY
        if self._witnesses.hear(continued(arrival) if goes_on else arrival) is None:
            return seal(None)
        reply = await self._claim(addressed, deadline)
        self._ledger_used(addressed.origin.session)
        if not (reply or deadline.in_time() or arrival.hook.step is Step.PROMPT):
            if goes_on:
                self._backlog.expect(arrival, deadline.hook)
            return NO_REPLY
        if is_stop(arrival.hook) and goes_on != bool(reply):
            # Mail arrived, or another channel took it, between the check and the claim.
            self._witnesses.hear(continued(arrival) if reply else arrival)
        return seal(reply)

    async def _claim(self, arrival: Arrival, deadline: Deadline) -> Reply:
        reply = partial(self._replies.reply, arrival, in_time=deadline.in_time)
        in_thread = partial(trio.to_thread.run_sync, reply, limiter=self._mail_threads)
        if arrival.hook.step is Step.PROMPT:
            with trio.move_on_after(RECEIPT_PATIENCE):
                await in_thread(abandon_on_cancel=True)
            return None
        return await in_thread() if deadline.in_time() else None

    async def _with_request(
        self, arrival: Arrival, envelope: Envelope, deadline: Deadline
    ) -> bytes:
        hook, connector = arrival.hook, registry.find(arrival.hook.source)
        assert connector
        answerable = await trio.to_thread.run_sync(connector.answerable, hook)
        is_reviewed = (
            hook.step is Step.PERMISSION and connector.decision("allow") and not answerable
        )
        if is_reviewed and self._reports(arrival):
            # The agent's automatic reviewer decides. If it asks a person, the program reports that.
            arrival = replace(arrival, hook=replace(hook, step=Step.TOOL))
        asking = None
        if answerable:
            asking = await trio.to_thread.run_sync(_asking, connector, hook, envelope)
        record = self._witnesses.hear(arrival)
        if record and asking:
            ticket = self._holding.offer(record, connector, hook, asking, deadline.hook)
            return HOLD + ticket.encode() if ticket else seal(None)
        return seal(None)

    def _is_left_to_a_channel(self, hook: Hook) -> bool:
        connector = registry.find(hook.source)
        is_opened = connector is not None and connector.channel_opens(hook)
        return is_opened and self._witnesses.channels.answers_for(hook)

    def _reports(self, arrival: Arrival) -> bool:
        record = self._witnesses.roster.records.get(f"session:{arrival.origin.session}")
        return bool(record and record.case.report)


def _asking(connector: Connector, hook: Hook, envelope: Envelope) -> Asking:
    """Parses what the hook asks. Blocking, so call it in a thread."""
    payload = parse(bytes(envelope.payload))
    given = payload.get("tool_input")
    question = (given if isinstance(given, dict) else {}) if hook.step is Step.QUESTION else None
    return Asking(connector.content(payload), question, connector.shows_dialog(hook))
