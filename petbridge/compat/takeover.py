"""What a starting hub takes over: codex-pet-bridge's files, and events queued for its own port."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.compat import old_files
from petbridge.compat.queue import Queue
from petbridge.core.notifications import Notification
from petbridge.core.untrusted import BadInput, checked, decode_json
from petbridge.flow.context import Context
from petbridge.sinks.entries import Importance, OutboxItem
from petbridge.sinks.outbox import Outbox
from petbridge.store.database import get_fact, set_fact

# For each kind in the old outbox: the sink that its variables configure, and its importance.
_SINKS = {
    "webhook:event": ("webhook", Importance.EVENT),
    "webhook:notification": ("notification-webhook", Importance.NOTIFICATION),
    "xiaozhi:event": ("xiaozhi", Importance.EVENT),
    "xiaozhi:clear": ("xiaozhi", Importance.EVENT),
}

log = logging.getLogger("petbridge")


class OldState(Struct):
    # Newest first.
    notifications: list[Any] = []
    outbox: list[Any] = []


class Undelivered(Struct):
    id: str
    kind: str
    payload: dict[str, Any]


def take_over_state(context: Context, problems: list[str]) -> None:
    """Import codex-pet-bridge's unread notifications and its outbox.

    Call this before the sinks are wired: the old hub already sent or queued these notifications.
    """
    file = old_files.old_state_file()
    with _reporting(problems):
        if not (data := old_files.read_old(file).strip()):
            return
        try:
            old = checked(decode_json(data), OldState)
        except BadInput as error:
            raise UserError(f"{file} is not codex-pet-bridge's state. {error}") from None
        fact = f"taken_over {old_files.digest(bytes(file))}"
        taken = set(get_fact(context.db, fact, list[str]()))
        unread = {n.id: n for n in _unread(old, context.settings.bridge.name)}
        entries = {id: (sink, entry) for id, sink, entry in _entries(old)}
        if not (new := (unread.keys() | entries.keys()) - taken):
            return
        with context.intake.change() as change:
            for id, notification in unread.items():
                if id in new and not context.board.history.notification(id):
                    change.notify(notification)
            _queue(context, [pair for id, pair in entries.items() if id in new])
            set_fact(context.db, fact, [*unread, *entries])
        counts = len(new & unread.keys()), len(new & entries.keys())
        log.info("Took over %d unread and %d undelivered from %s.", *counts, file)


def take_over_queues(context: Context, problems: list[str]) -> None:
    """Import queued events. Call this after the sinks are wired, since they have not seen them."""

    def post(event: dict[str, Any]) -> None:
        with suppress(BadInput):
            context.intake.post([event])

    with _reporting(problems):
        file = old_files.old_queue_file()
        if count := old_files.take_old_queue(file, post):
            log.info("Took over %d queued from %s.", count, file)
    with _reporting(problems):
        # Otherwise events queued for this hub would wait for a client that has PET_BRIDGE_URL set.
        for item, to, event in Queue():
            if to == f"localhost:{context.settings.bridge.port}":
                post(event)
                item.remove()


@contextmanager
def _reporting(problems: list[str]) -> Iterator[None]:
    """A file that cannot be taken over is reported, and does not keep the hub from starting."""
    try:
        yield
    except (UserError, OSError) as error:
        problem = f"{error} It was not taken over: mend it or move it away, and restart the hub."
        log.warning("%s", problem)
        problems.append(problem)


def _unread(old: OldState, host: str) -> Iterator[Notification]:
    for record in reversed(old.notifications):
        with suppress(BadInput):
            plain = old_files.without_prompt(checked(record, dict[str, Any]))
            notification = checked(plain, Notification)
            if not notification.read:
                yield replace(notification, host=host, agent="", remote=False)


def _entries(old: OldState) -> Iterator[tuple[str, str, OutboxItem]]:
    for record in old.outbox:
        with suppress(BadInput, KeyError):
            old_entry = checked(record, Undelivered)
            sink, worth = _SINKS[old_entry.kind]
            body = old_files.without_prompt(old_entry.payload)
            subject = f"{body.get('source')}\n{body.get('task')}"
            key = str(body.get("id") or old_entry.id)
            yield (
                old_entry.id,
                sink,
                OutboxItem(key, subject, worth, None, msgspec.json.encode(body)),
            )


def _queue(context: Context, entries: list[tuple[str, OutboxItem]]) -> None:
    by_sink = defaultdict[str, list[OutboxItem]](list)
    for sink, entry in entries:
        by_sink[sink].append(entry)
    for sink, own in by_sink.items():
        outbox = Outbox(context.db, sink)
        outbox.create()
        outbox.add_first(own)
