"""Times as the HTTP contract writes them, and spans as people do."""

import math
import re
from datetime import UTC, datetime

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = re.compile(r"\s*(\d{1,12}(?:\.\d{1,9})?)\s*(ms|s|m|h|d)\s*", re.IGNORECASE | re.ASCII)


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
