"""When each source's hooks last fired, so that `doctor` can tell installed from working."""

import sqlite3
from contextlib import suppress

from petbridge.core.events import Event
from petbridge.core.ids import new_id
from petbridge.core.times import epoch, iso
from petbridge.flow.intake import Intake
from petbridge.hooks.reduce import PROBE
from petbridge.store.database import StorageError, get_fact, set_fact
from petbridge.witness.arrival import Arrival

_FACT = "hooks_fired"
# Seconds by which the stored time may lag, which saves most hooks a commit.
_SLACK = 60


class Activity:
    def __init__(self, db: sqlite3.Connection, intake: Intake) -> None:
        self._db, self._intake = db, intake
        self._stored: dict[str, str] = get_fact(db, _FACT, {})
        # By source: the time of its latest hook, and the `session_id` of its latest probe.
        self.fired = dict(self._stored)
        self.probed: dict[str, str] = {}

    def note(self, arrival: Arrival) -> None:
        # On a full disk the hook itself matters more, and the next one stores its time.
        with suppress(StorageError):
            self._note(arrival)

    def _note(self, arrival: Arrival) -> None:
        hook, time = arrival.hook, iso(arrival.at)
        if hook.name == PROBE:
            with self._intake.change() as change:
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
            with self._intake.change():
                set_fact(self._db, _FACT, self.fired)
            self._stored = dict(self.fired)
