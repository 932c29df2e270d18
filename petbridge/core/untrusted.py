"""Reading JSON that someone else wrote."""

import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

MAX_DEPTH = 64
# JavaScript writes half a surrogate pair when it cuts a string in the middle of an emoji.
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


class BadInput(ValueError):
    """Invalid input. The message names the cause, and quotes none of the input's values."""


def decode_json(data: bytes) -> Any:
    data = data.removeprefix(b"\xef\xbb\xbf")
    if b"\\ud" in data or b"\\uD" in data:
        data = _ESCAPE.sub(lambda match: b"\\ufffd" if match[1] else match[0], data)
    try:
        value = msgspec.json.decode(data)
        if data.count(b"{") + data.count(b"[") > MAX_DEPTH and _deeper_than(value, MAX_DEPTH):
            raise RecursionError
    except UnicodeDecodeError:
        raise BadInput("The JSON is not valid UTF-8.") from None
    except RecursionError:
        raise BadInput(f"The JSON is nested more than {MAX_DEPTH} levels deep.") from None
    except msgspec.DecodeError as error:
        problem = str(error).removeprefix("JSON is malformed: ")
        raise BadInput(f"This is not valid JSON: {problem}.") from None
    return value


def checked(value: object, kind: type[T], *, strict: bool = True) -> T:
    """`value` as a `kind`. With `strict` off, text may stand for a number, as in a query."""
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise BadInput(f"{error}.") from None


def _deeper_than(value: object, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    return bool(level)
