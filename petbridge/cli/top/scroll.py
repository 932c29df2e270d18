"""Which part of a long text is on screen. No I/O."""

from dataclasses import dataclass

from petbridge.cli.cells import Line

KEYS = (" ", "pagedown", "pageup", "J", "K", "home", "end")


@dataclass
class Scroll:
    first: int = 0
    # From the last frame: how many lines fit on screen, and how many there are in all.
    room: int = 0
    total: int = 0
    end_was_shown: bool = False

    @property
    def last_start(self) -> int:
        return max(0, self.total - self.room)

    def press(self, name: str) -> None:
        """Scroll by one key. Space pages down, and at the end wraps around to the start."""
        page = max(1, self.room - 1)
        steps = {"pagedown": page, "pageup": -page, "J": 1, "K": -1}
        steps |= {"home": -self.total, "end": self.total}
        steps[" "] = -self.total if self.first >= self.last_start else page
        self.first = max(0, min(self.first + steps[name], self.last_start))

    def window(self, lines: list[Line], room: int, reveal: range | None = None) -> list[Line]:
        """Returns the visible lines, after scrolling just enough to bring `reveal` into view."""
        self.room, self.total = room, len(lines)
        if reveal:
            self.first = min(max(self.first, reveal.stop - room), reveal.start)
        self.first = min(self.first, self.last_start)
        self.end_was_shown |= room > 0 and self.first == self.last_start
        return lines[self.first : self.first + room]

    def place(self) -> str:
        """Returns the position, such as `1-20 of 45`, or nothing while everything is in view."""
        if not self.last_start:
            return ""
        return f"{self.first + 1}-{self.first + self.room} of {self.total}"
