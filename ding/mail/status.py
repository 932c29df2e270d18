"""What an inbox's owner has declared, in the one-word file beside the inbox."""

import contextlib
import os
from typing import Any, NamedTuple

from ding.files import write_atomically
from ding.mail.inbox import STATUSES, Inbox, file_mode_in, read_text
from ding.text import shorten

STALE_SECONDS = 15 * 60
# Smalltalk's own heartbeat interval. Its peers treat a longer silence as a dead agent.
REFRESH_SECONDS = 30


class Status(NamedTuple):
    # Empty while someone rewrites the file in place, as `echo busy > status` does.
    word: str
    written: float | None

    @property
    def holds_mail(self) -> bool:
        """`busy` and `dnd` hold notices until someone changes them, however old the file is."""
        return self.word in ("busy", "dnd")

    def shown(self, now: float) -> str:
        if self.written is not None and now - self.written > STALE_SECONDS:
            return "unknown"
        return self.word if self.word in STATUSES else "offline"


def read_status(inbox: Inbox) -> Status:
    path = inbox.folder / "status"
    with contextlib.suppress(FileNotFoundError):  # `show_gone` may delete it at any moment.
        if path.is_file():
            words = read_text(path, 256).lower().split()
            return Status(words[0] if words else "", path.stat().st_mtime)
    return Status("offline", None)


def set_status(inbox: Inbox, word: str) -> None:
    inbox.create()
    mode = file_mode_in(inbox.folder)
    write_atomically(inbox.folder / "status", f"{word}\n".encode(), mode)


def keep_fresh(inbox: Inbox) -> None:
    """Touches the status file as a heartbeat. Never rewrites it: someone may be setting it."""
    path = inbox.folder / "status"
    try:
        os.utime(path)
    except FileNotFoundError:
        with contextlib.suppress(FileExistsError), path.open("x") as file:
            file.write("available\n")


def show_gone(inbox: Inbox) -> None:
    """Deletes an `available` status, so it reads `offline`. Other words were chosen, and stay."""
    with contextlib.suppress(OSError):
        if read_status(inbox).word == "available":
            (inbox.folder / "status").unlink()


def roster_entry(inbox: Inbox, now: float) -> dict[str, Any]:
    """An agent as smalltalk lists it: `name` is for display, and `inbox` counts unread mail."""
    name = inbox.folder / "name"
    shown = name.is_file() and not name.is_symlink() and shorten(read_text(name, 256), 80)
    return {
        "identity": inbox.agent,
        "status": read_status(inbox).shown(now),
        "name": shown or None,
        "inbox": len(inbox.unread()),
    }
