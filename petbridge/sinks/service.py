"""Every configured sink, as the hub sees them."""

import importlib
import logging
from typing import TYPE_CHECKING, cast

import trio
from msgspec import Struct

from petbridge.core.events import Event
from petbridge.core.ids import new_id
from petbridge.core.notifications import notification_for
from petbridge.core.times import iso
from petbridge.core.updates import Update
from petbridge.flow.context import Context
from petbridge.flow.health import Service
from petbridge.settings.sinks import Sink, Webpush, by_name
from petbridge.sinks.outbox import MAX_SET_ASIDE, sweep_missing
from petbridge.sinks.sender import Sender, TakesFar
from petbridge.store.database import get_fact, transaction

if TYPE_CHECKING:
    from petbridge.sinks.webpush import WebpushKind

log = logging.getLogger("petbridge")


class SinkHealth(Struct, rename="camel"):
    name: str
    kind: str
    # How many entries are queued, whether for their delay or for the receiver.
    depth: int
    delivered: int
    # How many entries were ever refused permanently, and how many of those are kept for a retry.
    refused: int
    set_aside: int
    dropped: int
    quiet: bool
    last_error: str | None
    last_success_at: str | None


class Sinks:
    def __init__(self, context: Context, takes_far: TakesFar = lambda *_: False) -> None:
        self._takes_far = takes_far
        self._context = context
        self.senders: dict[str, Sender] = {}
        # The sender for Web Push, if the config has no table for it and a browser has asked.
        self._unlisted: Sender | None = None
        self._has_unlisted = trio.Event()
        for sink in by_name(context.settings.sink).values():
            self._add(sink)
        if get_fact(context.db, "push_key", ""):
            self.web_push()
        with transaction(context.db):
            for sender in self.senders.values():
                sender.outbox.create()
            now, kept_for = context.intake.clock(), context.settings.bridge.history
            stranded = sweep_missing(context.db, list(self.senders), now, kept_for)
        self._warnings = [
            f'{depth} undelivered for "{name}", a sink that is not configured. '
            f'Give a sink name = "{name}" to send them.'
            for name, depth in stranded.items()
        ]
        for name, sender in self.senders.items():
            self._warnings += [f"Sink {name} {warning}" for warning in sender.kind.warnings()]
        for warning in self._warnings:
            log.warning("%s", warning)

    def _add(self, sink: Sink) -> Sender:
        kind = importlib.import_module(f"petbridge.sinks.{sink.kind}").KIND(sink, self._context)
        self.senders[sink.name] = Sender(self._context, sink, kind)
        return self.senders[sink.name]

    def web_push(self) -> "WebpushKind":
        """Returns the Web Push sink, creating one with default settings if the config has none."""
        found = (sender for sender in self.senders.values() if isinstance(sender.sink, Webpush))
        if (sender := next(found, None)) is None:
            sender = self._unlisted = self._add(
                Webpush(name="webpush" + "-page" * ("webpush" in self.senders))
            )
            with transaction(self._context.db):
                sender.outbox.create()
            self._has_unlisted.set()
        return cast("WebpushKind", sender.kind)

    async def _run_unlisted(self) -> None:
        await self._has_unlisted.wait()
        assert self._unlisted
        await self._unlisted.run()

    def enqueue(self, update: Update) -> None:
        """Add to each outbox what its sink wants of `update`, inside the update's transaction."""
        for sender in self.senders.values():
            sender.enqueue(update, self._takes_far)

    def services(self) -> dict[str, Service]:
        """Returns one service for each sink, so that a dead sink slows no other."""
        listed = {f"sink {n}": s.run for n, s in self.senders.items() if s is not self._unlisted}
        return listed | {"web push": self._run_unlisted}

    def health(self) -> list[SinkHealth]:
        now = self._context.intake.clock()
        return [_health(sender, now) for sender in self.senders.values()]

    def report(self) -> dict[str, object]:
        sinks = self.health()
        errors = (f"{sink.name}: {sink.last_error}" for sink in sinks if sink.last_error)
        successes = (sink.last_success_at for sink in sinks if sink.last_success_at)
        problems = [p for s in sinks for p in _problems(s, self.senders[s.name])]
        return {
            "outboxDepth": sum(sink.depth for sink in sinks),
            "outboxDropped": sum(sink.dropped for sink in sinks),
            "lastDeliveryError": next(errors, None),
            "lastDeliverySuccessAt": max(successes, default=None),
            "sinks": sinks,
            "problems": self._warnings + problems,
        }

    async def trial(self, sender: Sender) -> None:
        """Send a trial message, bypassing the outbox, filters and delays. Raises Failed."""
        now = self._context.intake.clock()
        event = Event(
            id=new_id(now),
            time=iso(now),
            source="petbridge",
            type="test",
            status="completed",
            message=f"A trial message for the sink {sender.sink.name}.",
            task="sink test",
        )
        notification = notification_for(event, new_id(now), self._context.settings.bridge.name)
        entry = sender.kind.entry(event) or sender.kind.entry(notification)
        assert entry
        await sender.send([entry])
        sender.error = None
        sender.hurry()

    def retry(self, sender: Sender) -> int:
        """Requeue the entries that were set aside. Returns how many."""
        with transaction(self._context.db):
            count = sender.outbox.bring_back()
        sender.hurry()
        return count


def _health(sender: Sender, now: float) -> SinkHealth:
    tally = sender.outbox.tally()
    return SinkHealth(
        name=sender.sink.name,
        kind=sender.sink.kind,
        depth=tally.depth,
        delivered=tally.delivered,
        refused=tally.refused,
        set_aside=sender.outbox.count_aside(),
        dropped=tally.dropped,
        quiet=sender.quiet.covers(now),
        last_error=sender.error,
        last_success_at=tally.last_success,
    )


def _problems(sink: SinkHealth, sender: Sender) -> list[str]:
    name, problems = sink.name, []
    if sink.last_error:
        problems.append(
            f"Sink {name} is failing: {sink.last_error}. Try it with `petbridge sink test {name}`."
        )
    if sink.set_aside:
        cause = sender.refusal or "its receiver refused them"
        problems.append(
            f"Sink {name} has {sink.set_aside} set aside: {cause}. Once it works, "
            f"`petbridge sink retry {name}` sends them."
        )
    if sink.set_aside >= MAX_SET_ASIDE and sink.dropped:
        problems.append(
            f"Sink {name} keeps only the latest {MAX_SET_ASIDE} that it refused, and has dropped "
            f"{sink.dropped} in all. `petbridge sink retry {name}` sends those that are left."
        )
    if sender.overflowed:
        problems.append(
            f"The outbox of sink {name} is full, and has dropped {sink.dropped}, superseded "
            "progress first. Bring the receiver back, or raise [bridge] max_outbox."
        )
    return problems
