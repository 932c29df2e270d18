"""Which processes inside tmux are attached to a session, so that `jump` finds their panes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from ding.files import write_atomically
from ding.paths import private_folder
from petbridge.witness.processes import Process

ATTACHED = "attached"


@contextmanager
def noted_as_attached(home: Path, session: str) -> Iterator[None]:
    """Record, for the duration of the block, that this process is attached to `session`.

    A failure to write the record is ignored, since only `jump` needs it.
    """
    note = home / ATTACHED / f"{session}@{os.getpid()}"
    with suppress(OSError):
        if os.environ.get("TMUX"):
            private_folder(note.parent)
            write_atomically(note, msgspec.json.encode(Process.of(os.getpid())))
    try:
        yield
    finally:
        with suppress(OSError):
            note.unlink()


def attached_to(home: Path, session: str) -> Iterator[int]:
    for note in (home / ATTACHED).glob(f"{session}@*"):
        with suppress(OSError, msgspec.DecodeError):
            client = msgspec.json.decode(note.read_bytes(), type=Process)
            if client.is_running():
                yield client.pid
            else:
                note.unlink()
