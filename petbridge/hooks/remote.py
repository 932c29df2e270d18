"""Hooks from another machine, which come through PET_BRIDGE_URL as events.

Each event carries its reduced hook under `hook`. This hub feeds that to its witnesses. An older
hub, or codex-pet-bridge, ignores the key and has the event's own status.
"""

import socket
import zlib
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from petbridge.connectors import registry
from petbridge.connectors.payload import MAX_PATH, percent, text
from petbridge.core.agents import Usage
from petbridge.core.hooks import Hook, Step
from petbridge.witness.arrival import Arrival, Origin

# In codex-pet-bridge's words. Any other hook is an `event`, which names no state.
_STATUSES = {
    Step.START: "started",
    Step.PROMPT: "thinking",
    **dict.fromkeys((Step.TOOL, Step.TOOL_END, Step.PAUSE, Step.CONTINUE), "working"),
    **dict.fromkeys((Step.PERMISSION, Step.QUESTION, Step.REMINDER), "needs-attention"),
    Step.STOP: "completed",
    Step.FAILURE: "error",
    **dict.fromkeys((Step.INTERRUPT, Step.CLEAR, Step.END), "idle"),
}
_NAMES = ("name", "session_id", "turn", "subagent", "tool", "request")


class Carried(Struct):
    hook: Hook
    machine: str
    at: float


def as_event(arrival: Arrival) -> dict[str, Any]:
    hook = replace(arrival.hook, transcript="")
    status = _STATUSES.get(hook.step, "event")
    waits = status == "needs-attention"
    return {
        "source": hook.source,
        "type": hook.name,
        "status": "event" if hook.subagent and not waits else status,
        # The same words for a request and its reminder, so that a hub's throttle makes them one.
        "message": "Waiting for you" if waits else ": ".join(filter(None, (hook.name, hook.tool))),
        "workspace": hook.workspace,
        "sessionId": hook.session_id,
        "tool": hook.tool,
        "hook": msgspec.to_builtins(Carried(hook, socket.gethostname(), arrival.at)),
    }


def carried_by(body: Any, event_id: str, now: float) -> Arrival | None:
    """The hook in a posted event. None if it has none that this hub can read.

    The sender is not trusted: it names no file, process or session of this machine.
    """
    if not (isinstance(body, dict) and "hook" in body):
        return None
    try:
        carried = msgspec.convert(body["hook"], Carried)
    except msgspec.ValidationError:
        return None
    sent = carried.hook
    if sent.source not in registry.NAMES:
        return None
    hook = replace(
        sent,
        **{name: text(getattr(sent, name)) for name in _NAMES},
        workspace=text(sent.workspace, MAX_PATH),
        transcript="",
        usage=sent.usage and Usage(*map(percent, msgspec.structs.astuple(sent.usage))),
    )
    origin = Origin(machine=text(carried.machine) or "remote")
    # A retry has the same event id, so that stands in for the hook's process.
    return Arrival(hook, origin, min(max(carried.at, 0), now), zlib.crc32(event_id.encode()))
