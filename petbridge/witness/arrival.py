"""A hook as the hub takes it, at once or from the spool."""

import zlib
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from petbridge.connectors import registry
from petbridge.connectors.payload import Payload, text
from petbridge.core.hooks import Hook, Step
from petbridge.witness.envelope import Envelope
from petbridge.witness.origin import Origin, trace
from petbridge.witness.transcripts import size_of

# A payload with this `hook_event_name` only shows that the path works. Its `session_id` is echoed.
PROBE = "PetbridgeProbe"


class Arrival(Struct, frozen=True):
    hook: Hook
    origin: Origin
    at: float
    # The hook's own process.
    pid: int
    # How long the transcript was by then.
    transcript_size: int = 0

    @property
    def mark(self) -> int:
        """The same for one run of a hook, whichever way it comes."""
        hook = self.hook
        return zlib.crc32(f"{self.pid} {hook.name} {hook.step} {hook.turn} {hook.request}".encode())


def reduce(envelope: Envelope, payload: Payload) -> Hook | None:
    connector = registry.find(envelope.source)
    if connector is None or not payload:
        return None
    if payload.get("hook_event_name") == PROBE:
        echo = text(payload.get("session_id"))
        return Hook(source=connector.name, name=PROBE, step=Step.NOTHING, session_id=echo)
    return connector.reduce(payload, envelope.event)


def arrive(
    home: Path,
    hook: Hook,
    envelope: Envelope,
    now: float,
    *,
    root: Path,
    max_per_hour: int,
    again: bool = False,
) -> tuple[Arrival, dict[str, Any] | None]:
    """The arrival, and the reply that tells the agent of its mail. `root` is the default one."""
    origin = trace(home, hook.source, envelope.sender)
    reply = None
    if origin.inbox:
        from petbridge.mail.hooks import mail_reply

        reply = mail_reply(
            hook,
            home=home,
            root=Path(origin.root).expanduser() if origin.root else root,
            agent=origin.inbox,
            max_per_hour=max_per_hour,
            again=again,
            in_session=bool(origin.session),
        )
    if reply and hook.step is Step.STOP:
        hook = replace(hook, step=Step.PAUSE)
    return Arrival(hook, origin, now, envelope.sender.pid, size_of(hook.transcript)), reply
