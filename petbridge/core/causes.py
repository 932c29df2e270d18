"""Why a turn failed, as a fixed phrase. A vendor's own words may quote a prompt."""

import re

UNKNOWN = "stopped with an error"

# By what a vendor's error code or text holds. The first that is found wins.
_PHRASES = {
    r"context.?(window|length)|prompt is too long": "ran out of context",
    r"output.?(tokens|length)": "reached the limit on a reply's length",
    r"billing|credit|quota": "has no credit left",
    r"(rate|usage).?limit|\b429\b": "hit a usage limit",
    r"auth|api.?key|\b40[13]\b": "could not sign in to its model",
    r"overloaded|server.?error|\b5\d\d\b": "got an error from its model's server",
    r"connect|network|timed.?out|timeout": "could not reach its model",
    r"invalid.?request|bad.?request|\b400\b": "had a request refused by its model",
}
_MOST_READ = 2000


def cause_of(error: object) -> str:
    """`error` is whatever the vendor gave. Empty if it names no known cause."""
    said = str(error)[:_MOST_READ].lower()
    return next((phrase for mark, phrase in _PHRASES.items() if re.search(mark, said)), "")
