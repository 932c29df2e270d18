"""Lists every conversation that a vendor has saved, seen by petbridge or not. Blocking I/O."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

import msgspec

from petbridge.connectors.history import MAX_TITLE_SCAN, Spent
from petbridge.connectors.payload import MAX_PATH, Payload, at, parse, text
from petbridge.connectors.records import MAX_LINE, read_head

_HEAD_ROWS = 50
_decode = msgspec.json.Decoder(Payload).decode


class Saved(NamedTuple):
    # The conversation's file. Where one file holds many conversations, `part` says which.
    path: str
    part: str
    changed: float
    size: int


class About(NamedTuple):
    conversation: str
    folder: str
    # The transcript is a subagent's, so its tokens count towards `conversation`, the parent.
    is_subagent: bool = False


class Archive(ABC):
    @abstractmethod
    def saved(self) -> Iterator[Saved]: ...

    @abstractmethod
    def about(self, saved: Saved) -> About: ...

    @abstractmethod
    def spending(self, saved: Saved, skipped: Counter[str]) -> Iterable[Spent]:
        """Yields each model response's token use, perhaps more than once.

        `skipped` counts damaged lines, by file.
        """


@dataclass(frozen=True)
class LineFiles(Archive):
    """An archive with one file of JSON lines for each conversation."""

    root: Path
    patterns: tuple[str, ...]
    # Identifies the conversation from a file's path and its first rows, parsed only as needed.
    describe: Callable[[Path, Iterator[Payload]], About]
    # Only a line that contains one of these byte strings is parsed and passed to `count`.
    marks: tuple[bytes, ...] = ()
    count: Callable[[Iterable[Payload]], Iterable[Spent | None]] = lambda rows: ()

    def saved(self) -> Iterator[Saved]:
        for file in (file for pattern in self.patterns for file in self.root.glob(pattern)):
            with suppress(OSError):
                if (about := file.stat()).st_size and os.path.isfile(file):
                    yield Saved(str(file), "", about.st_mtime, about.st_size)

    def about(self, saved: Saved) -> About:
        head = islice(read_head(saved.path, MAX_TITLE_SCAN), _HEAD_ROWS)
        return self.describe(Path(saved.path), head)

    def spending(self, saved: Saved, skipped: Counter[str]) -> Iterable[Spent]:
        return filter(None, self.count(self._rows(saved.path, skipped))) if self.marks else ()

    def _rows(self, path: str, skipped: Counter[str]) -> Iterator[Payload]:
        # Imported on use, so that the hub does not load it. `contains` is ten times as fast as
        # `in`.
        from stringzilla import contains

        with suppress(OSError), open(path, "rb", buffering=1 << 20) as file:
            while line := file.readline(MAX_LINE):
                if any(map(contains, repeat(line), self.marks)):
                    yield (row := _parse_quickly(line))
                    skipped[path] += not row
                elif not line.endswith((b"}\n", b"}\r\n", b"}")) and len(line) < MAX_LINE:
                    skipped[path] += bool(line.strip())


def is_called(project: str, wanted: str) -> bool:
    """Whether `wanted` is the project's folder or its name. "" is any project."""
    return wanted.casefold() in ("", project.casefold(), os.path.basename(project).casefold())


def first(rows: Iterable[Payload], *keys: str) -> str:
    return next(filter(None, (text(at(row, *keys), MAX_PATH) for row in rows)), "")


def _parse_quickly(line: bytes) -> Payload:
    try:
        return _decode(line)
    except (ValueError, RecursionError):
        return parse(line)
