"""Every configured sink, as the hub sees them."""

import importlib
import logging

from msgspec import Struct

from petbridge.core.events import Event
from petbridge.core.ids import new_id
from petbridge.core.notifications import notification_for
from petbridge.core.times import iso
from petbridge.core.updates import Update
from petbridge.flow.context import Context
from petbridge.flow.health import Service
from petbridge.settings.sinks import by_name
from petbridge.sinks.outbox import MAX_SET_ASIDE, sweep_missing
from petbridge.sinks.sender import Sender, TakesFar
from petbridge.store.database import transaction

log = logging.getLogger("petbridge")


class SinkHealth(Struct, rename="camel"):
    name: str
    kind: str
    # Entries that wait, whether for their delay or for the receiver.
    depth: int
    delivered: int
    # Ever refused for good, and how many of those are still kept.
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
        for name, sink in by_name(context.settings.sink).items():
            kind = importlib.import_module(f"petbridge.sinks.{sink.kind}").KIND(sink, context)
            self.senders[name] = Sender(context, sink, kind)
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

    def enqueue(self, update: Update) -> None:
        """Add to each outbox what its sink wants of `update`, inside the update's transaction."""
        for sender in self.senders.values():
            sender.enqueue(update, self._takes_far)

    def services(self) -> dict[str, Service]:
        """A task for each, so that a dead sink slows no other."""
        return {f"sink {name}": sender.run for name, sender in self.senders.items()}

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
        """Send a trial message past the outbox, its filters and its delays. Raises Failed."""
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
        """Queue again what was set aside."""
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
