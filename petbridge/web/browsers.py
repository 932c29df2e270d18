"""Naming a browser's token, so that `petbridge token ls` tells browsers apart."""

from collections.abc import Collection
from itertools import count

FAMILY = "dashboard"

# By a mark in the User-Agent header. The first that is found wins: each imitates those after it.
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


def token_name(user_agent: str, taken: Collection[str]) -> str:
    """Such as `dashboard (Safari on iPhone)`, and then `dashboard (Safari on iPhone, 2)`."""
    browser = _first(_BROWSERS, user_agent) or "a browser"
    label = " on ".join(filter(None, (browser, _first(_SYSTEMS, user_agent))))
    labels = (label if number == 1 else f"{label}, {number}" for number in count(1))
    return next(name for each in labels if (name := f"{FAMILY} ({each})") not in taken)


def _first(names: dict[str, str], user_agent: str) -> str:
    return next((name for mark, name in names.items() if mark in user_agent), "")
