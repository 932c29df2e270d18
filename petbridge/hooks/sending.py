"""Sends a hook from `petbridge hook` to a hub: by the socket, the spool, or PET_BRIDGE_URL."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from ding.errors import UserError
from ding.paths import state_home
from ding.text import shorten
from petbridge import client
from petbridge.client.spool import hub_spool
from petbridge.compat.emit import emit, remote_url
from petbridge.connectors import registry
from petbridge.core.hooks import Step
from petbridge.hooks.envelope import HOLD, PATIENCE, Envelope, unseal

Reply = dict[str, Any] | None

# Seconds that may pass between the hub's heartbeats while a hook is held.
HELD_PATIENCE = 3.0
MAX_REPLY = 2**20


def check_source(source: str) -> str:
    if (connector := registry.find(source.lower())) is None:
        known = ", ".join(registry.NAMES)
        raise UserError(f"{shorten(source, 40)!r} is not a source. Use one of: {known}.")
    return connector.name


def send(envelope: Envelope, *, tried: bool, on_hold: Callable[[], object]) -> Reply:
    """The reply for the agent. `on_hold` is called before waiting for a person."""
    if os.environ.get("PETBRIDGE_TASK") or (state_home() / "disabled" / envelope.source).exists():
        return None
    if tried or remote_url():
        return _without_hub(envelope, again=tried)
    try:
        with client.request("POST", "/hooks", envelope.encode(), timeout=PATIENCE) as response:
            reply = response.read(MAX_REPLY)
        if not reply.startswith(HOLD):
            return unseal(reply)
    except (UserError, ValueError) as error:
        return _without_hub(envelope, again=not isinstance(error, client.HubDown) or error.reached)
    on_hold()
    return _wait(quote(reply.removeprefix(HOLD), safe=""))


def _wait(ticket: str) -> Reply:
    with (
        suppress(UserError, ValueError),
        client.request(
            "POST", f"/hooks/held?ticket={ticket}", b"", timeout=HELD_PATIENCE
        ) as response,
    ):
        return unseal(response.read(MAX_REPLY).rpartition(b"\n")[2])
    return None


def _without_hub(envelope: Envelope, *, again: bool) -> Reply:
    """Handles the hook in this process, then spools it or posts it to the remote hub.

    Set `again` if a hub may have taken the hook, and claimed mail in a reply that never came.
    """
    import msgspec

    from petbridge.hooks.reduce import reduce
    from petbridge.hooks.remote import as_event
    from petbridge.hooks.reply import Replies, concerns_mail, continued, is_stop
    from petbridge.settings.mail import mail_root, max_per_hour

    home, reply = state_home(), None
    arrival = reduce(home, envelope, time.time())
    if arrival is None or arrival.hook.step is Step.NOTHING:
        return None
    if arrival.origin.inbox and concerns_mail(arrival.hook):
        reply = Replies(home, mail_root(), max_per_hour()).reply(arrival, again=again)
    if reply and is_stop(arrival.hook):
        arrival = continued(arrival)
    try:
        if remote_url():
            emit(as_event(arrival))
        else:
            hub_spool(home).add("hook", msgspec.to_builtins(arrival))
    except (UserError, OSError):
        # The mail is claimed, so its notice must go out even if the disk is full.
        if not reply:
            raise
    return reply
