"""Reading the fields that many vendors' transcripts share. A malformed one reads as empty."""

import re
from datetime import datetime

from petbridge.connectors.payload import at, items, text
from petbridge.core.turns import Tokens

# Characters: of a prompt or a reply, and of a title or an action's one line.
MAX_TEXT = 2**20
MAX_SUMMARY = 300
# The names of the tool arguments that best describe a call, in order of preference.
_TELLING = (
    *("command", "cmd", "pattern", "file_path", "filePath", "notebook_path", "path"),
    *("url", "query", "description"),
)


def summary(value: object) -> str:
    """Collapses text to one short line."""
    return " ".join(text(value, 10 * MAX_SUMMARY).split())[:MAX_SUMMARY]


def detail_of(arguments: object) -> str:
    """The part of a tool's input that best describes the call."""
    values = [at(arguments, name) for name in _TELLING]
    values += arguments.values() if isinstance(arguments, dict) else [arguments]
    return next(filter(None, (text(value, MAX_TEXT).strip() for value in values)), "")


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of blocks."""
    blocks = (text(at(block, "text"), MAX_TEXT) for block in items(content))
    return text(content, MAX_TEXT) or "\n".join(filter(None, blocks))[:MAX_TEXT]


def time_of(stamp: object) -> float:
    """Converts an ISO 8601 time to seconds since the epoch, or 0 if it is invalid."""
    try:
        return datetime.fromisoformat(text(stamp)).timestamp()
    except (ValueError, OverflowError, OSError):
        return 0


def count(value: object) -> int:
    """Returns `value` if it is a plausible whole number, such as a token count, or else 0."""
    return value if type(value) is int and 0 <= value < 2**48 else 0


def tokens_of(counts: object, *names: str) -> Tokens:
    """`names` are the vendor's keys for input, output, cache reads and cache writes."""
    return Tokens(*(count(at(counts, name)) for name in names))


def less_the_cache(tokens: Tokens, thoughts: object = 0) -> Tokens:
    """Subtracts cached tokens from the input, and adds `thoughts` to the output.

    For vendors whose input count includes the cache, and whose output count may omit thinking.
    """
    given = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
    return Tokens(given, tokens.output + count(thoughts), tokens.cache_read, tokens.cache_write)


def is_id(conversation: str) -> bool:
    """Whether a conversation id is safe in a file name, a glob pattern and a command line."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}", conversation))
