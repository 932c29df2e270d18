"""The form in which the person answers a request's questions. No I/O."""

from collections import defaultdict

from ding.errors import UserError
from petbridge.cli.listing import Json
from petbridge.cli.top.actions import SendAnswer
from petbridge.cli.top.editor import Editor
from petbridge.cli.top.keys import Key

DIGITS = tuple("123456789")
_STEPS = {"up": -1, "shift+tab": -1, "k": -1, "down": 1, "tab": 1, "j": 1}


class Form:
    """Each question has a row for each option, then a row for free text if it accepts any."""

    def __init__(self, request: Json) -> None:
        self.request = request
        self.place = 0
        # Whether the next frame scrolls to the cursor.
        self.has_moved = False
        # All keyed by the question's index. A question has no cursor until the person moves it.
        self._cursors: dict[int, int] = {}
        self._ticked: defaultdict[int, set[int]] = defaultdict(set)
        self._editors: defaultdict[int, Editor] = defaultdict(Editor)
        self._taken: dict[int, tuple[str, ...]] = {}

    @property
    def question(self) -> Json:
        return dict(self.request["questions"][self.place])

    @property
    def cursor(self) -> int | None:
        return self._cursors.get(self.place, None if self.question["options"] else 0)

    @property
    def ticked(self) -> set[int]:
        return self._ticked[self.place]

    @property
    def editor(self) -> Editor:
        return self._editors[self.place]

    @property
    def is_typing(self) -> bool:
        return self.cursor == len(self.question["options"])

    @property
    def is_last(self) -> bool:
        return self.place == len(self.request["questions"]) - 1

    def press(self, key: Key) -> None:
        """Handle any key but Enter, which `take` handles."""
        rows = max(1, len(self.question["options"]) + self.question["freeText"])
        goes_back = key.name == "left" and not (self.is_typing and self.editor.before)
        if goes_back:
            self.place = max(0, self.place - 1)
        elif key.name in _STEPS and not (self.is_typing and key.text):
            step = _STEPS[key.name]
            self._point(0 if self.cursor is None else (self.cursor + step) % rows)
        elif self.is_typing:
            self.editor.press(key)
        elif key.name in DIGITS and int(key.name) <= rows:
            self._point(int(key.name) - 1)
            self._toggle()
        elif key.name == " ":
            self._toggle()

    def take(self) -> SendAnswer | None:
        """Accept this answer and go to the next question. After the last, returns all answers."""
        options, own = self.question["options"], self.editor.text.strip()
        rows = sorted(self.ticked) if self.question["multiple"] else []
        if not rows and self.cursor is not None and not self.is_typing:
            rows = [] if own and self.question["multiple"] else [self.cursor]
        chosen = [options[row] for row in rows]
        if own and (self.is_typing or self.question["multiple"]):
            chosen.append(own)
        if not chosen:
            raise UserError(
                "Type an answer first." if self.is_typing else "Choose an answer first."
            )
        self._taken[self.place] = tuple(chosen)
        if self.is_last:
            return SendAnswer(
                self.request["id"], tuple(self._taken[n] for n in sorted(self._taken))
            )
        self.place += 1
        return None

    def _point(self, row: int) -> None:
        self._cursors[self.place], self.has_moved = row, True

    def _toggle(self) -> None:
        if self.question["multiple"] and self.cursor is not None and not self.is_typing:
            self._ticked[self.place] ^= {self.cursor}
