"""The wire protocol's one definition. The firmware and the hub both run this file.

A message is a JSON object on one line. `t` names its shape, and it has exactly that shape's fields.
No name is used in both directions, so a console that echoes is never taken for a device.
"""

import json

VERSION = 1
# With both its line breaks, a message fits the board's 260-byte input ring.
MAX_LINE = 254
HEARTBEAT_MS = 5000
SILENCE_MS = 3 * HEARTBEAT_MS

MAX_NUMBER = 999_999
MAX_COUNT = 99
TEXT_BYTES = {"source": 16, "name": 32, "ask": 16, "tool": 32}
STATES = ("waiting", "error", "done", "working", "idle")


def _number(low, high):
    return lambda value: type(value) is int and low <= value <= high


def _text(field):
    return lambda value: type(value) is str and len(value.encode()) <= TEXT_BYTES[field]


def _one_of(*choices):
    return lambda value: type(value) is str and value in choices


def _list(length, fits):
    return lambda value: type(value) is list and len(value) == length and all(map(fits, value))


_SERIAL = _number(1, MAX_NUMBER)
_COUNT = _number(0, MAX_COUNT)

TO_DEVICE = {
    # Starts connection `conn` and ends any other. This and `welcome` are the same in every version.
    "hello": {"v": _SERIAL, "conn": _SERIAL},
    # Everything there is to show. Sent on each change, and again as the heartbeat.
    "show": {
        "conn": _SERIAL,
        "seq": _SERIAL,
        "state": _one_of(*STATES),
        "source": _text("source"),
        "name": _text("name"),
        # The other agents, by STATES.
        "rest": _list(len(STATES), _COUNT),
        # Percent used of the context, five hours and seven days; -1 where unknown.
        "usage": _list(3, _number(-1, 100)),
        # The request to answer, or "", and how many wait behind it.
        "ask": _text("ask"),
        "tool": _text("tool"),
        "queued": _COUNT,
    },
    "bye": {"conn": _SERIAL},
}
TO_HUB = {
    "welcome": {"v": _SERIAL, "conn": _SERIAL},
    "ack": {"conn": _SERIAL, "seq": _SERIAL},
    "answer": {"conn": _SERIAL, "ask": _text("ask"), "verdict": _one_of("allow", "deny")},
    # The device has no connection: it has just started, has lost one, or is shutting down.
    "reset": {},
}


def decode(shapes, line):
    """The message on `line`, or None if it has none of the `shapes`."""
    try:
        message = json.loads(line.decode())
        shape = shapes[message["t"]]
        if len(message) == len(shape) + 1 and all(shape[key](message[key]) for key in shape):
            return message
    # MicroPython raises RuntimeError for deep nesting.
    except (ValueError, KeyError, TypeError, RuntimeError):
        pass
    return None


def frame(text):
    """The first line break ends any noise that came before."""
    return b"\n" + text.encode() + b"\n"


class Lines:
    """Cuts a stream into lines, and drops each that is longer than `limit`."""

    def __init__(self, limit=MAX_LINE):
        self._limit = limit
        self._partial = b""

    def feed(self, data):
        lines = (self._partial + data).split(b"\n")
        self._partial = lines.pop()[: self._limit + 1]
        return [line for line in lines if 0 < len(line) <= self._limit]
