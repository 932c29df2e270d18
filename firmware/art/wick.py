"""Wick, who keeps the lamp on the bridge. One figure, drawn from a pose."""

from dataclasses import dataclass

from firmware.art.canvas import Canvas, box, moved, oval, stroke
from firmware.companion.colours import (
    BLUE,
    BROWN,
    CREAM,
    DEEP,
    DUSK,
    GREEN,
    MAUVE,
    ORANGE,
    RED,
    ROSE,
    RUST,
    SAND,
    TEAL,
    YELLOW,
)

WIDTH, HEIGHT = 64, 69
MIDDLE = 32
LAMP_SHADES = {YELLOW: ORANGE, GREEN: TEAL, RED: BROWN, BLUE: TEAL, MAUVE: DUSK, ROSE: RED}

# The left eye; the right is its mirror image unless the eye has a highlight.
EYES = {
    "open": "...... .####. ###### #ww### #ww### ####w# ###### .####.",
    "wide": ".####. ###### #ww### #ww### ###### ####w# ###### .####.",
    "teary": "...... .####. ###### #ww### #ww#w# ###### #bbbb# bbwbbb .bbbb.",
    "down": "...... ...... .####. ###### ###### ##ww## ##ww## .####.",
    "happy": "...... ...... ...... .####. ###### ##..## #....#",
    "shut": "...... ...... ...... ...... #....# ###### .####.",
    "squeezed": "...... ...... ##.... .###.. ...### .###.. ##....",
}
MOUTHS = {
    "smile": "..####.. ...##... #..##..# .##..##.",
    "open": "..####.. ...##... #..##..# .######. .#rrrr#. .#rppr#. ..####..",
    "small": "..####.. ...##... ........ ...##... ..#pp#.. ...##...",
    "sad": "..####.. ...##... ........ ...##... ..#..#..",
}


@dataclass(frozen=True)
class Pose:
    """Offsets are in pixels. Pairs of limbs are (left, right), from the middle of the body."""

    lift: int = 0
    nod: int = 0
    look: int = 0
    eyes: str = "open"
    mouth: str = "smile"
    droop: tuple = (0, 0)
    hands: tuple = ((-6, 2), (6, 2))
    feet: tuple = ((-6, 8), (6, 8))
    tail: tuple = (23, -11)
    lamp: tuple = (9, -22)
    light: int = YELLOW
    rays: int = 0
    flutter: int | None = None
    # Functions of the canvas, for what is held and what floats about.
    props: tuple = ()


def draw(pose):
    canvas = Canvas(WIDTH, HEIGHT)
    body = (MIDDLE, 57 - pose.lift)
    head = (MIDDLE + int(pose.look / 3), 38 - pose.lift + pose.nod)
    _tail(canvas, pose, *body)
    _body(canvas, pose, *body)
    _scarf(canvas, pose, MIDDLE, head[1] + 13)
    _lamp(canvas, pose, *head)
    _head(canvas, pose, *head)
    _face(canvas, pose, MIDDLE + pose.look, head[1])
    _arms(canvas, pose, *body)
    for prop in pose.props:
        prop(canvas)
    return canvas


def _tail(canvas, pose, x, y):
    dx, dy = pose.tail
    spine = [(x + dx * 0.3, y + 4), (x + dx, y + 6), (x + dx * 0.98, y + dy)]
    tail = stroke(spine, 3, 7.5, 4.4)
    canvas.solid(tail, CREAM)
    # Each ring is painted over the last, from the tip back, which curves its edge.
    for end, colour in ((0.7, RUST), (0.58, ORANGE), (0.42, RUST), (0.22, ORANGE), (0.01, RUST)):
        canvas.paint(tail & stroke(spine, 7.5, end=end), colour)


