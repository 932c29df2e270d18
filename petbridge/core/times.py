"""Parses and formats times: ISO for the HTTP API, and spans and clock times for people."""

import math
import re
from datetime import UTC, datetime, timedelta

from ding.errors import UserError

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = re.compile(r"\s*(\d{1,12}(?:\.\d{1,9})?)\s*(ms|s|m|h|d)\s*", re.IGNORECASE | re.ASCII)
_CLOCK = re.compile(r"\s*(\d\d?)(?::(\d\d))?\s*(am|pm)?\s*", re.IGNORECASE | re.ASCII)
LONGEST_WAIT = 366 * 86400


def iso(seconds: float) -> str:
    """UTC with milliseconds and a `Z`. Such times sort as text."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def epoch(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def parse_span(text: str) -> float:
    """Seconds, from `1500ms`, `30s`, `2m`, `1h` or `7d`."""
    if match := _SPAN.fullmatch(text):
        return float(match[1]) * _UNITS[match[2].lower()]
    raise ValueError('expected a number and a unit, such as "500ms", "30s", "2m" or "1h"')


def format_span(seconds: float) -> str:
    """The largest whole unit: `45s`, `3m`, `2h`, `5d`."""
    unit = next((u for u in "dhm" if seconds >= _UNITS[u]), "s")
    return f"{max(0, math.floor(seconds / _UNITS[unit]))}{unit}"


def local_time(seconds: float, now: float) -> str:
    """`14:30`, with its day unless that is today."""
    then = datetime.fromtimestamp(seconds).astimezone()
    is_today = then.date() == datetime.fromtimestamp(now).astimezone().date()
    return then.strftime("%H:%M" if is_today else "%H:%M on %a %d %b")


def parse_moment(text: str, now: float) -> float:
    """From `02:00` or `2am` (the next such local time), `90m` (from now), or an ISO time."""
    if _SPAN.fullmatch(text):
        moment = now + parse_span(text)
    elif (clock := _CLOCK.fullmatch(text)) and (clock[2] or clock[3]):
        moment = _next_time_of_day(int(clock[1]), int(clock[2] or 0), (clock[3] or "").lower(), now)
    else:
        try:
            moment = epoch(text.strip().upper())
        except (ValueError, OverflowError, OSError):
            raise ValueError(
                "expected a time such as 02:00, 2am, 90m or 2027-01-31T02:00"
            ) from None
    if moment < now:
        raise ValueError(f"{local_time(max(moment, 0), now)} is in the past")
    if moment > now + LONGEST_WAIT:
        raise ValueError("that is over a year from now")
    return moment


def moment_of(at: str, now: float) -> float:
    """Parses a route's `at`. A time that has already passed is accepted: the turn goes at once."""
    try:
        moment = epoch(at) if at else 0
    except (ValueError, OverflowError, OSError):
        raise UserError("`at` must be an ISO time, such as 2027-01-31T02:00:00Z.") from None
    if moment > now + LONGEST_WAIT:
        raise UserError("`at` is over a year from now.")
    return moment


def _next_time_of_day(hour: int, minute: int, half: str, now: float) -> float:
    if minute > 59 or hour not in (range(1, 13) if half else range(24)):
        raise ValueError("that is no time of day")
    hour = hour % 12 + 12 * (half == "pm") if half else hour
    # With no zone, so that adding a day keeps the hour across a change to summer time.
    today = datetime.fromtimestamp(now).replace(hour=hour, minute=minute, second=0, microsecond=0)
    return (today if today.timestamp() > now else today + timedelta(days=1)).timestamp()
