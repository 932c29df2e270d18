"""The tasks' tables. Writes belong inside the caller's transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from msgspec import UNSET
from msgspec.json import decode, encode
from msgspec.structs import astuple

from ding.text import shorten
from petbridge.connectors.workers.types import ModelChoice
from petbridge.store.database import get_fact, set_fact
from petbridge.tasks.errors import Refused
from petbridge.tasks.records import Attempt, Baseline, FolderClaim, PendingMail, Task, TaskEvent
from petbridge.tasks.states import Slot, TaskStatus

KEPT_TASKS = 500


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def has(self, id: str) -> bool:
        return bool(self._value("SELECT 1 FROM tasks WHERE id = ?", id))

    def find(self, id: str) -> Task | None:
        record = self._value("SELECT record FROM tasks WHERE id = ?", id)
        return decode(record, type=Task) if record else None

    def task(self, id: str) -> Task:
        if task := self.find(id):
            return task
        raise _not_found(id)

    def slot(self, id: str) -> Slot:
        query = "SELECT id, folder, worker FROM tasks WHERE id = ?"
        return Slot(*self._db.execute(query, (id,)).fetchone())

    def newest(self, count: int) -> list[Task]:
        rows = self._db.execute("SELECT record FROM tasks ORDER BY rowid DESC LIMIT ?", (count,))
        return [decode(record, type=Task) for (record,) in rows]

    def add(self, task: Task) -> None:
        """Insert a task, and delete the oldest ended tasks beyond KEPT_TASKS.

        A task whose worktree still exists is kept.
        """
        self._db.execute(
            """DELETE FROM tasks WHERE id IN (
                SELECT task FROM task_attempts WHERE task NOT IN (SELECT task FROM task_claims)
                AND task NOT IN (
                    SELECT json_extract(CAST(record AS TEXT), '$.owner') FROM worktrees
                    WHERE json_extract(CAST(record AS TEXT), '$.phase') != 'absent')
                GROUP BY task HAVING count(finished) = count(*)
                ORDER BY max(rowid) DESC LIMIT -1 OFFSET ?)""",
            (KEPT_TASKS,),
        )
        row = (task.id, task.folder, task.worker, encode(task))
        self._db.execute("INSERT INTO tasks VALUES (?, ?, ?, ?, NULL)", row)

    def delete(self, id: str) -> None:
        self._db.execute("DELETE FROM tasks WHERE id = ?", (id,))

    def baseline(self, id: str) -> Baseline | None:
        record = self._value("SELECT baseline FROM tasks WHERE id = ?", id)
        return decode(record, type=Baseline) if record else None

    def set_baseline(self, id: str, baseline: Baseline | None) -> None:
        record = baseline and encode(baseline)
        self._db.execute("UPDATE tasks SET baseline = ? WHERE id = ?", (record, id))

    def attempts(self, id: str) -> list[Attempt]:
        return self._attempts("task = ? ORDER BY number", id)

    def latest(self, id: str) -> Attempt:
        if found := self._attempts("task = ? ORDER BY number DESC LIMIT 1", id):
            return found[0]
        raise _not_found(id)

    def numbered(self, id: str, number: int) -> Attempt:
        return self._attempts("task = ? AND number = ?", id, number)[0]

    def by_operation(self, id: str, operation: str) -> Attempt | None:
        return next(iter(self._attempts("task = ? AND operation = ?", id, operation)), None)

    def with_status(self, status: TaskStatus) -> list[Attempt]:
        return self._attempts("status = ? ORDER BY rowid", status)

    def without_turn(self) -> list[Attempt]:
        return self._attempts("task || ':' || number NOT IN (SELECT id FROM turns) ORDER BY rowid")

    def count(self, status: TaskStatus, worker: str | None = None) -> int:
        query = """SELECT count(*) FROM task_attempts JOIN tasks ON task = id
            WHERE status = ? AND worker = coalesce(?, worker)"""
        return int(self._value(query, status, worker))

    def count_subtasks(self, parent: str) -> int:
        return int(self._value("SELECT count(*) FROM task_attempts WHERE parent = ?", parent))

    def ran_beside(self, attempt: Attempt) -> list[Attempt]:
        others = self._attempts(
            "task != ? AND (status = 'running' OR finished >= ?)", attempt.task, attempt.started_at
        )
        return [other for other in others if other.started_at]

    def save(self, attempt: Attempt) -> None:
        self._db.execute(
            """INSERT INTO task_attempts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (task, number)
            DO UPDATE SET status = excluded.status, finished = excluded.finished,
                record = excluded.record""",
            (
                *(attempt.task, attempt.number, attempt.status, attempt.finished_at),
                *(attempt.feedback.operation_id or None, attempt.caller.task or None),
                encode(attempt),
            ),
        )

    def add_event(self, attempt: Attempt, at: str, type: str, summary: str, details: Any) -> None:
        seq = self.last_seq(attempt.task) + 1
        row = (attempt.task, seq, attempt.number, at, type, summary, details and encode(details))
        self._db.execute("INSERT INTO task_events VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def last_seq(self, id: str) -> int:
        return int(self._value("SELECT max(seq) FROM task_events WHERE task = ?", id) or 0)

    def events(self, id: str, after: int, limit: int) -> list[TaskEvent]:
        return list(self._events("task = ? AND seq > ? ORDER BY seq LIMIT ?", id, after, limit))

    def last_event(self, attempt: Attempt, one: str, other: str) -> TaskEvent | None:
        where = "task = ? AND attempt = ? AND type IN (?, ?) ORDER BY seq DESC LIMIT 1"
        return next(self._events(where, attempt.task, attempt.number, one, other), None)

    def output(self, attempt: Attempt, most: int | None = None) -> str:
        """Returns what the worker said, or only its first `most` characters."""
        where = "task = ? AND attempt = ? AND type = 'model_output' ORDER BY seq"
        query, said = f"SELECT summary FROM task_events WHERE {where}", ""
        with closing(self._db.execute(query, (attempt.task, attempt.number))) as rows:
            for (text,) in rows:
                said += text
                if most and len(said) >= most:
                    break
        return said[:most]

    def claims(self) -> dict[str, FolderClaim]:
        return {row[0]: FolderClaim(*row) for row in self._db.execute("SELECT * FROM task_claims")}

    def claim(self, claim: FolderClaim) -> None:
        self._db.execute("INSERT OR REPLACE INTO task_claims VALUES (?, ?, ?)", astuple(claim))

    def release(self, id: str) -> None:
        self._db.execute("DELETE FROM task_claims WHERE task = ?", (id,))

    def pending_mail(self) -> list[PendingMail]:
        return [
            PendingMail(*row) for row in self._db.execute("SELECT * FROM task_mail ORDER BY rowid")
        ]

    def add_mail(self, mail: PendingMail) -> None:
        self._db.execute("INSERT INTO task_mail VALUES (?, ?, ?, ?, ?, ?)", astuple(mail))

    def drop_mail(self, mail: PendingMail) -> None:
        self._db.execute("DELETE FROM task_mail WHERE filename = ?", (mail.filename,))

    def default_choice(self, worker: str) -> ModelChoice:
        return get_fact(self._db, f"default_model:{worker}", ModelChoice())

    def set_default_choice(self, worker: str, choice: ModelChoice) -> None:
        set_fact(self._db, f"default_model:{worker}", choice)

    def _value(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row and row[0]

    def _attempts(self, where: str, *values: object) -> list[Attempt]:
        rows = self._db.execute(f"SELECT record FROM task_attempts WHERE {where}", values)
        return [decode(record, type=Attempt) for (record,) in rows]

    def _events(self, where: str, *values: object) -> Iterator[TaskEvent]:
        query = f"SELECT seq, attempt, at, type, summary, details FROM task_events WHERE {where}"
        for seq, attempt, at, type, summary, details in self._db.execute(query, values).fetchall():
            yield TaskEvent(seq, attempt, at, type, summary, decode(details) if details else UNSET)


def _not_found(id: str) -> Refused:
    return Refused("task_not_found", f"There is no task {shorten(id, 70)!r}.")
