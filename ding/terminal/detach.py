"""The detach key: one press detaches, two send it to the program. No I/O; the time is passed in."""

import math

from ding.terminal.input import Input

SECOND_PRESS_SECONDS = 0.35


class DetachKey:
    def __init__(self) -> None:
        self.due = math.inf  # when to detach, unless the key comes again

    def sift(self, pieces: list[tuple[Input, bytes]], now: float) -> bytes:
        """Returns the input to pass to the program. The detach key sets or clears `due`."""
        passed = []
        for kind, piece in pieces:
            if kind is Input.REPLY or self.due <= now:
                continue
            if self.due == math.inf:
                if kind is Input.DETACH:
                    self.due = now + SECOND_PRESS_SECONDS
                else:
                    passed.append(piece)
            elif kind is Input.DETACH:
                self.due = math.inf
                passed.append(piece)
            elif kind is not Input.REPORT:  # another key, not a key release: detach at once
                self.due = now
        return b"".join(passed)
