"""The name of an agent outside a session, which is also the name of its inbox."""

import itertools
import os
import sqlite3
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from ding.errors import UserError
from ding.mail.inbox import Inbox, is_name, name_from
from ding.mail.status import STALE_SECONDS, read_status
from petbridge.core.keys import project_of
from petbridge.store.database import StorageError, transaction

MAX_LENGTH = 40
# How long a conversation that is not resumed keeps its claim to a name.
KEEP_SECONDS = 90 * 86400


class Names:
    def __init__(self, db: sqlite3.Connection, root: Path, clock: Callable[[], float]) -> None:
        self._db, self._root, self._clock = db, root, clock

    def choose(self, source: str, conversation: str, workspace: str, taken: Collection[str]) -> str:
        """Returns the conversation's previous name if it is free, else one based on its folder."""
        stem = name_from(project_of(workspace)[:MAX_LENGTH]) or name_from(source)
        query = "SELECT name FROM names WHERE conversation = ?"
        earlier = [name for (name,) in self._db.execute(query, (conversation,))]
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        return next(
            name
            for name in itertools.chain(earlier, [stem], numbered)
            if is_name(name) and name not in taken and self._is_free(name, conversation)
        )

    def agent_of(self, name: str, conversation: str) -> str:
        """Returns the id of the agent that had the conversation under this name, or ""."""
        query = "SELECT agent FROM names WHERE conversation = ? AND name = ?"
        return next((id for (id,) in self._db.execute(query, (conversation, name))), "")

    def remember(self, name: str, conversation: str, agent: str) -> None:
        """Note that the conversation is the latest to hold the name."""
        now = self._clock()
        with suppress(StorageError), transaction(self._db):
            self._db.execute("DELETE FROM names WHERE at < ?", (now - KEEP_SECONDS,))
            self._db.execute(
                "REPLACE INTO names VALUES (?, ?, ?, ?)", (conversation, name, now, agent)
            )

    def forward_mail(self, old: str, new: str) -> None:
        """Moves a renamed agent's unread mail, so that whoever took its name is not told of it."""
        if is_name(old):
            with suppress(OSError, UserError):
                inbox = Inbox(self._root, old)
                inbox.move_unread(Inbox(self._root, new), inbox.unread())

    def _is_free(self, name: str, conversation: str) -> bool:
        query = "SELECT conversation FROM names WHERE name = ? ORDER BY rowid DESC LIMIT 1"
        holder = self._db.execute(query, (name,)).fetchone()
        if holder == (conversation,):
            return True
        inbox = Inbox(self._root, name)
        if self._has_prompts(name) or _has_mail(inbox):
            return False
        # A fresh status for a name that this hub never gave means that another agent uses the
        # inbox, perhaps on another machine.
        with suppress(OSError):
            written = read_status(inbox).written
            return bool(holder) or not written or self._clock() - written > STALE_SECONDS
        return True

    def _has_prompts(self, name: str) -> bool:
        query = (
            "SELECT 1 FROM turns INDEXED BY open_turns WHERE is_open AND origin = 'prompt' "
            "AND stage IN ('queued', 'sent') AND agent IN (SELECT agent FROM runs WHERE name = ?)"
        )
        return bool(self._db.execute(query, (name,)).fetchone())


def _has_mail(inbox: Inbox) -> bool:
    """Stops at the first message, so a large inbox costs no more than a small one."""
    with suppress(OSError), os.scandir(inbox.unread_folder) as files:
        return any(file.name.endswith(".md") for file in files)
    return False
