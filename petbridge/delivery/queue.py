"""The deliveries that must survive the hub: every prompt, and a notice while it is being sent.

A prompt's text is in a file of its own, and never in the database, whose log and free pages would
keep it after it was deleted.
"""

import sqlite3
from enum import StrEnum
from pathlib import Path

import msgspec
import trio
from msgspec import Struct

from ding.files import write_atomically
from ding.paths import private_folder
from petbridge.flow.signals import Signal
from petbridge.store.database import StorageError, transaction
from petbridge.witness.roster import Record

# How long a prompt is remembered, and how long one that never arrived keeps its text.
KEEP_SECONDS = 30 * 86400


class Stage(StrEnum):
    WAITING = "waiting"
    # It was handed to a channel, and no receipt has come.
    SENT = "sent"
    DELIVERED = "delivered"
    WITHDRAWN = "withdrawn"


OPEN = (Stage.WAITING, Stage.SENT)


class Entry(Struct, frozen=True, kw_only=True, rename="camel"):
    """A delivery, less its text."""

    id: str
    is_prompt: bool
    # When it was accepted.
    at: float
    stage: Stage = Stage.WAITING
    # Whom it is for: the name, when that agent was first heard of, and its conversation.
    name: str
    run: float
    conversation: str
    # The latest try: its id, and the channel that it went by.
    attempt: str = ""
    channel: str = ""
    # The vendor's id of the turn that it became, if that is known.
    turn: str = ""

    @classmethod
    def new(cls, to: Record, id: str, at: float, *, is_prompt: bool) -> "Entry":
        return cls(
            id=id,
            is_prompt=is_prompt,
            at=at,
            name=to.name,
            run=to.first,
            conversation=to.session_id,
        )

    def is_for(self, record: Record) -> bool:
        """A name can pass to another agent, which must not get what was meant for this one."""
        return self.run == record.first or "" != self.conversation == record.session_id


class Queue:
    def __init__(self, db: sqlite3.Connection, home: Path, now: float) -> None:
        self.changed = Signal()
        self._db = db
        self._folder = home / "prompts"
        with transaction(db):
            db.execute("DELETE FROM deliveries WHERE at < ?", (now - KEEP_SECONDS,))
        rows = db.execute("SELECT body FROM deliveries WHERE is_open ORDER BY number")
        # By id, oldest first.
        self.open = {entry.id: entry for entry in (_decode(body) for (body,) in rows)}
        # A kill can come between a file and its row.
        for file in self._folder.glob("*"):
            if file.name not in self.open:
                file.unlink()

    def find(self, id: str) -> Entry | None:
        row = self._db.execute("SELECT body FROM deliveries WHERE id = ?", (id,)).fetchone()
        return _decode(row[0]) if row else None

    def open_for(self, name: str) -> list[Entry]:
        return [entry for entry in self.open.values() if entry.name == name]

    async def add_prompt(self, entry: Entry, text: str) -> None:
        """Returns once it is on disk. Raises StorageError."""
        file = self._folder / entry.id
        try:
            private_folder(self._folder)
            await trio.to_thread.run_sync(write_atomically, file, text.encode())
            self.save(entry)
        except (OSError, StorageError) as error:
            file.unlink(missing_ok=True)
            raise StorageError(str(error)) from error

    async def text(self, id: str) -> str:
        """Raises OSError once the prompt is delivered or withdrawn."""
        return (await trio.Path(self._folder / id).read_bytes()).decode()

    def save(self, entry: Entry) -> None:
        """A prompt that is no longer open loses its text. Raises StorageError."""
        is_open = entry.stage in OPEN
        with transaction(self._db):
            if is_open or entry.is_prompt:
                self._db.execute(
                    "INSERT INTO deliveries (id, at, is_open, body) VALUES (?1, ?2, ?3, ?4) "
                    "ON CONFLICT (id) DO UPDATE SET is_open = ?3, body = ?4",
                    (entry.id, entry.at, is_open, msgspec.json.encode(entry)),
                )
            else:
                self._db.execute("DELETE FROM deliveries WHERE id = ?", (entry.id,))
        if is_open:
            self.open[entry.id] = entry
        else:
            self.open.pop(entry.id, None)
            (self._folder / entry.id).unlink(missing_ok=True)
        self.changed.fire()


def _decode(body: bytes) -> Entry:
    return msgspec.json.decode(body, type=Entry)
