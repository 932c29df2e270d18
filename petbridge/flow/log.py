"""The JSONL log: a line per event, for people and scripts. The database is the record."""

import logging
import os
import shutil
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import msgspec
import trio

from ding.errors import UserError
from petbridge.core.events import Event
from petbridge.core.updates import Update

MAX_LOG_BYTES = 10 * 1024 * 1024
OLD_LOGS = 3
_CHECK_SECONDS = 3600


async def rotate_output(file: Path) -> None:
    """Bound `hub.log`. It is the hub's standard output, so it is copied and emptied, not moved."""

    def rotate() -> None:
        with suppress(OSError):
            if file.stat().st_size > MAX_LOG_BYTES:
                shutil.copy(file, f"{file}.1")
                os.truncate(file, 0)

    while True:
        await trio.to_thread.run_sync(rotate)
        await trio.sleep(_CHECK_SECONDS)


class EventLog(RotatingFileHandler):
    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            super().__init__(path, maxBytes=MAX_LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8")
        except OSError as error:
            raise UserError(
                f"Cannot write the log {path}: {error.strerror}. Set [bridge] log to another file."
            ) from None
        self.lost = 0

    def write(self, update: Update) -> None:
        if events := [item for _, item in update.feed if isinstance(item, Event)]:
            lines = b"\n".join(map(msgspec.json.encode, events)).decode()
            if self.stream and not os.path.exists(self.baseFilename):
                # The log file was deleted. With no stream, `emit` opens a new one.
                with suppress(OSError):
                    self.stream.close()
                self.stream = None
            self.emit(logging.makeLogRecord({"msg": lines}))

    def handleError(self, record: logging.LogRecord) -> None:
        self.lost += str(record.msg).count("\n") + 1
