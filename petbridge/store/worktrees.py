"""The Worktree records. They are few, and every listing asks about them, so they stay in memory."""

from collections.abc import Iterator

import msgspec

from petbridge.core.worktrees import Phase, Worktree
from petbridge.store.connection import Database


class WorktreeTable:
    def __init__(self, db: Database) -> None:
        self._db = db
        rows = db.execute("SELECT id, record FROM worktrees ORDER BY rowid")
        self._by_id = {id: msgspec.json.decode(record, type=Worktree) for id, record in rows}

    def __iter__(self) -> Iterator[Worktree]:
        return iter(list(self._by_id.values()))

    def get(self, id: str) -> Worktree | None:
        return self._by_id.get(id)

    def present(self) -> list[Worktree]:
        return [each for each in self if each.phase is not Phase.ABSENT]

    def made_for(self, name: str) -> list[Worktree]:
        """Returns the existing worktrees that were made for an agent of this name, oldest first."""
        return [each for each in self.present() if each.owner == name and not each.is_task]

    def containing(self, folder: str) -> Worktree | None:
        named = (self._by_id.get(name) for name in folder.split("/"))
        return next((each for each in named if each and each.contains(folder)), None)

    def save(self, worktree: Worktree) -> Worktree:
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO worktrees VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
                (worktree.id, msgspec.json.encode(worktree)),
            )
        self._by_id[worktree.id] = worktree
        return worktree

    def delete(self, id: str) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM worktrees WHERE id = ?", (id,))
        self._by_id.pop(id, None)
