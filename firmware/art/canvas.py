"""Pixel drawing. A shape is a set of (x, y), so shapes combine with `|`, `&` and `-`."""

import math
from itertools import pairwise, repeat

from firmware.companion import colours
from firmware.companion.colours import CLEAR, INK

# The letters that `stamp` reads.
LETTERS = {
    "#": colours.INK, "w": colours.CREAM, "s": colours.SAND, "p": colours.ROSE, "r": colours.RED,
    "y": colours.YELLOW, "b": colours.BLUE, "n": colours.BROWN, "m": colours.MAUVE,
    "g": colours.GREEN, "t": colours.TEAL, "d": colours.DUSK, "o": colours.ORANGE,
}  # fmt: skip


def box(x, y, width, height):
    return {(x + i, y + j) for i in range(width) for j in range(height)}


def oval(cx, cy, rx, ry=None, squareness=0.0):
    """An ellipse; `squareness` from 0 towards 1 plumps it towards a rounded box."""
    ry = ry or rx
    shape = set()
    for y in range(math.ceil(cy - ry - 0.5), math.floor(cy + ry - 0.5) + 1):
        v = (y + 0.5 - cy) / ry
        half = rx * math.sqrt(max(0, 1 - v * v) / (1 - squareness * v * v))
        span = range(math.ceil(cx - half - 0.5), math.floor(cx + half - 0.5) + 1)
        shape.update(zip(span, repeat(y)))
    return shape


def along(points, t):
    """The point at `t`, from 0 to 1, of the Bezier curve with these control points."""
    while len(points) > 1:
        points = [
            (ax + (bx - ax) * t, ay + (by - ay) * t) for (ax, ay), (bx, by) in pairwise(points)
        ]
    return points[0]


def stroke(points, *radii, start=0.0, end=1.0):
    """A curve drawn with a round brush whose size eases through `radii`."""
    shape = set()
    for step in range(49):
        t = start + (end - start) * step / 48
        shape |= oval(*along(points, t), along([(radius, 0) for radius in radii], t)[0])
    return shape


def moved(shape, dx, dy):
    return {(x + dx, y + dy) for x, y in shape}


def grown(shape):
    return shape.union(*(moved(shape, *step) for step in ((1, 0), (-1, 0), (0, 1), (0, -1))))


def dithered(shape):
    return {(x, y) for x, y in shape if (x + y) % 2}


class Canvas:
    def __init__(self, width, height):
        self.width, self.height = width, height
        self.pixels = bytearray([CLEAR]) * (width * height)

    def paint(self, shape, colour):
        for x, y in shape:
            if 0 <= x < self.width and 0 <= y < self.height:
                self.pixels[y * self.width + x] = colour

    def solid(self, shape, colour, shade=None, depth=2):
        """Paint with an outline and, in `shade`, the side that faces away from the light."""
        self.paint(grown(shape), INK)
        self.paint(shape, colour)
        if shade is not None:
            self.paint(shape - moved(shape, -1, -depth), shade)

    def stamp(self, picture, x, y, *, flip=False, outline=False):
        """Paint rows of `LETTERS`, separated by spaces. A dot leaves the pixel alone."""
        marks = {
            (x + i, y + j): LETTERS[letter]
            for j, row in enumerate(picture.split())
            for i, letter in enumerate(row[::-1] if flip else row)
            if letter != "."
        }
        if outline:
            self.paint(grown(set(marks)), INK)
        for point, colour in marks.items():
            self.paint({point}, colour)

    def rows(self):
        return [self.pixels[y * self.width : (y + 1) * self.width] for y in range(self.height)]

    def mirrored(self):
        mirror = Canvas(self.width, self.height)
        mirror.pixels = bytearray().join(row[::-1] for row in self.rows())
        return mirror
