"""Opening, checking and migrating the database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from ding.errors import UserError

T = TypeVar("T")

DATABASE_NAME = "petbridge.db"
_APPLICATION_ID = int.from_bytes(b"petb")
MIGRATIONS = {
    int(file.name[:3]): file
    for file in sorted(Path(__file__).with_name("migrations").glob("*.sql"))
}


class StorageError(Exception):
    """A transaction failed and changed nothing: most often the disk is full."""


def open_database(path: Path) -> sqlite3.Connection:
    version = check_database(path)
    try:
        path.touch(mode=0o600)
        db = sqlite3.connect(path, isolation_level=None)
        db.execute("PRAGMA journal_mode = WAL")
        # A commit then survives kill -9, at no sync to disk; a power cut may take the last ones.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA foreign_keys = ON")
        for number, file in MIGRATIONS.items():
            if number > version:
                marks = f"PRAGMA user_version = {number}; PRAGMA application_id = {_APPLICATION_ID}"
                db.executescript(f"BEGIN; {file.read_text('utf-8')}; {marks}; COMMIT")
    except sqlite3.Error as error:
        raise UserError(f"Cannot write {path}: {error}. Check its disk and its owner.") from None
    return db


def check_database(path: Path) -> int:
    """The format version of a sound database, 0 if there is none. Writes nothing."""
    if not path.exists():
        return 0
    # Even a reader makes a write-ahead log, unless it is told that the file cannot change.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as db:
            (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
            (version,) = db.execute("PRAGMA user_version").fetchone()
            (owner,) = db.execute("PRAGMA application_id").fetchone()
            if owner != _APPLICATION_ID and db.execute("SELECT 1 FROM sqlite_master").fetchone():
                finding = "it is another program's"
    except sqlite3.Error as error:
        version, finding = 0, str(error)
    if version > max(MIGRATIONS):
        raise UserError(
            f"{path} is from a newer petbridge (format {version}; this one reads up to "
            f"{max(MIGRATIONS)}). Upgrade petbridge. Nothing was changed."
        )
    if finding != "ok":
        raise UserError(
            f"{path} is damaged ({finding.splitlines()[-1]}). Restore it from a backup, or move it "
            "and its -wal file away to start afresh. Nothing was changed."
        )
    return int(version)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing. The connection is shared, so never await inside."""
    db.execute("BEGIN")
    try:
        yield
        db.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise StorageError(str(error)) from error
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def get_fact(db: sqlite3.Connection, name: str, default: T) -> T:
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(row[0], type=type(default)) if row else default


def set_fact(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, msgspec.json.encode(value)))
