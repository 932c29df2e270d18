"""What the making of a worktree has printed so far, for the person who waits for it."""

import codecs
import re
from collections import deque

import trio

from ding.text import shorten
from petbridge.flow.signals import Signal

_KEPT_LINES = 200
_LINE_CHARS = 300
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Progress:
    def __init__(self) -> None:
        self.changed = Signal()
        # Set by a person who no longer wants the worktree.
        self.cancelled = trio.Event()
        self.is_over = False
        # How many lines there have been in all. Only the latest are kept.
        self.count = 0
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unended = ""

    def say(self, line: str) -> None:
        if text := shorten(_COLOURS.sub("", line), _LINE_CHARS):
            self._lines.append(text)
            self.count += 1
            self.changed.fire()

    def write(self, output: bytes) -> None:
        """Add a chunk of a program's output. An empty chunk flushes its last, unfinished line."""
        text = self._unended + self._decoder.decode(output, final=not output)
        *lines, rest = re.split("[\r\n]", text if output else f"{text}\n")
        self._unended = rest[: _LINE_CHARS * 4]
        for line in lines[-_KEPT_LINES:]:
            self.say(line)

    def since(self, count: int) -> list[str]:
        return list(self._lines)[-(self.count - count) :] if count < self.count else []

    def end(self) -> None:
        self.is_over = True
        self.changed.fire()
