"""Lays out one picture on the canvas."""

from collections import namedtuple

from .colours import BLUE, BROWN, CREAM, DUSK, GREEN, INK, MAUVE, NIGHT, RED, SAND, TEAL, YELLOW
from .controls import BUTTONS
from .screen import HEIGHT, WIDTH

# All that a frame depends on. `note` is the caption when there is no `view`.
Picture = namedtuple("Picture", "scene frame view note armed pressed fault")

_CAPTION_TOP = 88
_METERS = ("ctx", "5h", "7d")
# Verdict: label, face, edge, letters.
_BUTTON_LOOKS = {"deny": ("REJECT", RED, BROWN, CREAM), "allow": ("APPROVE", GREEN, TEAL, INK)}


def paint(screen, picture):
    animation, frame, scroll = picture.frame
    view = picture.view
    asking = view and view["ask"]
    _scenery(screen, picture.scene.night, scroll)
    screen.sprite(animation, frame, 0 if asking else 48, 14)
    screen.box(0, _CAPTION_TOP, WIDTH, HEIGHT - _CAPTION_TOP, INK)
    if asking:
        _request(screen, view)
        _buttons(screen, picture.armed, picture.pressed)
    else:
        screen.text(picture.scene.headline, 5, 92, picture.scene.colour, "large")
        caption = _who(view) if view else picture.note
        metered = view and max(view["usage"]) >= 0
        screen.text(_fit(screen, caption, 95 if metered else 150), 5, 109, SAND)
        if metered:
            _usage(screen, view["usage"])
    if picture.fault:
        screen.box(0, 0, WIDTH, 12, RED)
        screen.text(_fit(screen, picture.fault, 154), 3, 2, CREAM)
    elif view:
        _counts(screen, view["rest"])


def _who(view):
    return " / ".join([part for part in (view["source"], view["name"]) if part]) or "No agents yet"


def _fit(screen, text, width):
    if screen.measure(text) <= width:
        return text
    return screen.wrap(text, width - screen.measure("...") - 1)[0] + "..."


def _scenery(screen, night, scroll):
    screen.box(0, 0, WIDTH, _CAPTION_TOP, NIGHT)
    screen.sprite("sky", int(night), 0, 0)
    for name, frame, speed, y in (("hills", 0, 1, 50), ("bridge", int(night), 4, 52)):
        x = -(scroll * speed % WIDTH)
        screen.sprite(name, frame, x, y)
        screen.sprite(name, frame, x + WIDTH, y)


def _counts(screen, rest):
    x = 4
    for state, count in enumerate(rest):
        if count:
            screen.sprite("badges", state, x, 3)
            x = screen.text(str(count), x + 9, 3, CREAM) + 5


def _usage(screen, usage):
    """How much of each allowance is used."""
    y = 91
    for meter, used in enumerate(usage):
        if used >= 0:
            colour = RED if used >= 90 else YELLOW if used >= 75 else BLUE
            figure = f"{used}%"
            screen.text(_METERS[meter], 104, y, MAUVE)
            screen.box(120, y + 2, 16, 4, DUSK)
            screen.box(120, y + 2, used * 16 // 100, 4, colour)
            screen.text(figure, 158 - screen.measure(figure), y, colour)
            y += 9


def _request(screen, view):
    x, width = 70, 84
    screen.card(x - 5, 13, width + 10, 64, INK)
    screen.card(x - 4, 14, width + 8, 62, CREAM)
    for step in range(4):
        screen.box(x - 6 - step, 33 + step, 1, 9 - 2 * step, INK)
        screen.box(x - 5 - step, 34 + step, 1, 7 - 2 * step, CREAM)
    screen.text(_fit(screen, view["source"], width - 22) + " asks", x, 18, DUSK)
    tool = view["tool"]
    if screen.measure(tool, "large") <= width:
        screen.text(tool, x, 36, INK, "large")
    else:
        # Three lines hold 32 of the widest letters, so a tool's name is never cut here.
        lines = screen.wrap(tool, width)
        for number, line in enumerate(lines):
            screen.text(line, x, 45 - 5 * len(lines) + 10 * number, INK)
    screen.text(_fit(screen, view["name"], width), x, 64, BROWN)
    if view["queued"]:
        more = f"+{view['queued']} more"
        screen.text(more, WIDTH - 3 - screen.measure(more), 3, YELLOW)


def _buttons(screen, armed, pressed):
    for verdict, (x, y, width, height) in BUTTONS.items():
        label, face, edge, letters = _BUTTON_LOOKS[verdict]
        if not armed:
            face, edge, letters = DUSK, NIGHT, MAUVE
        sunk = 2 if verdict == pressed else 0
        screen.card(x, y + 3, width, height - 3, edge)
        screen.card(x, y + sunk, width, height - 3, face)
        left = x + (width - screen.measure(label, "large")) // 2
        screen.text(label, left, y + 6 + sunk, letters, "large")
