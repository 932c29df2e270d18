"""The world around the fake board: JSON objects in and out, one a line.

In, each changes `world`, except that `skip` moves the clock on by so many milliseconds and `mark`
is sent back once the firmware has been round its loop. Out go the board's doings.
"""

import json
import select
import sys

import clock

# `broken` lists the parts that have stopped answering: screen, servos, leds; or jammed.
world = {"finger": None, "button": None, "petting": False, "usb": True, "broken": []}

_input = open(int(sys.argv[1]), "rb", 0)  # noqa: SIM115
_output = open(int(sys.argv[2]), "wb", 0)  # noqa: SIM115
_waiting = select.poll()
_waiting.register(_input, select.POLLIN)


class Misuse(BaseException):
    """A call that the real board would refuse or get wrong. No `except Exception` hides it."""


def require(condition, what):
    if not condition:
        raise Misuse(what)


def whole(*values):
    return all(type(value) is int for value in values)


def report(**event):
    data = json.dumps(event).encode() + b"\n"
    try:
        while data:
            data = data[_output.write(data) :]
    except OSError:
        sys.exit()


def advance():
    """Takes one input at most, so that the firmware sees even the briefest touch."""
    if "mark" in world:
        report(mark=world.pop("mark"))
    world["button"] = None
    if _waiting.poll(0):
        line = _input.readline()
        if not line:
            sys.exit()
        world.update(json.loads(line))
        clock.skipped_ms += world.pop("skip", 0)
