"""`usage.db`: the tokens of each response, once. It holds no content.

A file is read again only when it has changed, and its responses stay when the vendor deletes it.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import astuple

from ding.errors import UserError
from ding.paths import private_folder
from petbridge.archive.known import Found, Known
from petbridge.connectors.archives import About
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
    CREATE TABLE IF NOT EXISTS rates (key TEXT PRIMARY KEY, rates TEXT);
    -- In KiB. Responses' ids come in no order, so inserting them touches pages all over the file.
    PRAGMA cache_size = -32000;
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

    def update(self, known: Known, advance: Callable[[int, int], None]) -> None:
        """Read the files that have changed, calling `advance(bytes read, total bytes)`.

        What was read before an interrupt is kept.
        """
        versions = dict(self.db.execute("SELECT place, version FROM files"))
        changed = [
            (each, each.archive.about(each.saved))
            for each in known.conversations()
            if versions.get(_place(each)) != _version(each)
        ]
        # Oldest first, so that a parent has its responses before its fork repeats them.
        changed.sort(key=lambda pair: known.existed_by(*pair))
        done, total = 0, sum(each.saved.size for each, _ in changed)
        try:
            for each, about in changed:
                self._read(each, about)
                advance(done := done + each.saved.size, total)
        finally:
            self.db.commit()

    def sums(self, since: float) -> Iterator[Sum]:
        for *about, given, output, read, written in self.db.execute(_SUMS, (since,)):
            yield Sum(*about, Tokens(given, output, read, written))  # type: ignore[call-arg]

    def skipped(self) -> int:
        return int(self.db.execute("SELECT total(skipped) FROM files").fetchone()[0])

    def has(self, source: str, response: str) -> bool:
        query = "SELECT 1 FROM responses WHERE id = ?"
        return bool(self.db.execute(query, (f"{source}:{response}",)).fetchone())

    def _read(self, found: Found, about: About) -> None:
        (source, archive, saved), skipped = found, Counter[str]()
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
