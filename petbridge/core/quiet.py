"""Quiet hours, by the local clock."""

import math
import re
from datetime import datetime, time, timedelta
from typing import NamedTuple

_HOURS = re.compile(r"\s*(\d\d?):(\d\d)\s*[-–]\s*(\d\d?):(\d\d)\s*", re.ASCII)


class Quiet(NamedTuple):
    """From `start` up to `end`, which may be on the next day. Equal times mean no quiet hours."""

    start: time = time()
    end: time = time()

    def covers(self, now: float) -> bool:
        clock = datetime.fromtimestamp(now).time()
        if self.start <= self.end:
            return self.start <= clock < self.end
        return not self.end <= clock < self.start

    def next_change(self, now: float) -> float:
        """Returns when quiet hours next begin or end."""
        if self.start == self.end:
            return math.inf
        today = datetime.fromtimestamp(now).date()
        edges = (
            # When the clocks go back, each time in the repeated hour occurs twice.
            datetime.combine(today + timedelta(days), edge).replace(fold=fold).timestamp()
            for days in (0, 1)
            for edge in self
            for fold in (0, 1)
        )
        return min(edge for edge in edges if edge > now)


def parse_quiet(text: str) -> Quiet:
    if not text.strip():
        return Quiet()
    if match := _HOURS.fullmatch(text):
        start, end = [(int(match[n]), int(match[n + 1])) for n in (1, 3)]
        if all(minute < 60 and (hour, minute) <= (24, 0) for hour, minute in (start, end)):
            quiet = Quiet(*(time(hour % 24, minute) for hour, minute in (start, end)))
            if quiet.start != quiet.end:
                return quiet
    raise ValueError('quiet must be two different times of day, such as "22:00-07:00"')
