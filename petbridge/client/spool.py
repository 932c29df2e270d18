"""Events and hooks queued for a hub that could not take them, one per file so no lock is needed.

No item may contain a prompt. To keep items in order, a sender that finds the spool not empty
adds to it instead of calling the hub.
"""

import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder

VERSION = 1
MAX_ITEMS = 5000

# An `event` is a body for `POST /events`. A `hook` is a `witness.arrival.Arrival`.
Kind = Literal["event", "hook"]

_NAME = re.compile(rf"\d{{20}}-\d+\.(event|hook)\.v{VERSION}\.json")


class Item(NamedTuple):
    path: Path
    kind: str
    # None if the file is damaged.
    body: Any

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


class Spool:
    def __init__(self, folder: Path, limit: int = MAX_ITEMS) -> None:
        self.folder = folder
        self._limit = limit

    def __len__(self) -> int:
        return len(self._names())

    def is_empty(self) -> bool:
        """Fast for a spool of any size. A folder that exists but cannot be read is not empty."""
        try:
            with os.scandir(self.folder) as entries:
                return not any(_NAME.fullmatch(entry.name) for entry in entries)
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    def __iter__(self) -> Iterator[Item]:
        """Yield the items, oldest first. The caller removes each once it has been handled."""
        for name in self._names():
            path = self.folder / name
            try:
                body = json.loads(path.read_bytes())
            except FileNotFoundError:
                continue
            except (ValueError, RecursionError):
                body = None
            yield Item(path, name.split(".")[1], body)

    def add(self, kind: Kind, body: object) -> None:
        """Add an item. A full spool drops its oldest hook, or raises if it holds only events."""
        names = self._names()
        if len(names) >= self._limit:
            oldest_hook = next((name for name in names if ".hook." in name), None)
            if oldest_hook is None:
                raise UserError(
                    f"{len(names)} events already wait in {self.folder}, which is the limit. "
                    "Start the hub so that it takes them."
                )
            (self.folder / oldest_hook).unlink(missing_ok=True)
        # Sort after the newest item, even if the clock has been set back.
        place = max(time.time_ns(), int(names[-1][:20]) + 1 if names else 0)
        name = f"{place:020}-{os.getpid()}.{kind}.v{VERSION}.json"
        write_atomically(private_folder(self.folder) / name, json.dumps(body).encode())

    def _names(self) -> list[str]:
        try:
            return sorted(filter(_NAME.fullmatch, os.listdir(self.folder)))
        except FileNotFoundError:
            return []


def hub_spool(home: Path) -> Spool:
    """Returns the spool that the hub of this state folder drains."""
    return Spool(home / "spool")
