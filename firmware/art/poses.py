"""Everything Wick does: a list of poses for each animation."""

from dataclasses import replace
from functools import partial

from firmware.art.canvas import Canvas, box, grown, oval, stroke
from firmware.art.wick import Pose, draw
from firmware.companion.colours import (
    BLUE,
    BROWN,
    DUSK,
    GREEN,
    INK,
    MAUVE,
    RED,
    ROSE,
    SAND,
    TEAL,
    YELLOW,
)

HEART = ".rr.rr. rwrrrrr rrrrrrr .rrrrr. ..rrr.. ...r..."
STAR = "..y.. ..y.. yywyy ..y.. ..y.."
TWINKLE = ".y. ywy .y."
QUESTION = ".bbbb. bb..bb ....bb ..bbb. ..bb.. ...... ..bb.."
BANG = "yyy yyy yyy yyy .y. .y. ... yyy yyy"
SNORE = "bbbbb ..bbb .bbb. bbb.. bbbbb"
DROP = ".b. bbb bwb bbb"


def _mark(picture, x, y):
    return partial(Canvas.stamp, picture=picture, x=x, y=y, outline=True)


def _laptop(canvas):
    canvas.solid(box(22, 55, 20, 11), MAUVE, DUSK, 1)
    canvas.solid(box(20, 66, 24, 1), SAND)
    canvas.stamp(".w.w. w...w .www. .www.", 30, 58)


def _lens(x):
    def prop(canvas):
        glass = oval(x, 40, 6)
        canvas.solid(stroke([(x + 4, 47), (x + 7, 54)], 1.2), SAND)
        canvas.paint(grown(oval(x, 40, 7.5)), INK)
        canvas.paint(oval(x, 40, 7.5), YELLOW)
        canvas.paint(glass, BLUE)
        canvas.solid(oval(x, 40, 3.2, 3.8), INK)
        canvas.stamp("www... www... www... ...... .....w .nnn..", x - 3, 37)
        canvas.solid(oval(x + 7, 54, 2.6), BROWN)

    return prop


def _plug(canvas):
    canvas.solid(stroke([(9, 50), (10, 64), (2, 58), (3, 66)], 0.9), MAUVE)
    canvas.solid(box(6, 36, 1, 4) | box(11, 36, 1, 4), YELLOW)
    canvas.solid(box(4, 40, 10, 3) | oval(9, 43, 4, 5), BLUE, TEAL, 1)
    canvas.solid(oval(11, 51, 3), BROWN)


def _rain(step):
    def prop(canvas):
        cloud = oval(14, 10, 9, 3, 0.4) | oval(11, 7, 4) | oval(17, 7.5, 3.4)
        canvas.solid(cloud, MAUVE, DUSK, 1)
        for column, x in enumerate((8, 14, 20)):
            canvas.paint(box(x, 15 + (step + column * 3) % 4 * 2, 1, 2), BLUE)

    return prop


def _animate(base, **tracks):
    """One pose for each step of the tracks, which are all as long as each other."""
    steps = zip(*tracks.values(), strict=True)
    return [replace(base, **dict(zip(tracks, step, strict=True))) for step in steps]


_UP = ((-21, -7), (21, -7))
_STRIDE = (
    ((-9, 6), (9, 7)),
    ((-5, 5), (5, 8)),
    ((-1, 7), (1, 8)),
    ((-6, 8), (6, 5)),
)
_SWING = (((-13, -1), (13, -2)), ((-11, 1), (11, 0)), ((-6, 1), (8, 1)), ((-10, 1), (12, 0)))

