"""`usage.db`: the tokens of each response, once. It holds no content.

A file is read again only when it has changed, and its responses stay when the vendor deletes it.
"""

import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import astuple

from ding.errors import UserError
from ding.paths import private_folder
from petbridge.archive.known import Found
from petbridge.core.turns import Tokens

FILE_NAME = "usage.db"
# A request with more input tokens than one of these may cost more for every token.
TIERS = (128_000, 200_000, 272_000)
_VERSION = 1
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS files (
        id INTEGER PRIMARY KEY, place TEXT UNIQUE, version TEXT, skipped INTEGER,
        source TEXT, conversation TEXT, folder TEXT
    );
    CREATE TABLE IF NOT EXISTS responses (
        id TEXT PRIMARY KEY, file INTEGER, at REAL, model TEXT,
        input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, for_an_hour INTEGER
    ) WITHOUT ROWID;
    PRAGMA user_version = {_VERSION};
"""
# A response stays with the file that had it first, since a fork repeats its parent's responses. A
# response that is written in pieces has its full output count only in the last piece.
_ADD = """
    INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET output = excluded.output WHERE excluded.output > output
"""
_TIER = " + ".join(f"(input + cache_read + cache_write > {tier})" for tier in TIERS)
_SUMS = f"""
    SELECT source, conversation, folder, date(at, 'unixepoch', 'localtime') AS day, model,
        {_TIER} AS tier, sum(for_an_hour), max(at),
        sum(input), sum(output), sum(cache_read), sum(cache_write)
    FROM responses JOIN files ON files.id = file WHERE at >= ? GROUP BY file, day, model, tier
"""


class Sum(NamedTuple):
    source: str
    conversation: str
    folder: str
    day: str
    model: str
    # How many of TIERS each request in this sum exceeded.
    tier: int
    # How many of the cache-write tokens are cached for an hour.
    for_an_hour: int
    last: float
    tokens: Tokens


class UsageLedger:
    def __init__(self, home: Path) -> None:
        (file := private_folder(home) / FILE_NAME).touch(mode=0o600)
        self.db = sqlite3.connect(file, timeout=600)
        if self.db.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
            raise UserError(f"{file} is from a newer petbridge. Upgrade petbridge.")
        self.db.executescript(_TABLES)

    def update(self, found: Sequence[Found], advance: Callable[[int, int], None]) -> None:
        """Read the files that have changed, calling `advance(bytes read, total bytes)`.

        What was read before an interrupt is kept.
        """
        versions = dict(self.db.execute("SELECT place, version FROM files"))
        changed = [each for each in found if versions.get(_place(each)) != _version(each)]
        done, total = 0, sum(each.saved.size for each in changed)
        try:
            for each in sorted(changed, key=lambda each: each.saved.changed):
                self._read(each)
                advance(done := done + each.saved.size, total)
        finally:
            self.db.commit()

    def sums(self, since: float) -> Iterator[Sum]:
        for *about, given, output, read, written in self.db.execute(_SUMS, (since,)):
            yield Sum(*about, Tokens(given, output, read, written))  # type: ignore[call-arg]

    def skipped(self) -> int:
        return int(self.db.execute("SELECT total(skipped) FROM files").fetchone()[0])

    def read_until(self, found: Sequence[Found]) -> dict[tuple[str, str], float]:
        """Maps each vendor and conversation to the time up to which its usage is known.

        That is infinity if its file exists, or else the file's modification time when last read.
        """
        present, until = set(map(_place, found)), dict[tuple[str, str], float]()
        query = "SELECT place, version, source, conversation FROM files WHERE version != ''"
        for place, version, source, conversation in self.db.execute(query):
            time = math.inf if place in present else float(version.split()[0])
            until[source, conversation] = max(time, until.get((source, conversation), 0))
        return until

    def _read(self, found: Found) -> None:
        source, archive, saved = found
        about, skipped = archive.about(saved), Counter[str]()
        [(file,)] = self.db.execute(
            "INSERT INTO files VALUES (NULL, ?1, '', 0, ?2, ?3, ?4) "
            "ON CONFLICT DO UPDATE SET conversation = ?3, folder = ?4 RETURNING id",
            (_place(found), source, about.conversation, about.folder),
        )
        rows = (
            (
                f"{source}:{s.response}",
                file,
                s.at or saved.changed,
                s.model,
                *astuple(s.tokens),
                s.for_an_hour,
            )
            for s in archive.spending(saved, skipped)
        )
        self.db.executemany(_ADD, rows)
        query = "UPDATE files SET version = ?, skipped = ? WHERE id = ?"
        self.db.execute(query, (_version(found), skipped.total(), file))


def _place(found: Found) -> str:
    return ascii((found.saved.path, found.saved.part))


def _version(found: Found) -> str:
    return f"{found.saved.changed} {found.saved.size}"
