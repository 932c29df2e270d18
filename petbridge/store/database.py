"""Opening, checking and migrating the database."""

import sqlite3
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TypeVar

import msgspec

from ding.errors import UserError
from petbridge.store.connection import Database
from petbridge.store.connection import StorageError as StorageError

T = TypeVar("T")

DATABASE_NAME = "petbridge.db"
_APPLICATION_ID = int.from_bytes(b"petb")
MIGRATIONS = {
    int(file.name[:3]): file
    for file in sorted(Path(__file__).with_name("migrations").glob("*.sql"))
}


def open_database(path: Path) -> Database:
    version = check_database(path)
    try:
        path.touch(mode=0o600)
        db = Database(path)
        for number, file in MIGRATIONS.items():
            if number > version:
                marks = f"PRAGMA user_version = {number}; PRAGMA application_id = {_APPLICATION_ID}"
                db.executescript(f"BEGIN; {file.read_text('utf-8')}; {marks}; COMMIT")
    except sqlite3.Error as error:
        raise UserError(f"Cannot write {path}: {error}. Check its disk and its owner.") from None
    return db


def check_database(path: Path, *, thoroughly: bool = True) -> int:
    """The format version of a sound database, 0 if there is none. Writes nothing."""
    if not path.exists():
        return 0
    version, finding = inspect_file(path, _APPLICATION_ID, thoroughly=thoroughly)
    if version > max(MIGRATIONS):
        raise UserError(
            f"{path} is from a newer petbridge (format {version}; this one reads up to "
            f"{max(MIGRATIONS)}). Upgrade petbridge. Nothing was changed."
        )
    if finding:
        raise UserError(
            f"{path} is damaged ({finding}). Restore it from a backup, or move it "
            "and its -wal file away to start afresh. Nothing was changed."
        )
    return version


def inspect_file(
    path: Path, application_id: int = 0, *, thoroughly: bool = True
) -> tuple[int, str]:
    """An SQLite file's format version, and what is wrong with it, if anything. Writes nothing."""
    # Even a reader makes a write-ahead log, unless it is told that the file cannot change.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as db:
            (finding,) = db.execute(
                "PRAGMA quick_check(1)" if thoroughly else "SELECT 'ok'"
            ).fetchone()
            (version,) = db.execute("PRAGMA user_version").fetchone()
            (owner,) = db.execute("PRAGMA application_id").fetchone()
            if owner != application_id and db.execute("SELECT 1 FROM sqlite_master").fetchone():
                finding = "it is another program's"
    # SQLite's message quotes a damaged schema, which need not be UTF-8.
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise UserError(
                f"{path} is locked by another program. Close that program. Nothing was changed."
            ) from None
        version, finding = 0, str(error)
    return version, "" if finding == "ok" else finding.splitlines()[-1]


def transaction(db: sqlite3.Connection) -> AbstractContextManager[None]:
    """All or nothing; raises StorageError. The connection is shared, so never await inside."""
    assert isinstance(db, Database)
    return db.transaction()


def get_fact(db: sqlite3.Connection, name: str, default: T) -> T:
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(row[0], type=type(default)) if row else default


def set_fact(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, msgspec.json.encode(value)))
