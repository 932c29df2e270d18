"""Events on their way to PET_BRIDGE_URL: a file each, so that no client overwrites another's."""

import fcntl
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ding.files import write_atomically
from ding.paths import private_folder, state_home
from petbridge.compat import variables

VERSION = 1
MAX_QUEUED = 10_000
_LOCK_RETRY = 0.01


class Queued(NamedTuple):
    file: Path
    # The host and port that it was meant for.
    to: str
    event: dict[str, Any]


class Queue:
    def __init__(self, old_file: Path | None = None) -> None:
        """Where codex-pet-bridge's queue file is named, this one is a folder beside it."""
        named = old_file or variables.text("PET_NOTIFY_QUEUE")
        self.folder = Path(f"{named}.d").expanduser() if named else state_home() / "queue"

    def add(self, event: Mapping[str, Any], to: str) -> Path:
        """Beyond PET_NOTIFY_MAX_QUEUE, the oldest make room."""
        limit = variables.number("PET_NOTIFY_MAX_QUEUE", MAX_QUEUED)
        private_folder(self.folder.absolute())
        file = self.folder / f"{time.time_ns():020}-{os.getpid()}.json"
        write_atomically(file, json.dumps({"version": VERSION, "to": to, "event": event}).encode())
        for oldest in self.files()[:-limit]:
            oldest.unlink(missing_ok=True)
        return file

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]*.json"))

    def __iter__(self) -> Iterator[Queued]:
        """Oldest first. A file that cannot be read is renamed, and holds up nothing."""
        for file in self.files():
            try:
                record = json.loads(file.read_bytes())
                queued = Queued(file, str(record["to"]), dict(record["event"]))
            except FileNotFoundError:
                continue
            except (ValueError, LookupError, TypeError):
                file.rename(file.with_suffix(".bad"))
                continue
            yield queued

    @contextmanager
    def turn(self, patience: float) -> Iterator[bool]:
        """Whether this process may send, as one alone does at a time, within `patience`."""
        deadline = time.monotonic() + patience
        descriptor = os.open(private_folder(self.folder.absolute()), os.O_RDONLY)
        try:
            # flock has no time limit of its own.
            while not (locked := _lock(descriptor)) and time.monotonic() < deadline:
                time.sleep(_LOCK_RETRY)
            yield locked
        finally:
            os.close(descriptor)


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
