"""The hub's one SQLite connection: transactions, their failures, and recovery of a deleted file."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ding import files
from ding.errors import NO_ROOM
from petbridge.store.files import identity

# Transactions block the hub's event loop, so wait only briefly for another program's lock.
LOCK_TIMEOUT = 0.1
# The size of a test write: more than an ordinary transaction, so that a nearly full disk fails it.
PROBE_BYTES = 256 * 1024
# Pages copied at a time. Reads on the loop wait for at most this many.
COPY_STEP = 256

_FIXES = {
    sqlite3.SQLITE_BUSY: "Close the other program that has it open.",
    sqlite3.SQLITE_CORRUPT: "Stop the hub, and run `petbridge doctor`.",
    sqlite3.SQLITE_NOTADB: "Stop the hub, and run `petbridge doctor`.",
}


class StorageError(Exception):
    """A transaction failed and changed nothing: most often the disk is full."""

    def __init__(self, cause: str, fix: str = "Free some space on its disk.") -> None:
        super().__init__(cause)
        self.fix = fix


def is_storage_failure(error: BaseException | None) -> bool:
    """Whether `error`, or what caused it, comes from the disk or the database, not a bug."""
    if isinstance(error, OSError):
        return error.errno in NO_ROOM
    if isinstance(error, sqlite3.Error):
        return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, *_FIXES)
    return error is not None and (
        isinstance(error, StorageError) or is_storage_failure(error.__cause__)
    )


class Database(sqlite3.Connection):
    """Refuses transactions while its file is deleted, since SQLite would keep writing to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Why the last transaction failed. None once a write has succeeded.
        self.error: StorageError | None = None
        self._wal = f"{path}-wal"
        self._copy = path.with_name(f".{path.name}.copy")
        self._open()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        writes = self.total_changes
        try:
            self._require_file()
            self.execute("BEGIN")
            yield
            self.execute("COMMIT")
        except StorageError as error:
            self.error = error
            raise
        except sqlite3.DatabaseError as error:
            fix = _FIXES.get(_code(error))
            if not (fix or isinstance(error, sqlite3.OperationalError)):
                raise  # A bug, such as a broken constraint.
            self.error = StorageError(str(error), fix) if fix else StorageError(str(error))
            raise self.error from error
        finally:
            if self.in_transaction:
                self.execute("ROLLBACK")
        if self.total_changes > writes:
            self.error = None

    async def sync(self) -> None:
        """Flushes the write-ahead log, so that everything committed survives a power cut."""
        # Imported on use: `usage` and `search` open the database too, and Trio is slow to load.
        import trio

        def flush() -> None:
            # Closing a file drops the process's locks on it, and SQLite holds none on its log.
            with suppress(FileNotFoundError):
                files.sync(Path(self._wal))

        await trio.to_thread.run_sync(flush)

    def report(self) -> dict[str, object]:
        """Returns the database's part of `/health`. After a failure, it first tests a write."""
        if self.error:
            self._try_writing()
        error = self.error
        problem = error and f"The database {self.path} cannot be written: {error}. {error.fix}"
        return {"storageError": error and str(error), "problems": [problem] if problem else []}

    def in_place(self) -> bool:
        """Whether what is committed would be found by the next hub."""
        return (identity(self.path), identity(self._wal)) == self._opened

    def copy_aside(self) -> None:
        """Copy a deleted database to a new file. Run it in a thread, then `adopt_copy`."""
        self._refuse_if_replaced()
        self._copy.unlink(missing_ok=True)
        self._copy.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(self._copy)) as copy:
                self.backup(copy, pages=COPY_STEP)
        except sqlite3.Error as error:
            self._copy.unlink(missing_ok=True)
            raise StorageError(str(error)) from error

    def adopt_copy(self) -> None:
        """Switches to the copy. Renames it before closing, so that a failure loses nothing."""
        self._refuse_if_replaced()
        self._remove_wal()
        os.replace(self._copy, self.path)
        self.close()
        self._open()
        self.error = None

    def _open(self) -> None:
        # Every service holds this object, so initialise it again instead of replacing it. Doing so
        # clears its attributes, so they are saved and restored.
        attributes = vars(self).copy()
        try:
            super().__init__(
                self.path, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        finally:
            vars(self).update(attributes)
        self.execute("PRAGMA journal_mode = WAL")
        # Commits survive kill -9 without an fsync each, but a power cut may lose the last ones.
        self.execute("PRAGMA synchronous = NORMAL")
        # On macOS, what a checkpoint moves out of the log must be as safe as `sync` had made it.
        self.execute("PRAGMA checkpoint_fullfsync = ON")
        self.execute("PRAGMA foreign_keys = ON")
        self.execute("SELECT 1 FROM sqlite_master").fetchall()  # The first read makes the log.
        self._opened = identity(self.path), identity(self._wal)

    def _require_file(self) -> None:
        if not self.in_place():
            self._refuse_if_replaced()
            raise StorageError("it was deleted", "The hub is putting it back.")

    def _refuse_if_replaced(self) -> None:
        """Raises if another file has this path. It may be a restored backup, so it is kept."""
        if identity(self.path) in (None, self._opened[0]):
            return
        if identity(self._wal) == self._opened[1]:
            self._remove_wal()  # SQLite would replay it into that file.
        raise StorageError("another file has taken its place", "Restart the hub to use that one.")

    def _remove_wal(self) -> None:
        for suffix in ("-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def _try_writing(self) -> None:
        with suppress(StorageError):
            with self.transaction():
                self.execute("REPLACE INTO facts VALUES ('probe', randomblob(?))", (PROBE_BYTES,))
            with self.transaction():
                self.execute("DELETE FROM facts WHERE name = 'probe'")


def _code(error: sqlite3.Error) -> int:
    """SQLite's primary result code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
