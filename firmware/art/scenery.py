"""The bridge at dusk, in layers that repeat sideways, and the small marks drawn over it."""

from firmware.art.canvas import Canvas, along, box, dithered, moved, oval, stroke
from firmware.companion.colours import (
    BROWN,
    CREAM,
    DEEP,
    DUSK,
    INK,
    MAUVE,
    NIGHT,
    ORANGE,
    ROSE,
    RUST,
    SAND,
    YELLOW,
)

WIDTH = 160
STARS = ((8, 22), (21, 38), (34, 17), (52, 27), (67, 5), (96, 13), (113, 31), (124, 19), (152, 40))
# One for each state that is counted: waiting, error, done, working, idle.
BADGES = (
    ".yyyyy. yyy#yyy yyy#yyy yyy#yyy yyyyyyy yyy#yyy .yyyyy.",
    ".rrrrr. rwrrrwr rrwrwrr rrrwrrr rrwrwrr rwrrrwr .rrrrr.",
    ".ggggg. ggggggg ggggg#g gggg#gg g#g#ggg gg#gggg .ggggg.",
    ".bbbbb. bb#bbbb bb##bbb bb###bb bb##bbb bb#bbbb .bbbbb.",
    ".mmmmm. mmmmmmm mmmmmmm mwmwmwm mmmmmmm mmmmmmm .mmmmm.",
)


def _repeated(shape):
    return shape | moved(shape, WIDTH, 0) | moved(shape, -WIDTH, 0)


def _sky(bands, moon):
    canvas = Canvas(WIDTH, 76)
    for top, colour in bands:
        canvas.paint(dithered(box(0, top - 4, WIDTH, 1) | box(0, top - 2, WIDTH, 2)), colour)
        canvas.paint(box(0, top, WIDTH, 76), colour)
    for number, (x, y) in enumerate(STARS):
        if number % 4:
            canvas.paint({(x, y)}, SAND)
        else:
            canvas.stamp(".m. mwm .m.", x - 1, y - 1)
    canvas.paint(oval(139, 24, 7.3) - oval(135, 21, 6.3), moon)
    return canvas


def _hills():
    canvas = Canvas(WIDTH, 24)
    for x, width, height in ((14, 30, 17), (62, 34, 11), (108, 26, 15), (140, 22, 20)):
        canvas.paint(_repeated(oval(x, 24, width, height)), DUSK)
    for x, top in ((4, 9), (12, 13), (44, 12), (90, 14), (118, 8), (127, 12), (150, 14)):
        for tier in range(4):
            for row in range(4):
                half = row + tier
                canvas.paint(box(x - half, top + tier * 3 + row, half * 2 + 1, 1), DEEP)
    return canvas


def _bridge(flame):
    canvas = Canvas(WIDTH, 36)
    canvas.paint(box(0, 20, WIDTH, 8), DEEP)
    for x in (40, 120):
        rope = [(x, 8), (x + 40, 19), (x + 80, 8)]
        for hanger in range(1, 8):
            hx, hy = map(int, along(rope, hanger / 8))
            canvas.paint(_repeated(box(hx, hy, 1, 26 - hy)), INK)
        canvas.paint(_repeated(stroke(rope, 0.9)), SAND)
    for x in (40, 120):
        canvas.solid(box(x - 2, 8, 4, 18), RUST, BROWN, 0)
        canvas.solid(box(x - 2, 3, 4, 4), flame, ORANGE if flame == YELLOW else DUSK, 1)
        canvas.paint(box(x - 4, 2, 8, 1) | box(x - 2, 1, 4, 1), INK)
    canvas.paint(box(0, 25, WIDTH, 11), INK)
    for x in range(0, WIDTH, 16):
        canvas.paint(box(x, 26, 15, 6), SAND)
        canvas.paint(box(x + 3 + x % 5, 28 + x % 3, 4, 1), CREAM)
        canvas.paint(box(x, 32, 15, 3), RUST)
    return canvas


def _badge(picture):
    canvas = Canvas(7, 7)
    canvas.stamp(picture, 0, 0)
    return canvas


def layers():
    """`sky` and `bridge` have a frame for dusk and one for night."""
    return {
        "sky": [
            _sky(((0, NIGHT), (24, DUSK), (42, MAUVE), (55, ROSE)), CREAM),
            _sky(((0, INK), (26, NIGHT)), YELLOW),
        ],
        "hills": [_hills()],
        "bridge": [_bridge(YELLOW), _bridge(MAUVE)],
        "badges": [_badge(picture) for picture in BADGES],
    }
