"""Routes posts to `/events`: other machines' hooks go to the witnesses, and the rest is stored."""

from collections.abc import Callable
from typing import Any

from petbridge.core.events import Event
from petbridge.flow.intake import Intake
from petbridge.hooks.remote import carried_by
from petbridge.store.database import StorageError
from petbridge.witness.service import Witnesses


class Posting:
    def __init__(
        self, intake: Intake, witnesses: Witnesses, sift: Callable[[Event], Event | None]
    ) -> None:
        self._intake, self._witnesses, self._sift = intake, witnesses, sift

    def post(self, bodies: list[Any]) -> list[Event]:
        """As `Intake.post`. After a StorageError the caller sends the same again, harmlessly."""
        if not any(isinstance(body, dict) and "hook" in body for body in bodies):
            return self._intake.post(bodies, self._sift)
        events = [self._intake.read_event(body) for body in bodies]
        for place, body in enumerate(bodies):
            if arrival := carried_by(body, events[place].id, self._intake.clock()):
                self._witnesses.hear(arrival, spooled=True)
                if not self._witnesses.roster.commit():
                    raise StorageError("the hook could not be stored")
            else:
                [events[place]] = self._intake.post([body], self._sift)
        return events
