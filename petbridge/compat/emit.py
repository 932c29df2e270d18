"""Sending one reduced event from a client. If the hub is unreachable, events queue in order."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ding.paths import state_home
from petbridge import client
from petbridge.client.spool import hub_spool
from petbridge.compat.old_files import old_queue_file, take_old_queue
from petbridge.compat.queue import Queue
from petbridge.compat.remote import HOPELESS, NotNow, Rejected, Remote
from petbridge.core.ids import new_id
from petbridge.core.times import iso
from petbridge.settings import variables


class Emitted(NamedTuple):
    id: str
    # Why the event is still queued, as a sentence. Empty once a hub has it.
    queued: str = ""


def remote_url() -> str:
    return variables.text("PET_BRIDGE_URL")


def stamped(event: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `event` with an id, which makes a retry harmless, and the time that it happened."""
    now = time.time()
    return {**event, "id": event.get("id") or new_id(now), "time": event.get("time") or iso(now)}


def emit(event: Mapping[str, Any], *, url: str = "", queue_file: Path | None = None) -> Emitted:
    """Send `event` as the body of a `POST /events`. It must contain only data that may be stored.

    Blocks for about PET_NOTIFY_TIMEOUT_MS if the hub hangs, and three times that at worst. Raises
    UserError for a bad variable or an event that the hub rejects.
    """
    event = stamped(event)
    if url := url or remote_url():
        with closing(Remote(url)) as remote:
            return Emitted(event["id"], _send_far(event, remote, Queue(queue_file)))
    return Emitted(event["id"], _send_near(event))


def flush(*, url: str = "", queue_file: Path | None = None) -> str:
    """Send the events queued for PET_BRIDGE_URL. Returns why some remain, or "".

    With no URL there is nothing to do, since the local hub empties its own spool.
    """
    url, queue = url or remote_url(), Queue(queue_file)
    if not (url and len(queue)):
        return ""
    with closing(Remote(url)) as remote:
        return _flush(remote, queue)


def adopt_old_queue(*, url: str = "", queue_file: Path | None = None) -> None:
    """Queue what codex-pet-bridge's clients left unsent, ahead of anything newer."""
    put: Callable[[dict[str, Any]], None] = partial(hub_spool(state_home()).add, "event")
    if url := url or remote_url():
        put = partial(Queue(queue_file).add, to=Remote(url).address)
    take_old_queue(old_queue_file(queue_file), put)


def _flush(remote: Remote, queue: Queue, *, own: str = "") -> str:
    """Send the queued events, oldest first. Returns why some remain, or "".

    `own` is the id of an event that the caller has just queued. With it, sending has a deadline,
    and Rejected is raised if the hub rejects that event.
    """
    patience = variables.send_timeout()
    with queue.turn(patience if own else 10 * patience) as my_turn:
        if not my_turn:
            return "Another client is still sending the queue."
        deadline = time.monotonic() + (patience if own else math.inf)
        for item, _, event in queue:
            if time.monotonic() > deadline:
                return "Earlier events are still queued. `petbridge notify --flush` sends them."
            try:
                remote.post(event)
            except NotNow as reason:
                return str(reason)
            except Rejected:
                if event.get("id") == own:
                    item.remove()
                    raise
            item.remove()
    return ""


def _send_far(event: Mapping[str, Any], remote: Remote, queue: Queue) -> str:
    # Queue the event before sending it, so that a later event cannot pass it while it times out.
    try:
        queue.add(event, remote.address)
    except OSError as unwritable:
        try:
            remote.post(event)
        except NotNow:
            raise unwritable from None
        return ""
    return _flush(remote, queue, own=event["id"])


def _send_near(event: Mapping[str, Any]) -> str:
    spool = hub_spool(state_home())
    reason = "The hub has yet to take earlier events."
    if not len(spool):
        try:
            client.call("POST", "/events", event, timeout=variables.send_timeout())
            return ""
        except client.HubRefused as refusal:
            if refusal.status in HOPELESS:
                raise
            reason = str(refusal)
        except client.HubDown as down:
            reason = str(down)
    spool.add("event", event)
    return reason