POSES = {
    "idle": _animate(
        Pose(),
        nod=(0, 0, 1, 1, 1, 0),
        eyes=("open", "open", "open", "open", "shut", "open"),
        tail=((23, -11), (24, -10), (25, -8), (25, -7), (24, -9), (23, -10)),
        lamp=((9, -22), (9, -22), (10, -22), (10, -21), (9, -21), (8, -22)),
        droop=((0, 0), (0, 0), (0, 0), (0, 1), (0, 0), (0, 0)),
    ),
    "running_right": _animate(
        Pose(look=4, light=BLUE, mouth="open", droop=(1, 0)),
        lift=(3, 2, 0, 1) * 2,
        nod=(0, -1, 1, 1) * 2,
        feet=_STRIDE * 2,
        hands=_SWING * 2,
        tail=((-24, -5), (-24, -8), (-24, -10), (-25, -7)) * 2,
        lamp=((-9, -21), (-10, -22), (-9, -24), (-8, -22)) * 2,
        flutter=(2, 0, -2, 0) * 2,
        eyes=("open",) * 6 + ("happy",) * 2,
    ),
    "waving": _animate(
        Pose(eyes="happy", mouth="open"),
        hands=[((-x, y), (6, 2)) for x, y in ((20, -11), (22, -9), (22, -6), (22, -9))],
        nod=(0, 0, 1, 0),
        tail=((23, -11), (25, -8), (23, -11), (25, -8)),
        lamp=((8, -22), (9, -22), (10, -22), (9, -22)),
    ),
    "jumping": _animate(
        Pose(eyes="happy", mouth="open", light=GREEN),
        lift=(0, 4, 6, 4, 0),
        nod=(3, -1, 0, 0, 1),
        eyes=("squeezed", "happy", "happy", "happy", "happy"),
        hands=(((-12, 3), (12, 3)), ((-18, -4), (18, -4)), _UP, _UP, ((-15, -1), (15, -1))),
        feet=[((-x, y), (x, y)) for x, y in ((7, 8), (4, 10), (8, 7), (6, 9), (7, 8))],
        tail=((24, -6), (23, 0), (24, -2), (23, -8), (24, -9)),
        lamp=((9, -23), (9, -20), (9, -19), (8, -22), (9, -21)),
        droop=((2, 2), (2, 2), (0, 0), (-1, -1), (1, 1)),
        props=(
            (),
            (_mark(TWINKLE, 7, 20), _mark(TWINKLE, 55, 24)),
            (_mark(STAR, 3, 11), _mark(STAR, 56, 15)),
            (_mark(STAR, 2, 8), _mark(TWINKLE, 58, 11), _mark(TWINKLE, 5, 26)),
            (_mark(TWINKLE, 3, 10), _mark(TWINKLE, 57, 27)),
        ),
    ),
    "failed": _animate(
        Pose(mouth="sad", light=RED, droop=(4, 4), hands=((-6, 4), (6, 4)), tail=(25, 3)),
        nod=(2, 2, 2, 3, 3, 2, 3, 2),
        eyes=("teary",) * 4 + ("squeezed",) * 3 + ("teary",),
        lamp=[(x, -19) for x in (12, 12, 13, 13, 12, 12, 11, 11)],
        props=[(_rain(step),) for step in range(4)]
        + [(_rain(step), _mark(DROP, 19 - step, 44 + step * 3)) for step in range(4)],
    ),
    "waiting": _animate(
        Pose(eyes="wide", mouth="small"),
        lift=(0, 1, 2, 1, 0, 0),
        hands=[((-x, -y), (6, 2)) for x, y in ((22, 8), (21, 10), (21, 11)) * 2],
        rays=(1, 2, 3, 1, 2, 3),
        tail=((23, -11), (24, -9), (23, -11), (24, -9), (23, -11), (24, -9)),
        props=[(_mark(BANG, 5, y),) for y in (17, 15, 14, 15, 17, 17)],
    ),
    "running": _animate(
        Pose(eyes="down", light=BLUE, props=(_laptop,)),
        hands=(((-13, -3), (13, 3)), ((-13, 3), (13, -3))) * 3,
        look=(-1, -1, 0, 1, 1, 0),
        nod=(1, 2, 1, 2, 1, 2),
        rays=(0, 0, 1, 2, 0, 0),
        tail=((23, -11), (24, -10), (25, -8), (25, -7), (24, -9), (23, -10)),
    ),
    "review": _animate(
        Pose(hands=((-6, 1), (14, -2)), light=BLUE),
        look=(-1, 0, 1, 2, 1, 0),
        mouth=("smile", "smile", "small", "small", "smile", "smile"),
        droop=((0, 0), (0, 0), (2, 0), (2, 0), (0, 0), (0, 0)),
        props=[(_lens(41 + look),) for look in (-1, 0, 1, 2, 1, 0)],
    ),
    "searching": _animate(
        Pose(mouth="sad", light=MAUVE, tail=(25, -2)),
        look=(-4, 0, 4),
        droop=((0, 3), (2, 2), (3, 0)),
        lamp=((11, -21), (9, -21), (7, -21)),
        props=[(_mark(QUESTION, x, 11),) for x in (4, 5, 6)],
    ),
    "unplugged": _animate(
        Pose(mouth="sad", light=MAUVE, droop=(3, 3), tail=(25, 1), props=(_plug,)),
        look=(-3, 0),
        hands=(((-20, -5), (6, 2)),) * 2,
        eyes=("open", "teary"),
        nod=(1, 0),
    ),
    "sleeping": _animate(
        Pose(eyes="shut", light=MAUVE, droop=(3, 3), tail=(24, 3), lamp=(12, -19)),
        nod=(4, 5, 5, 4),
        hands=(((-5, 4), (5, 4)),) * 4,
        mouth=("smile", "small", "small", "smile"),
        props=[
            tuple(_mark(SNORE, x, y) for x, y in ((14, 17), (8, 10), (2, 3))[:count])
            for count in range(4)
        ],
    ),
    "petted": _animate(
        Pose(eyes="happy", mouth="open", light=ROSE, droop=(3, 3), hands=((-7, 1), (7, 1))),
        look=(-2, 0, 2, 0),
        nod=(2, 1, 2, 1),
        tail=((22, -12), (25, -6)) * 2,
        props=[(_mark(HEART, 4, y), _mark(HEART, 54, 32 - y)) for y in (20, 17, 14, 11)],
    ),
}


def animations():
    frames = {name: [draw(pose) for pose in poses] for name, poses in POSES.items()}
    frames["running_left"] = [frame.mirrored() for frame in frames["running_right"]]
    return frames
