"""One sink: what goes into its outbox, and the task that empties it."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial

import trio

from petbridge.core.events import Event
from petbridge.core.notifications import Cleared, Notification
from petbridge.core.quiet import parse_quiet
from petbridge.core.times import iso
from petbridge.core.updates import Update
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.health import LONGEST_DELAY_IF_FULL
from petbridge.flow.signals import Signal
from petbridge.settings.sinks import Sink
from petbridge.sinks.entries import Importance, OutboxItem, wanted
from petbridge.sinks.kind import Failed, Kind, Refused
from petbridge.sinks.outbox import Outbox
from petbridge.store.database import StorageError, transaction

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 30.0
# A shorter timeout would resend what a slow receiver has already taken.
SHORTEST_TIMEOUT = 1.0
# A slow receiver gets more time on each try, up to this multiple of the timeout.
MOST_TIMEOUTS = 8
# Trio's clock stops while a laptop sleeps, so a long wait rechecks the wall clock this often.
LONGEST_SLEEP = 60.0
# Seconds to let entries accumulate while the sink is at its rate limit.
GATHER = 0.5
# The hub is busy when its other tasks keep a sender waiting this long.
BUSY = 0.001
LONGEST_GIVE_WAY = 0.05

# Whether a sink gets an item that another hub made.
TakesFar = Callable[[Sink, Event | Notification], bool]

log = logging.getLogger("petbridge")


class Sender:
    def __init__(self, context: Context, sink: Sink, kind: Kind) -> None:
        self.sink = sink
        self.kind = kind
        self.outbox = Outbox(context.db, sink.name)
        self.quiet = parse_quiet(sink.quiet)
        # Why the last try failed. None once one has succeeded.
        self.error: str | None = None
        # Why the latest entries were set aside. Unlike `error`, it outlasts a later success.
        self.refusal = ""
        # The outbox has dropped entries, and has not been empty since.
        self.overflowed = False
        self._context = context
        self._timeout = sink.timeout or kind.timeout or context.settings.bridge.sink_timeout
        self._delays = bool(sink.after or sink.quiet)
        self._failures = 0
        self._backoff = Backoff(FIRST_BACKOFF, LONGEST_BACKOFF, jitter=True)
        self._arrived = Signal()
        self._hurried = Signal()

    def enqueue(self, update: Update, takes_far: TakesFar) -> None:
        """Write the entries for `update`, inside its transaction."""
        added = False
        due = self._context.intake.clock() + self.sink.after if self._delays else 0
        # A webhook with no delay serves as a log, so it gets even a notification that is read at
        # once.
        cancellable = self._delays or self.kind.for_people
        for seq, item in update.feed:
            about = item.notification if isinstance(item, Cleared) else item
            from_afar = about.link or getattr(about, "remote", False)
            takes = wanted(self.sink, about) and (not from_afar or takes_far(self.sink, about))
            entry = self._clear(item) if cancellable and isinstance(item, Cleared) else None
            if entry := entry or (self.kind.entry(item) if takes else None):
                at_once = entry.worth == Importance.WITHDRAWAL
                self.outbox.add(entry, 0 if at_once else due, seq, cancellable=cancellable)
                added = True
        if added:
            self.overflowed |= bool(self.outbox.make_room(self._context.settings.bridge.max_outbox))
            # Safe before the commit: the sending task cannot run until the transaction ends.
            self._arrived.fire()

    def hurry(self) -> None:
        """Look at the outbox now, whatever the backoff."""
        self._arrived.fire()
        self._hurried.fire()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            if self.kind.approver:
                nursery.start_soon(self._be_an_approver)
            behind = True
            while True:
                await self._wait_until_due()
                if self.kind.latest_only and (behind or self._delays):
                    with transaction(self._context.db):
                        self.outbox.keep_latest()
                if entries := self._choose():
                    behind = not await self._deliver(entries)
                    await _give_way()
                else:
                    await trio.sleep(GATHER)

    async def send(self, entries: Sequence[OutboxItem]) -> str | None:
        """Try once to send the entries, without changing the outbox. Raises Failed."""
        timeout = max(self._timeout, SHORTEST_TIMEOUT) * min(1 + self._failures, MOST_TIMEOUTS)
        with trio.move_on_after(timeout):
            if self._withdraws(entries[0]):
                await self.kind.withdraw(entries[0].body.decode())
                return None
            return await self.kind.send(entries)
        raise Failed(f"no answer within {timeout:g} s")

    def _withdraws(self, entry: OutboxItem) -> bool:
        return self.kind.for_people and entry.worth == Importance.WITHDRAWAL

    def _clear(self, cleared: Cleared) -> OutboxItem | None:
        """Cancel the notification's queued entries. Returns an entry to retract a sent alert."""
        handle = self.outbox.forget_shown(cleared.notification.id)
        if cleared.reason == "overflow":  # Nobody has seen the notification, so still send it.
            return None
        self.outbox.cancel(cleared.notification.id)
        return _withdrawal(handle) if handle else None

    def _due_by(self, now: float) -> float:
        return 0 if self.quiet.covers(now) else now

    async def _wait_until_due(self) -> None:
        while (due := self.outbox.next_due()) > self._due_by(now := self._context.intake.clock()):
            self.overflowed &= due < math.inf
            wake = due if due > now else self.quiet.next_change(now)
            with trio.move_on_after(_until(wake, now)):
                await self._arrived.next().wait()

    def _choose(self) -> list[OutboxItem]:
        due = self.outbox.due(self._due_by(self._context.intake.clock()), self.kind.look_ahead)
        # Withdrawals go last: after an `ack --all` there may be thousands.
        news = [entry for entry in due if not self._withdraws(entry)]
        return self.kind.choose(news) if news else due[:1]

    async def _deliver(self, entries: list[OutboxItem]) -> bool:
        """Send the entries. Returns False, after the backoff, if they must be tried again."""
        try:
            handle = await self.send(entries)
        except Refused as refusal:
            self._note(refusal)
            self.refusal = str(refusal)
            self._failures = 0
            self._backoff.reset()
            await self._record(partial(self.outbox.set_aside, entries))
            return True
        except Failed as failure:
            self._note(failure)
            self._failures += 1
            with trio.move_on_after(max(self._backoff.next(), failure.wait)):
                await self._hurried.next().wait()
            return False
        self.error, self._failures = None, 0
        self._backoff.reset()
        await self._record(partial(self._mark_delivered, entries, handle))
        return True

    async def _record(self, write: Callable[[], None]) -> None:
        """Commit `write`, retrying while the disk is full. Giving up would resend the entries."""
        backoff = Backoff(FIRST_BACKOFF, LONGEST_DELAY_IF_FULL)
        while True:
            with suppress(StorageError):
                with transaction(self._context.db):
                    write()
                return
            await trio.sleep(backoff.next())

    def _mark_delivered(self, entries: list[OutboxItem], handle: str | None) -> None:
        self.outbox.delivered(entries, iso(self._context.intake.clock()))
        if handle:
            self._remember(entries, handle)

    def _remember(self, entries: list[OutboxItem], handle: str) -> None:
        unread = [entry.key for entry in entries if entry.key in self._context.board.unread]
        for id in unread:
            self.outbox.remember_shown(id, handle)
        if not unread:  # The notifications were cleared while the alert was being sent.
            self.outbox.add(_withdrawal(handle), 0, entries[0].seq)

    def _note(self, failure: Failed) -> None:
        if self.error != str(failure):
            log.warning("Sink %s: %s.", self.sink.name, failure)
        self.error = str(failure)

    async def _be_an_approver(self) -> None:
        """Count as an approver, except in quiet hours: no request should wait on a silent phone."""
        clock, approvals = self._context.intake.clock, self._context.requests
        while True:
            quiet = self.quiet.covers(clock())
            with nullcontext() if quiet else approvals.approver(self.sink.kind):
                while self.quiet.covers(now := clock()) == quiet:  # noqa: ASYNC110
                    await trio.sleep(_until(self.quiet.next_change(now), now))


def _withdrawal(handle: str) -> OutboxItem:
    return OutboxItem(handle, handle, Importance.WITHDRAWAL, None, handle.encode())


def _until(wake: float, now: float) -> float:
    return wake if wake == math.inf else min(max(wake - now, 0) + 0.001, LONGEST_SLEEP)


async def _give_way() -> None:
    """Pause while the hub is busy: an outbox can catch up later, and a hook cannot wait."""
    before = time.thread_time()
    await trio.lowlevel.checkpoint()
    if (waited := time.thread_time() - before) > BUSY:
        await trio.sleep(min(10 * waited, LONGEST_GIVE_WAY))
