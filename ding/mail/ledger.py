"""Which messages have been announced. Hosts, hooks and supervisors all share this one file.

A message with no row is held. Claiming it makes it typed, and a receipt makes it confirmed.
Rows go by inbox and file name, never by time, so a message that is synced in late still counts.
"""

import contextlib
import fcntl
import json
import os
import sqlite3
from collections.abc import Collection, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.paths import private_folder

VERSION = 1
RECEIPT_SECONDS = 30
HOUR = 3600
# How long a message that has left the inbox is remembered, in case a sync brings it back.
KEEP_SECONDS = 30 * 24 * HOUR

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA user_version = {VERSION};
CREATE TABLE notices (
    id INTEGER PRIMARY KEY, inbox BLOB NOT NULL, way TEXT NOT NULL, at REAL NOT NULL, receipt TEXT
);
CREATE INDEX notices_by_time ON notices (inbox, at);
CREATE TABLE messages (
    inbox BLOB NOT NULL, filename TEXT NOT NULL, notice INTEGER NOT NULL,
    PRIMARY KEY (inbox, filename)
) WITHOUT ROWID;
CREATE INDEX messages_by_notice ON messages (notice);
"""


class Way(StrEnum):
    """Who announced."""

    HOST = "host"
    STOP = "stop"
    START = "start"


class Receipt(StrEnum):
    HOOK = "hook"
    TURN = "turn"


class Ledger:
    """Opened on first use. Any failure of the file is a UserError that names it."""

    def __init__(self, state_folder: Path) -> None:
        self.path = state_folder / "ledger.db"
        self._db: sqlite3.Connection | None = None
        self._opened: int | None = None

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """What is read inside stays true until what is written inside is committed."""
        self._run("BEGIN IMMEDIATE")
        try:
            yield
            self._run("COMMIT")
        finally:
            if self._db:
                self._db.rollback()

    def announced(self, inbox: Inbox) -> set[str]:
        # One row, since fetching 10,000 would take a tenth of the time that a notice may.
        query = "SELECT group_concat(filename, ' ') FROM messages WHERE inbox = ?"
        return set((self._run(query, inbox)[0][0] or "").split())

    def without_receipt(self, inbox: Inbox) -> dict[str, float]:
        """When each message that has no receipt was announced."""
        return dict(self._of_notices("receipt IS NULL", inbox))

    def on_its_way(self, inbox: Inbox, now: float) -> set[str]:
        """What has just been typed, and has not reached the prompt hook yet."""
        condition = "way = 'host' AND receipt IS NOT 'hook' AND at > ?"
        return {row[0] for row in self._of_notices(condition, inbox, now - RECEIPT_SECONDS)}

    def limited_until(self, inbox: Inbox, max_per_hour: int, now: float) -> float | None:
        """When the next notice may wake the agent, if that is not now."""
        rows = self._run(
            "SELECT at FROM notices WHERE inbox = ? AND way != 'start' AND at > ? "
            "ORDER BY at DESC LIMIT 1 OFFSET ?",
            inbox,
            now - HOUR,
            max_per_hour - 1,
        )
        return rows[0][0] + HOUR if rows else None

    def record(self, inbox: Inbox, filenames: list[str], way: Way, now: float) -> None:
        """Claim `filenames` for one notice. Call it inside `exclusively`."""
        self._run("INSERT INTO notices (inbox, way, at) VALUES (?, ?, ?)", inbox, way, now)
        self._run(
            "REPLACE INTO messages SELECT ?, value, last_insert_rowid() FROM json_each(?)",
            inbox,
            json.dumps(filenames),
        )

    def release(self, inbox: Inbox, way: Way, since: float) -> None:
        """Take back claims whose notice is known not to have been delivered."""
        undelivered = "FROM notices WHERE inbox = ? AND way = ? AND at > ? AND receipt IS NULL"
        with self.exclusively():
            query = f"DELETE FROM messages WHERE notice IN (SELECT id {undelivered})"
            self._run(query, inbox, way, since)
            self._run(f"DELETE {undelivered}", inbox, way, since)

    def confirm(self, inbox: Inbox, way: Way, receipt: Receipt, since: float = 0) -> None:
        self._run(
            "UPDATE notices SET receipt = ? "
            "WHERE inbox = ? AND way = ? AND at > ? AND receipt IS NOT 'hook'",
            receipt,
            inbox,
            way,
            since,
        )

    def confirm_read(self, inbox: Inbox, filename: str) -> None:
        """The agent has opened a message, so the notice that named it got through."""
        self._run(
            "UPDATE notices SET receipt = 'turn' WHERE receipt IS NULL "
            "AND id = (SELECT notice FROM messages WHERE inbox = ? AND filename = ?)",
            inbox,
            filename,
        )

    def prune(self, inbox: Inbox, unread: Collection[str], now: float) -> None:
        """Forget old messages, unless they are unread: those would be announced again."""
        before = now - KEEP_SECONDS
        for filename in dict(self._of_notices("at < ?", inbox, before)).keys() - unread:
            self._run("DELETE FROM messages WHERE inbox = ? AND filename = ?", inbox, filename)
        self._run(
            "DELETE FROM notices WHERE inbox = ? AND at < ? "
            "AND NOT EXISTS (SELECT 1 FROM messages WHERE notice = notices.id)",
            inbox,
            before,
        )

    def _of_notices(self, condition: str, *values: object) -> list[tuple[str, float]]:
        query = "SELECT filename, at FROM notices CROSS JOIN messages ON notice = notices.id"
        return self._run(f"{query} WHERE notices.inbox = ? AND {condition}", *values)

    def _run(self, query: str, *values: object) -> list[Any]:
        values = tuple(_key(value) if isinstance(value, Inbox) else value for value in values)
        try:
            return self._connection().execute(query, values).fetchall()
        except sqlite3.OperationalError as error:
            raise UserError(f"The ledger {self.path} cannot be used: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The ledger {self.path} is damaged ({error}). Delete it: no mail is lost, "
                "and what is unread is announced once more."
            ) from error

    def _connection(self) -> sqlite3.Connection:
        """Follows the name: a host that kept to a deleted file would share no claim with others."""
        if self._db and (self._db.in_transaction or self._opened == _inode(self.path)):
            return self._db
        self.close()
        if not self.path.exists():
            _create(self.path)
        self._opened = _inode(self.path)
        db = sqlite3.connect(self.path, timeout=2, isolation_level=None)
        if db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
            db.close()
            raise UserError(f"A newer petbridge wrote the ledger {self.path}. Upgrade this one.")
        db.execute("PRAGMA synchronous = NORMAL")
        self._db = db
        return db


def _key(inbox: Inbox) -> bytes:
    """The same however the root is spelled."""
    return os.fsencode(os.path.realpath(inbox.folder))


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _create(path: Path) -> None:
    """Built aside and under a lock, since several processes may be the first at once."""
    with (private_folder(path.parent) / "ledger.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            return
        # What a deleted ledger left behind must not be replayed into the new one.
        for leftover in path.parent.glob(f"{path.name}?*"):
            leftover.unlink(missing_ok=True)
        draft = path.with_name(f"{path.name}.new")
        draft.touch(mode=0o600)
        with contextlib.closing(sqlite3.connect(draft)) as db:
            db.executescript("PRAGMA synchronous = NORMAL;" + _SCHEMA)
        draft.rename(path)
