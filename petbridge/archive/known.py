"""What petbridge knows of the machine's conversations: whose each is, and in which project.

It reads the hub's database, and so needs no hub to run.
"""

import functools
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from ding.errors import UserError
from petbridge.agents import strangers
from petbridge.agents.run import Run
from petbridge.connectors.archives import About, Archive, Saved
from petbridge.connectors.checkouts import main_checkout
from petbridge.core.turns import Turn
from petbridge.core.worktrees import Worktree
from petbridge.store.database import DATABASE_NAME, MIGRATIONS, check_database


class Found(NamedTuple):
    source: str
    archive: Archive
    saved: Saved


class Known:
    def __init__(self, home: Path) -> None:
        self._file = home / DATABASE_NAME
        version = check_database(self._file, thoroughly=False)
        if 0 < version < max(MIGRATIONS):
            raise UserError(
                "The state folder is an older release's. Restart the hub to upgrade it."
            )
        self._has_tables = bool(version)
        runs = [
            msgspec.json.decode(body, type=Run)
            for (body,) in self._ask("SELECT body FROM runs ORDER BY first, rowid")
        ]
        self.runs = {(run.source, run.conversation): run for run in runs}
        self._first = {(run.source, run.conversation): run.first for run in reversed(runs)}
        self.latest = {run.name: run for run in runs}
        records = self._ask("SELECT record FROM worktrees")
        self._worktrees = [msgspec.json.decode(record, type=Worktree) for (record,) in records]
        self.project_of = functools.cache(self._project_of)

    def conversations(self) -> list[Found]:
        """Returns the conversations in every vendor's folder that is known, newest first."""
        found: dict[tuple[str, str], Found] = {}
        for connector, _, archive in strangers.archives(self.runs.values()):
            found |= {(s.path, s.part): Found(connector.name, archive, s) for s in archive.saved()}
        return sorted(found.values(), key=lambda each: -each.saved.changed)

    def existed_by(self, found: Found, about: About) -> float:
        """The earliest time at which the conversation is known to have existed.

        Its rows cannot tell, since a fork copies their times from its parent.
        """
        changed = found.saved.changed
        return min(changed, self._first.get((found.source, about.conversation), changed))

    def turns(self, since: float, agent: str = "") -> Iterator[Turn]:
        """The turns that have begun, of one agent or else of all."""
        # The + makes SQLite use the index by agent, and not the one by time.
        where = "agent = ?2 AND +began >= ?1" if agent else "began >= ?1 AND agent != ?2"
        for (body,) in self._ask(
            f"SELECT body FROM turns WHERE {where} AND number > 0", since, agent
        ):
            yield msgspec.json.decode(body, type=Turn)

    def _project_of(self, folder: str) -> str:
        """A worktree counts towards its project, even after it was removed."""
        own = (
            each.project or each.workspace
            for each in self._worktrees
            if each.contains(folder or "/")
        )
        return next(own, "") or str((folder and main_checkout(folder)) or folder)

    def _ask(self, query: str, *values: object) -> Iterator[tuple[bytes]]:
        if self._has_tables:
            with closing(sqlite3.connect(f"{self._file.as_uri()}?mode=ro", uri=True)) as db:
                yield from db.execute(query, values)
