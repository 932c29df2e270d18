"""Reduces an envelope to the parts that may be stored. This reads files and changes nothing.

It can be slow, so the hub calls it in a thread.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from petbridge.connectors import registry
from petbridge.connectors.payload import Payload, parse, text
from petbridge.connectors.records import size_of
from petbridge.core.hooks import Hook, Step
from petbridge.hooks.envelope import Envelope
from petbridge.hooks.origin import trace
from petbridge.witness.arrival import Arrival

# A payload with this `hook_event_name` only shows that the path works. Its `session_id` is echoed.
PROBE = "PetbridgeProbe"
# Bytes. A longer member of a payload is a tool's input or output, and only its digest is read.
MAX_MEMBER = 2**20


def reduce(home: Path, envelope: Envelope, now: float) -> Arrival | None:
    """Returns None for a hook to ignore. Raises OSError if its ancestors cannot be inspected."""
    if (hook := _hook_of(envelope)) is None:
        return None
    origin = trace(home, hook.source, envelope.sender)
    connector, by_companion = (
        registry.find(hook.source),
        bool(origin.session and not origin.process),
    )
    if not (connector and (hook := connector.aside(hook, by_companion=by_companion))):
        return None
    return Arrival(hook, origin, now, envelope.sender.pid, size_of(hook.transcript))


def _hook_of(envelope: Envelope) -> Hook | None:
    connector, payload = registry.find(envelope.source), _skim(envelope.payload)
    if connector is None or not payload:
        return None
    if payload.get("hook_event_name") == PROBE:
        echo = text(payload.get("session_id"))
        return Hook(source=connector.name, name=PROBE, step=Step.NOTHING, session_id=echo)
    hook = connector.reduce(payload, envelope.event)
    if hook and hook.step is Step.START:
        return msgspec.structs.replace(hook, predecessor=connector.predecessor(hook))
    return hook


def _skim(raw: bytes | memoryview) -> Payload:
    if len(raw) > MAX_MEMBER:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            members = msgspec.json.decode(raw, type=dict[str, msgspec.Raw])
            return {name: _value(member) for name, member in members.items()}
    return parse(bytes(raw))


def _value(member: msgspec.Raw) -> object:
    if len(member) > MAX_MEMBER:
        return hashlib.sha256(member).hexdigest()
    return parse(b'{"value": %s}' % bytes(member)).get("value")