def _body(canvas, pose, x, y):
    body = oval(x, y, 11, 9, 0.3)
    canvas.solid(body, ORANGE, RUST)
    canvas.paint(oval(x + pose.look // 2, y + 2, 6, 6) & body, CREAM)
    for dx, dy in pose.feet:
        canvas.solid(oval(x + dx, y + dy, 4, 2.2, 0.3), BROWN)


def _scarf(canvas, pose, x, y):
    if pose.flutter is not None:
        end = [(x - 8, y + 1), (x - 15, y + 3 - pose.flutter), (x - 20, y + pose.flutter)]
        canvas.solid(stroke(end, 1.5, 2.2), TEAL, DEEP, 1)
    wrap = oval(x, y, 12, 4, 0.4) | stroke([(x + pose.look // 2, y + 2), (x, y + 5)], 4, 1.2)
    canvas.solid(wrap, TEAL, DEEP, 1)


def _lamp(canvas, pose, x, y):
    lx, ly = x + pose.lamp[0], y + pose.lamp[1]
    stalk = [(x, y - 13), (x - (lx - x) * 0.4, ly - 10), (lx, ly - 13), (lx, ly - 4)]
    canvas.solid(stroke(stalk, 1.3, 0.8), ORANGE)
    canvas.solid(oval(lx, ly, 4.8), pose.light, LAMP_SHADES[pose.light], 1)
    canvas.solid(box(lx - 2, ly - 6, 4, 1), BROWN)
    if pose.light != MAUVE:
        canvas.stamp(".w ww w.", lx - 3, ly - 2)
    reach = 6.5 + pose.rays
    for dx, dy in ((1.05, -0.15), (0.75, -0.75), (0.25, -1.3)) if pose.rays else ():
        ray = [(lx + dx * r, ly + dy * r) for r in (reach, reach + 1.5)]
        canvas.paint(stroke(ray, 0.8), pose.light)


def _head(canvas, pose, x, y):
    for side, droop in zip((-1, 1), pose.droop, strict=True):
        root = (x + side * 11.5, y - 8)
        tip = (x + side * (16.5 + droop * 0.9), y - 17 + droop * 1.5)
        canvas.solid(stroke([root, tip], 6.5, 5.6, 2.2), CREAM, SAND, 1)
        canvas.paint(stroke([root, tip], 4, 3.4, 0.8, end=0.85), BROWN)
    head = oval(x, y, 17.5, 13.5, 0.25) | oval(x, y + 4, 19, 9.5, 0.2)
    for side in (-1, 1):
        head |= stroke([(x + side * 15, y + 5), (x + side * 20.5, y + 4)], 4, 0.8)
    canvas.solid(head, ORANGE, RUST, 1)
    fx = MIDDLE + pose.look
    pale = oval(fx, y + 7, 6.2, 5.5) | oval(fx, y + 13, 19, 8)
    for side in (-1, 1):
        pale |= oval(fx + side * 19, y + 8, 8, 6.5)
    canvas.paint(pale & head, CREAM)
    canvas.paint((pale & head) - moved(head, 0, -1), SAND)
    for dx, length in ((-4, 2), (0, 4), (4, 2)):
        canvas.paint(box(fx + dx - 1, y - 14, 2, length + 1) & head, RUST)


def _face(canvas, pose, x, y):
    eye = EYES[pose.eyes]
    brow = "..ww wwww ww.." if pose.mouth == "sad" else ".www wwww"
    raised = pose.eyes == "wide"
    for side in (-1, 1):
        canvas.stamp(eye, x + side * 9 - 3, y - 3, flip=side > 0 and "w" not in eye)
        canvas.stamp(brow, x + side * 8 - 2, y - 6 - raised, flip=side > 0)
        canvas.paint(oval(x + side * 12.5, y + 7.5, 2.6, 1.6, 0.3), ROSE)
    canvas.stamp(MOUTHS[pose.mouth], x - 4, y + 3)


def _arms(canvas, pose, x, y):
    for side, (dx, dy) in zip((-1, 1), pose.hands, strict=True):
        hand = (x + dx, y + dy)
        raised = dy < -5
        arm = stroke([(x + side * 10, y - 1), hand], 2.4, 3.3 if raised else 2.4)
        canvas.solid(arm, ORANGE)
        canvas.paint(arm & oval(*hand, 4.2 if raised else 3), BROWN)
        if raised:
            canvas.paint(oval(*hand, 1.6), ROSE)
