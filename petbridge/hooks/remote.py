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
from petbridge.core import causes
from petbridge.core.agents import Usage
from petbridge.core.hooks import Hook, Step
from petbridge.witness.arrival import Arrival, Origin

# The statuses that codex-pet-bridge uses. Any other hook gets `event`, which implies no state.
_STATUSES = {
    Step.START: "started",
    Step.PROMPT: "thinking",
    **dict.fromkeys((Step.TOOL, Step.TOOL_END, Step.PAUSE, Step.CONTINUE), "working"),
    **dict.fromkeys((Step.PERMISSION, Step.QUESTION, Step.REMINDER), "needs-attention"),
    Step.STOP: "completed",
    Step.FAILURE: "error",
    **dict.fromkeys((Step.INTERRUPT, Step.CLEAR, Step.END), "idle"),
}
_NAMES = ("name", "session_id", "predecessor", "turn", "subagent", "tool", "request")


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
        # A request and its reminder share one message, so that a hub's throttle merges them.
        "message": "Waiting for you" if waits else ": ".join(filter(None, (hook.name, hook.tool))),
        "workspace": hook.workspace,
        "sessionId": hook.session_id,
        "tool": hook.tool,
        "hook": msgspec.to_builtins(Carried(hook, socket.gethostname(), arrival.at)),
    }


def carried_by(body: Any, event_id: str, now: float) -> Arrival | None:
    """Returns the hook in a posted event, or None if there is none that this hub can read.

    The sender is not trusted, so the result names no file, process or session of this machine.
    """
    if not (isinstance(body, dict) and "hook" in body):
        return None
    try:
        carried = msgspec.convert(body["hook"], Carried)
    except msgspec.ValidationError:
        return None
    sent, used = carried.hook, carried.hook.usage
    if sent.source not in registry.NAMES:
        return None
    hook = replace(
        sent,
        **{name: text(getattr(sent, name)) for name in _NAMES},
        workspace=text(sent.workspace, MAX_PATH),
        cause=sent.cause if causes.is_known(sent.cause) else "",
        transcript="",
        usage=used
        and Usage(percent(used.context), percent(used.five_hour), percent(used.seven_day)),
    )
    origin = Origin(machine=text(carried.machine) or "remote")
    # A retry has the same event id, so that stands in for the hook's process.
    return Arrival(hook, origin, min(max(carried.at, 0), now), zlib.crc32(event_id.encode()))
