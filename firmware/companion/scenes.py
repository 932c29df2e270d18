"""What each situation looks, moves and sounds like."""

from collections import namedtuple

from .colours import BLUE, CREAM, GREEN, MAUVE, RED, ROSE, YELLOW

# `frames` of `animation` play in a loop, one each `frame_ms`. On entry, once: the `notes` (hertz)
# and the `moves` (pan and tilt, in degrees).
Scene = namedtuple("Scene", "headline colour animation frames frame_ms night leds notes moves")

_BREATHE = (0, 1, 2, 3, 2, 5) * 2 + (0, 1, 2, 4, 2, 5)
_CHEER = (0, 1, 2, 2, 3, 4) * 2 + (4,) * 20

# fmt: off
SCENES = {
    "idle": Scene(
        "READY", CREAM, "idle", _BREATHE, 220, False,
        0x100804, (659, 784), ((0, 12),)),
    "working": Scene(
        "WORKING", BLUE, "running_right", (0, 1, 2, 3) * 5 + (4, 5, 6, 7), 110, False,
        0x001030, (523,), ((10, 8), (0, 8))),
    "waiting": Scene(
        "NEEDS YOU", YELLOW, "waiting", range(6), 140, False,
        0x604000, (880, 1175, 880, 1175), ((0, 22),)),
    "done": Scene(
        "FINISHED", GREEN, "jumping", _CHEER, 110, False,
        0x004008, (523, 659, 784, 1047), ((0, 24), (0, 8), (0, 24), (0, 14))),
    "error": Scene(
        "ERROR", RED, "failed", range(8), 180, True,
        0x500000, (440, 349, 262), ((-14, 6), (14, 6), (0, 4))),
    "lost": Scene(
        "NO CONNECTION", ROSE, "searching", (0, 0, 1, 2, 2, 1), 500, True,
        0x180020, (587, 440), ((-22, 12), (22, 12), (0, 12))),
    "unplugged": Scene(
        "NO USB POWER", ROSE, "unplugged", (0, 0, 1), 900, True,
        0x100000, (392, 294), ((0, 5),)),
    # Power parks the head, since it must hear that the head has arrived.
    "sleep": Scene(
        "ASLEEP", MAUVE, "sleeping", range(4), 900, True,
        0x000000, (523, 392, 330), ()),
}
# Played over a scene for a moment.
GREETING = Scene("", 0, "waving", range(4), 130, False, 0, (), ())
PETTED = Scene("", 0, "petted", range(4), 160, False, 0, (1319, 1568), ())
# fmt: on


def choose(asleep, view, usb_power):
    """A hub that can be heard outranks the power reading: a body has a USB port of its own."""
    if asleep:
        return "sleep"
    if view:
        return view["state"]
    return "lost" if usb_power else "unplugged"
