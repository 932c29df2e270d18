"""Reading the JSON files that agents write, which may be huge, damaged or half written."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import BinaryIO

from petbridge.connectors.payload import Payload, parse

# The most bytes to read at once. If more has been appended, only the end is read.
MAX_READ = 4 * 2**20
# A longer line, such as one that holds a large image, is passed over.
MAX_LINE = 16 * 2**20
_BLOCK = 2**16
_skipped: ContextVar[Counter[str] | None] = ContextVar("skipped", default=None)


@contextmanager
def reading_whole(skipped: Counter[str]) -> Iterator[None]:
    """Within this block, `read_backwards` has no limit and counts damaged lines. For search."""
    token = _skipped.set(skipped)
    try:
        yield
    finally:
        _skipped.reset(token)


def size_of(path: str) -> int:
    """The file's size, or 0 unless it is a regular file: opening a pipe would block forever."""
    try:
        return os.path.getsize(path) if os.path.isfile(path) else 0
    except OSError:
        return 0


def read_from(path: str, offset: int) -> tuple[Iterator[Payload], int]:
    """Returns the complete records after `offset`, and the offset for the next read.

    A file that has shrunk is read from its start. One that cannot be read has nothing new.
    """
    size = size_of(path)
    if size in (0, offset):
        return iter(()), offset
    start = max(offset if offset < size else 0, size - MAX_READ)
    try:
        with open(path, "rb") as file:
            file.seek(start)
            *lines, unfinished = file.read(size - start).split(b"\n")
    except OSError:
        return iter(()), offset
    return filter(None, map(parse, lines)), size - len(unfinished)


def read_whole(path: str) -> Payload:
    """Reads a small JSON file. Returns {} if it is missing, too large or half written."""
    if not 0 < size_of(path) <= MAX_READ:
        return {}
    try:
        with open(path, "rb") as file:
            return parse(file.read(MAX_READ))
    except OSError:
        return {}


def read_backwards(
    path: str, limit: int, containing: bytes = b"", *, end: int | None = None
) -> Iterator[Payload]:
    """The records in the last `limit` bytes, newest first. Reads only as far as it is iterated.

    Only lines with `containing` in them are parsed. Those that are no JSON object are left out.
    With `end`, the file is read as if it ended at that offset.
    """
    skipped = _skipped.get()
    for line in _lines_backwards(path, limit if skipped is None else sys.maxsize, end):
        if containing in line:
            if record := parse(line):
                yield record
            elif skipped is not None:
                skipped[path] += bool(line.strip())


def read_head(path: str, limit: int) -> Iterator[Payload]:
    """The records in the first `limit` bytes, oldest first."""
    with suppress(OSError), _open_regular(path) as file:
        while limit > 0 and (line := file.readline(limit)):
            limit -= len(line)
            if record := parse(line):
                yield record


def _lines_backwards(path: str, limit: int, last: int | None) -> Iterator[bytes]:
    with suppress(OSError), _open_regular(path) as file:
        size = file.seek(0, os.SEEK_END)
        end = size if last is None else min(size, last)
        floor = max(0, end - limit)
        # The line that is being put together, last piece first, and its length so far.
        pieces: list[bytes] = []
        length = 0
        while end > floor:
            start = max(floor, end - _BLOCK)
            parts = os.pread(file.fileno(), end - start, start).split(b"\n")
            end = start
            while parts:
                piece = parts.pop()
                length += len(piece)
                if length <= MAX_LINE:
                    pieces.append(piece)
                if parts or start == 0:
                    if length <= MAX_LINE:
                        yield b"".join(reversed(pieces))
                    pieces, length = [], 0


def _open_regular(path: str) -> BinaryIO:
    if not size_of(path):
        raise FileNotFoundError(path)
    return open(path, "rb")
