"""Which messages have been announced. Session hosts, hooks and the hub all share this one file.

A message with no row is waiting. A claim marks it as announced, and a receipt confirms that. Rows
are keyed by inbox and file name, never by time, so a message that a sync brings in late is still
announced. Every call may wait for another process's lock, so from Trio make it in a thread.
"""

import contextlib
import fcntl
import json
import os
import sqlite3
from collections.abc import Collection, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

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


class NoticeRoute(StrEnum):
    """How a notice was delivered. For a channel not listed here, the channel's name is stored."""

    KEYS = "host"  # typed by the session host. Stored ledgers have this spelling
    STOP = "stop"
    START = "start"


# A notice in a hook's reply joins a turn. Any other notice starts its own turn, as a prompt does.
HOOK_REPLIES = (NoticeRoute.STOP, NoticeRoute.START)
_STARTS_A_TURN = "way NOT IN ('stop', 'start')"


class Claim(NamedTuple):
    """The sole right to announce some messages."""

    id: int
    # SQLite reuses the id of a deleted row, so it takes both `id` and `at` to identify a claim.
    at: float
    # Messages that are being announced again, each with the id of its earlier claim.
    repeated: dict[str, int]


class Ledger:
    """The ledger's database, opened on first use. Only one thread may use it at a time.

    A database failure raises a UserError that names the file.
    """

    def __init__(self, state_folder: Path) -> None:
        self.path = state_folder / "ledger.db"
        self._db: sqlite3.Connection | None = None
        self._opened: int | None = None

    def open(self) -> None:
        self._run("PRAGMA user_version")

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """A write transaction: no other process can change the ledger until it ends."""
        self._run("BEGIN IMMEDIATE")
        try:
            yield
            self._run("COMMIT")
        finally:
            if self._db:
                self._db.rollback()

    def announced(self, inbox: Inbox) -> set[str]:
        # Joined into one row, since fetching 10,000 rows would noticeably delay a notice.
        query = "SELECT group_concat(filename, ' ') FROM messages WHERE inbox = ?"
        return set((self._run(query, inbox)[0][0] or "").split())

    def revision(self, inbox: Inbox) -> object:
        """A value that changes when a claim on `inbox` is made, confirmed or given back."""
        query = "SELECT count(*), max(id), max(at), count(receipt) FROM notices WHERE inbox = ?"
        return self._run(query, inbox)[0]

    def without_receipt(self, inbox: Inbox) -> dict[str, float]:
        """Maps each message that has no receipt to the time when it was announced."""
        return dict(self._of_notices("receipt IS NULL", inbox))

    def on_its_way(self, inbox: Inbox, now: float) -> set[str]:
        """Messages whose notice was just sent as a turn, and has not reached the prompt hook."""
        condition = f"{_STARTS_A_TURN} AND receipt IS NOT 'hook' AND at > ?"
        return {row[0] for row in self._of_notices(condition, inbox, now - RECEIPT_SECONDS)}

    def limited_until(self, inbox: Inbox, max_per_hour: int, now: float) -> float | None:
        """When `max_per_hour` next allows a notice, or None if it allows one now."""
        rows = self._run(
            "SELECT at FROM notices WHERE inbox = ? AND way != 'start' AND at > ? "
            "ORDER BY at DESC LIMIT 1 OFFSET ?",
            inbox,
            now - HOUR,
            max_per_hour - 1,
        )
        return rows[0][0] + HOUR if rows else None

    def record(self, inbox: Inbox, filenames: list[str], way: str, now: float) -> Claim:
        """Claim `filenames` for one notice. Call it inside `exclusively`."""
        listed = json.dumps(filenames)
        repeated = self._run(
            "SELECT filename, notice FROM messages "
            "WHERE inbox = ? AND filename IN (SELECT value FROM json_each(?))",
            inbox,
            listed,
        )
        self._run("INSERT INTO notices (inbox, way, at) VALUES (?, ?, ?)", inbox, way, now)
        [(number,)] = self._run("SELECT last_insert_rowid()")
        query = "REPLACE INTO messages SELECT ?, value, ? FROM json_each(?)"
        self._run(query, inbox, number, listed)
        return Claim(number, now, dict(repeated))

    def claim_at(self, inbox: Inbox, at: float) -> Claim | None:
        """The claim made at exactly `at`, or None. Not for a claim that repeated a notice."""
        rows = self._run("SELECT id FROM notices WHERE inbox = ? AND at = ?", inbox, at)
        return Claim(rows[0][0], at, {}) if rows else None

    def give_back(self, claim: Claim) -> None:
        """Undo a claim whose notice was certainly not sent. Doing so twice is harmless."""
        with self.exclusively():
            if not self._run("SELECT 1 FROM notices WHERE id = ? AND at = ?", claim.id, claim.at):
                return
            for filename, earlier in claim.repeated.items():
                self._run(
                    "UPDATE messages SET notice = ?1 WHERE notice = ?2 AND filename = ?3 "
                    "AND inbox = (SELECT inbox FROM notices WHERE id = ?1)",
                    earlier,
                    claim.id,
                    filename,
                )
            self._run("DELETE FROM messages WHERE notice = ?", claim.id)
            self._run("DELETE FROM notices WHERE id = ?", claim.id)

    def release(self, inbox: Inbox, way: NoticeRoute, since: float) -> None:
        """Undo recent claims of another process, whose notices are known not to have arrived."""
        undelivered = "FROM notices WHERE inbox = ? AND way = ? AND at > ? AND receipt IS NULL"
        with self.exclusively():
            query = f"DELETE FROM messages WHERE notice IN (SELECT id {undelivered})"
            self._run(query, inbox, way, since)
            self._run(f"DELETE {undelivered}", inbox, way, since)

    def confirm_replies(self, inbox: Inbox, way: NoticeRoute) -> None:
        """Confirms the notices in replies to the hook `way`. A later hook shows they were read."""
        self._run(
            "UPDATE notices SET receipt = 'hook' "
            "WHERE inbox = ? AND way = ? AND receipt IS NOT 'hook'",
            inbox,
            way,
        )

    def confirm_claim(self, claim: Claim) -> None:
        """Records that this claim's notice has started a turn."""
        query = "UPDATE notices SET receipt = 'turn' WHERE id = ? AND at = ? AND receipt IS NULL"
        self._run(query, claim.id, claim.at)

    def confirm_prompt(self, inbox: Inbox, now: float) -> None:
        """Confirms recent notices, as the prompt hook fired. A much later prompt is unrelated."""
        query = f"UPDATE notices SET receipt = 'hook' WHERE inbox = ? AND {_STARTS_A_TURN}"
        self._run(f"{query} AND at > ?", inbox, now - RECEIPT_SECONDS)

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
        """Reopens a deleted or replaced file, since no new process would see claims made in it."""
        if self._db and (self._db.in_transaction or self._opened == _inode(self.path)):
            return self._db
        self.close()
        if not self.path.exists():
            _create(self.path)
        self._opened = _inode(self.path)
        db = sqlite3.connect(self.path, timeout=2, isolation_level=None, check_same_thread=False)
        if db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
            db.close()
            raise UserError(f"A newer petbridge wrote the ledger {self.path}. Upgrade this one.")
        db.execute("PRAGMA synchronous = NORMAL")
        self._db = db
        return db


def _key(inbox: Inbox) -> bytes:
    """An inbox's key in the ledger: its real path, so the root's spelling does not matter."""
    return os.fsencode(os.path.realpath(inbox.folder))


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _create(path: Path) -> None:
    """Builds the ledger under a lock and a temporary name, since processes may race to do so."""
    with (private_folder(path.parent) / "ledger.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            return
        # A deleted ledger's WAL files must not be replayed into the new ledger.
        for leftover in path.parent.glob(f"{path.name}?*"):
            leftover.unlink(missing_ok=True)
        draft = path.with_name(f"{path.name}.new")
        draft.touch(mode=0o600)
        with contextlib.closing(sqlite3.connect(draft)) as db:
            db.executescript("PRAGMA synchronous = NORMAL;" + _SCHEMA)
        draft.rename(path)
