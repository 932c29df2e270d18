"""What waits for a hub that could not take it: a file each, so writers need no lock.

Nothing here may hold a prompt. To keep its order, a sender adds to a spool that is not empty
instead of calling the hub.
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
        """Quick however many wait. A folder that cannot be read just now is not empty."""
        try:
            with os.scandir(self.folder) as entries:
                return not any(_NAME.fullmatch(entry.name) for entry in entries)
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    def __iter__(self) -> Iterator[Item]:
        """Oldest first. Remove each once it has been taken."""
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
        """When it is full, the oldest hook gives way to a later one. No event ever does."""
        names = self._names()
        if len(names) >= self._limit:
            oldest_hook = next((name for name in names if ".hook." in name), None)
            if oldest_hook is None:
                raise UserError(
                    f"{len(names)} events already wait in {self.folder}, which is the limit. "
                    "Start the hub so that it takes them."
                )
            (self.folder / oldest_hook).unlink(missing_ok=True)
        # After the last one, even if the clock has been set back.
        place = max(time.time_ns(), int(names[-1][:20]) + 1 if names else 0)
        name = f"{place:020}-{os.getpid()}.{kind}.v{VERSION}.json"
        write_atomically(private_folder(self.folder) / name, json.dumps(body).encode())

    def _names(self) -> list[str]:
        try:
            return sorted(filter(_NAME.fullmatch, os.listdir(self.folder)))
        except FileNotFoundError:
            return []


def hub_spool(home: Path) -> Spool:
    """The one that the hub of this state folder drains."""
    return Spool(home / "spool")
