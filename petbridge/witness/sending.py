"""A hook's way from `petbridge hook` to a hub: by the socket, by the spool, or to a remote one."""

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
from petbridge.compat.emit import emit, remote_url
from petbridge.connectors import registry
from petbridge.connectors.payload import parse
from petbridge.core.hooks import Hook, Step
from petbridge.spool import hub_spool
from petbridge.witness.envelope import HOLD, Envelope, unseal

Reply = dict[str, Any] | None

# Seconds: for the hub's reply, and between its heartbeats while a request is held.
PATIENCE = 1.0
HELD_PATIENCE = 3.0
MAX_REPLY = 2**20

# For a remote hub, in codex-pet-bridge's words.
_STATUSES = {
    Step.START: "started",
    Step.PROMPT: "thinking",
    **dict.fromkeys((Step.TOOL, Step.TOOL_END, Step.PAUSE), "working"),
    **dict.fromkeys((Step.PERMISSION, Step.QUESTION, Step.REMINDER), "needs-attention"),
    Step.STOP: "completed",
    Step.FAILURE: "error",
    **dict.fromkeys((Step.INTERRUPT, Step.CLEAR, Step.END), "idle"),
}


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
    """`again` if a hub may have taken the hook, and claimed mail in a reply that never came."""
    import msgspec

    from petbridge.settings.mail import mail_root, max_per_hour
    from petbridge.witness.arrival import arrive, reduce

    hook, home = reduce(envelope, parse(envelope.payload)), state_home()
    if hook is None or hook.step is Step.NOTHING:
        return None
    arrival, reply = arrive(
        home,
        hook,
        envelope,
        time.time(),
        root=mail_root(),
        max_per_hour=max_per_hour(),
        again=again,
    )
    if not remote_url():
        hub_spool(home).add("hook", msgspec.to_builtins(arrival))
    elif event := _as_event(arrival.hook):
        emit(event)
    return reply


def _as_event(hook: Hook) -> dict[str, Any] | None:
    status = _STATUSES.get(hook.step)
    asks = status == "needs-attention"
    if status is None or (hook.subagent and not asks):
        return None
    return {
        "source": hook.source,
        "type": hook.name,
        "status": status,
        # The same words for a request and its reminder, so that the hub's throttle makes them one.
        "message": "Waiting for you" if asks else ": ".join(filter(None, (hook.name, hook.tool))),
        "workspace": hook.workspace,
        "sessionId": hook.session_id,
        "tool": hook.tool,
    }
