"""One sink's entries in the database. The caller opens the transaction."""

import math
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from petbridge.sinks.entries import Importance, OutboxItem

MAX_SET_ASIDE = 1000
# `make_room` reads the whole outbox, so it frees this extra share of the limit each time.
SLACK = 0.05

# An entry that was set aside is due at infinity, which SQLite spells 9e999.
_PLACE = "sink = ? AND due = ? AND seq = ?"
_WAITING = "sink = :sink AND due < 9e999"
_SUPERSEDED = f"seq NOT IN (SELECT max(seq) FROM outbox WHERE {_WAITING} GROUP BY subject)"


class Tally(NamedTuple):
    depth: int
    delivered: int
    refused: int
    dropped: int
    last_success: str | None


class Outbox:
    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self._run = db.execute
        self._name = name

    def create(self) -> None:
        self._run("INSERT OR IGNORE INTO sinks (name) VALUES (?)", (self._name,))

    def tally(self) -> Tally:
        query = f"SELECT {', '.join(Tally._fields)} FROM sinks WHERE name = ?"
        return Tally(*self._run(query, (self._name,)).fetchone())

    def add(self, entry: OutboxItem, due: float, seq: int, *, cancellable: bool = False) -> None:
        about = entry.notification if cancellable else None
        row = (entry.key, entry.subject, int(entry.worth), about, entry.body)
        self._run("INSERT INTO outbox VALUES (?,?,?,?,?,?,?,?)", (self._name, due, seq, *row))

    def add_first(self, entries: Sequence[OutboxItem]) -> None:
        """Put `entries` ahead of all others, with sequence numbers below any in the feed."""
        query = "SELECT min(seq) FROM outbox WHERE sink = ? AND due IN (0, 9e999)"
        first = min(0, self._run(query, (self._name,)).fetchone()[0] or 0)
        for seq, entry in enumerate(entries, start=first - len(entries)):
            self.add(entry, 0, seq)

    def due(self, by: float, most: int) -> list[OutboxItem]:
        rows = self._run(
            "SELECT key, subject, worth, notification, body, due, seq FROM outbox"
            " WHERE sink = ? AND due <= ? ORDER BY due, seq LIMIT ?",
            (self._name, by, most),
        )
        return [OutboxItem(*row) for row in rows]

    def next_due(self) -> float:
        (due,) = self._run("SELECT min(due) FROM outbox WHERE sink = ?", (self._name,)).fetchone()
        return math.inf if due is None else float(due)

    def delivered(self, entries: Sequence[OutboxItem], time: str) -> None:
        for entry in entries:
            self._run(f"DELETE FROM outbox WHERE {_PLACE}", (self._name, entry.due, entry.seq))
        self._run(
            "UPDATE sinks SET delivered = delivered + ?, last_success = ? WHERE name = ?",
            (len(entries), time, self._name),
        )

    def cancel(self, notification: str) -> None:
        # Without the hint, SQLite scans all of the sink's entries.
        self._run(
            "DELETE FROM outbox INDEXED BY outbox_notification WHERE notification = ? AND sink = ?",
            (notification, self._name),
        )

    def set_aside(self, entries: Sequence[OutboxItem]) -> None:
        """Keep refused entries for `sink retry`. Beyond the limit, the oldest are dropped."""
        for entry in entries:
            place = (self._name, entry.due, entry.seq)
            self._run(f"UPDATE outbox SET due = 9e999 WHERE {_PLACE}", place)
        self._count("refused", len(entries))
        aside = "sink = :sink AND due = 9e999"
        deleted = self._run(
            f"DELETE FROM outbox WHERE {aside} AND seq <="
            f" (SELECT seq FROM outbox WHERE {aside} ORDER BY seq DESC LIMIT 1 OFFSET :kept)",
            {"sink": self._name, "kept": MAX_SET_ASIDE},
        )
        self._count("dropped", deleted.rowcount)

    def count_aside(self) -> int:
        query = "SELECT count(*) FROM outbox WHERE sink = ? AND due = 9e999"
        return int(self._run(query, (self._name,)).fetchone()[0])

    def bring_back(self) -> int:
        """Requeue the entries that were set aside. Returns how many."""
        query = "UPDATE outbox SET due = 0 WHERE sink = ? AND due = 9e999"
        return self._run(query, (self._name,)).rowcount

    def keep_latest(self) -> None:
        self._run(f"DELETE FROM outbox WHERE {_WAITING} AND {_SUPERSEDED}", {"sink": self._name})

    def make_room(self, limit: int) -> int:
        """Drop entries if there are more than `limit`. Returns how many were dropped."""
        (depth,) = self._run("SELECT depth FROM sinks WHERE name = ?", (self._name,)).fetchone()
        if depth <= limit:
            return 0
        excess = depth - limit + int(limit * SLACK)
        gone = self._drop(f"worth = {Importance.PROGRESS} AND {_SUPERSEDED}", excess)
        gone += self._drop(f"worth < {Importance.NOTIFICATION}", excess - gone)
        if depth - gone > limit:
            gone += self._drop("TRUE", excess - gone)
        self._count("dropped", gone)
        return gone

    def remember_shown(self, notification: str, handle: str) -> None:
        row = (self._name, notification, handle)
        self._run("INSERT OR REPLACE INTO shown VALUES (?, ?, ?)", row)

    def forget_shown(self, notification: str) -> str | None:
        """Forget a shown notification, and return the handle of the alert to withdraw, if any.

        A merged alert is withdrawn only once none of its notifications is unread.
        """
        row = self._run(
            "SELECT handle FROM shown WHERE sink = ? AND notification = ?",
            (self._name, notification),
        ).fetchone()
        if row is None:
            return None
        self._run(
            "DELETE FROM shown WHERE sink = ? AND notification = ?", (self._name, notification)
        )
        others = self._run("SELECT 1 FROM shown WHERE sink = ? AND handle = ?", (self._name, *row))
        return None if others.fetchone() else str(row[0])

    def _drop(self, which: str, most: int) -> int:
        return self._run(
            "DELETE FROM outbox WHERE (sink, due, seq) IN (SELECT sink, due, seq FROM outbox"
            f" WHERE {_WAITING} AND {which} ORDER BY worth, seq LIMIT :most)",
            {"sink": self._name, "most": most},
        ).rowcount

    def _count(self, column: str, more: int) -> None:
        self._run(f"UPDATE sinks SET {column} = {column} + ? WHERE name = ?", (more, self._name))


def sweep_missing(
    db: sqlite3.Connection, names: Sequence[str], now: float, kept_for: float
) -> dict[str, int]:
    """Delete the sinks that have left the config, once empty or missing for `kept_for` seconds.

    Returns the outbox depth of each missing sink that is still kept.
    """
    stranded = {}
    for name, depth, since in db.execute("SELECT name, depth, missing_since FROM sinks").fetchall():
        since = None if name in names else since or now
        db.execute("UPDATE sinks SET missing_since = ? WHERE name = ?", (since, name))
        if since is None:
            continue
        db.execute("DELETE FROM shown WHERE sink = ?", (name,))
        if depth and now - since < kept_for:
            stranded[name] = depth
        else:
            db.execute("DELETE FROM outbox WHERE sink = ?", (name,))
            db.execute("DELETE FROM sinks WHERE name = ?", (name,))
    return stranded
