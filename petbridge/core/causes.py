"""Why a turn failed, as a fixed phrase, because a vendor's error text may quote a prompt."""

import re

UNKNOWN = "stopped with an error"
LIMIT = "hit a usage limit"
CRASHED = "was cut off by a crash"
STOPPED = "was stopped"
CUT_OFF = (CRASHED, STOPPED)
CHECK_FAILED = "failed the project's check"
NOT_CHECKED = "could not be checked, since the project's check did not start"

# Patterns to search for in a vendor's error code or text. The first match wins.
_PHRASES = {
    r"context.?(window|length)|prompt is too long": "ran out of context",
    r"output.?(tokens|length)": "reached the limit on a reply's length",
    r"usage.?limit": LIMIT,
    r"billing|credit|quota": "has no credit left",
    r"rate.?limit|\b429\b": LIMIT,
    r"auth|api.?key|\b40[13]\b": "could not sign in to its model",
    r"overloaded|server.?error|\b5\d\d\b": "got an error from its model's server",
    r"connect|network|timed.?out|timeout": "could not reach its model",
    r"invalid.?request|bad.?request|\b400\b": "had a request refused by its model",
}
_MOST_READ = 2000


def is_known(cause: str) -> bool:
    return cause in (UNKNOWN, *_PHRASES.values())


def cause_of(error: object) -> str:
    """Returns the fixed phrase for a vendor's error of any type, or "" if none matches."""
    said = str(error)[:_MOST_READ].lower()
    return next((phrase for mark, phrase in _PHRASES.items() if re.search(mark, said)), "")
