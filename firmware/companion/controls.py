"""REJECT and APPROVE: the only things that turn a touch into an answer."""

# Verdict: x, y, width and height on the canvas.
BUTTONS = {"deny": (2, 89, 72, 29), "allow": (78, 89, 80, 29)}
# Longer than it takes to stop a finger that was on its way to the request before.
ARM_MS = 700
# An answer that the hub has not acted on by now was lost, and can be given again.
AGAIN_MS = 2000


def _button_at(point):
    for verdict, (x, y, width, height) in BUTTONS.items():
        if x <= point[0] < x + width and y <= point[1] < y + height:
            return verdict
    return None


class Controls:
    """An answer is one touch that starts, stays and ends on one armed button, for one request."""

    def __init__(self):
        self.request = None
        self.armed = False
        self.pressed = None
        self._arm_at = None
        self._touching = False

    def offer(self, request):
        if request != self.request:
            self.request, self.armed, self.pressed, self._arm_at = request, False, None, None

    def drawn(self, now):
        """Time counts from when the request reached the glass."""
        if self.request:
            if self._arm_at is None:
                self._arm_at = now + ARM_MS
            self.armed = now >= self._arm_at

    def touch(self, point, now):
        """Takes the finger's place, or None. Returns a verdict when it lifts from a button."""
        began, self._touching = not self._touching, point is not None
        if point is None:
            verdict, self.pressed = self.pressed, None
            if verdict:
                self.armed, self._arm_at = False, now + AGAIN_MS
            return verdict
        if began and self.armed:
            self.pressed = _button_at(point)
        elif self.pressed != _button_at(point):
            self.pressed = None
        return None
