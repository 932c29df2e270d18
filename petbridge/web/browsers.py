"""Naming a browser's token, so that `petbridge token ls` tells browsers apart."""

from collections.abc import Collection
from itertools import count

# Prefixes of token names: for a browser that came through `petbridge phone`, and for any other.
PHONE, FAMILY = "phone", "dashboard"

# Keyed by a substring of User-Agent. The first match wins, since each imitates those after it.
_BROWSERS = {
    "Edg": "Edge",
    "OPR/": "Opera",
    "SamsungBrowser": "Samsung Internet",
    "Firefox": "Firefox",
    "FxiOS": "Firefox",
    "CriOS": "Chrome",
    "Chrome": "Chrome",
    "AppleWebKit": "Safari",
}
_SYSTEMS = {
    "iPhone": "iPhone",
    "iPad": "iPad",
    "Android": "Android",
    "CrOS": "ChromeOS",
    "Macintosh": "macOS",
    "Windows": "Windows",
    "Linux": "Linux",
}


def is_phone(token_name: str) -> bool:
    return token_name.startswith(f"{PHONE} (")


def token_name(user_agent: str, taken: Collection[str], family: str = FAMILY) -> str:
    """Returns an unused name: `dashboard (Safari on iPhone)`, then `... (Safari on iPhone, 2)`."""
    browser = _first(_BROWSERS, user_agent) or "a browser"
    label = " on ".join(filter(None, (browser, _first(_SYSTEMS, user_agent))))
    labels = (label if number == 1 else f"{label}, {number}" for number in count(1))
    return next(name for each in labels if (name := f"{family} ({each})") not in taken)


def _first(names: dict[str, str], user_agent: str) -> str:
    return next((name for mark, name in names.items() if mark in user_agent), "")
