"""When each source's hooks last fired, so that `doctor` can tell installed from working."""

from petbridge.core.events import Event
from petbridge.core.ids import new_id
from petbridge.core.times import epoch, iso
from petbridge.flow.context import Context
from petbridge.store.database import get_fact, set_fact
from petbridge.witness.arrival import PROBE, Arrival

_FACT = "hooks_fired"
# Seconds by which the stored time may lag, which saves most hooks a commit.
_SLACK = 60


class Firings:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._stored: dict[str, str] = get_fact(context.db, _FACT, {})
        # By source: the time of its latest hook, and the `session_id` of its latest probe.
        self.fired = dict(self._stored)
        self.probed: dict[str, str] = {}

    def note(self, arrival: Arrival) -> None:
        hook, time = arrival.hook, iso(arrival.at)
        if hook.name == PROBE:
            with self._context.intake.change() as change:
                change.record(
                    Event(
                        id=new_id(change.now),
                        time=time,
                        source=hook.source,
                        type=PROBE,
                        status="event",
                        message="A probe came through the hook",
                    )
                )
            self.probed[hook.source] = hook.session_id
            return
        self.fired[hook.source] = time
        stored = self._stored.get(hook.source)
        if stored is None or abs(arrival.at - epoch(stored)) > _SLACK:
            with self._context.intake.change():
                set_fact(self._context.db, _FACT, self.fired)
            self._stored = dict(self.fired)
