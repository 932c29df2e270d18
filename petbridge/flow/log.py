"""The JSONL log: a line per event, for people and scripts. The database is the record."""

import logging
import os
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import msgspec

from ding.errors import UserError
from petbridge.core.events import Event
from petbridge.core.updates import Update

MAX_LOG_BYTES = 10 * 1024 * 1024
OLD_LOGS = 3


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
                # It was deleted. With no stream, `emit` opens a new file.
                with suppress(OSError):
                    self.stream.close()
                self.stream = None
            self.emit(logging.makeLogRecord({"msg": lines}))

    def handleError(self, record: logging.LogRecord) -> None:
        self.lost += str(record.msg).count("\n") + 1
