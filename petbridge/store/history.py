"""The queries on events, notifications, agents and their timeline."""

import heapq
import sqlite3
from itertools import islice

import msgspec

from petbridge.core.agents import Agent, State
from petbridge.core.events import Event
from petbridge.core.notifications import Cleared, Notification, Reason
from petbridge.core.updates import Item, Update

_encode = msgspec.json.Encoder().encode
_event = msgspec.json.Decoder(Event).decode
_notification = msgspec.json.Decoder(Notification).decode
_agent = msgspec.json.Decoder(Agent).decode

MAX_TIMELINE_ROWS = 20_000


class History:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._run = db.execute

    def save(self, update: Update, now: float) -> None:
        for seq, item in update.feed:
            if isinstance(item, Event):
                self._run("INSERT INTO events VALUES (?,?,?,?)", (seq, item.id, now, _encode(item)))
            elif isinstance(item, Notification):
                self._run(
                    "INSERT OR REPLACE INTO notifications VALUES (?, ?, ?, NULL, NULL)",
                    (seq, item.id, _encode(item)),
                )
            else:
                self._run(
                    "UPDATE notifications SET body = ?, cleared_seq = ?, cleared_reason = ?"
                    " WHERE id = ?",
                    (_encode(item.notification), seq, item.reason, item.notification.id),
                )
        for key, agent in update.agents.items():
            if agent is None:
                self._run("DELETE FROM agents WHERE key = ?", (key,))
            else:
                self._run("INSERT OR REPLACE INTO agents VALUES (?, ?)", (key, _encode(agent)))

    def mark_timeline(self, key: str, state: State | None, now: float) -> None:
        """Records an agent's change of state. `state` is None if the agent has left."""
        self._run("INSERT INTO timeline VALUES (?, ?, ?)", (now, key, state or ""))

    def defer(self, key: str, notification: Notification | None) -> None:
        if notification is None:
            self._run("DELETE FROM deferred WHERE agent = ?", (key,))
        else:
            self._run("INSERT OR REPLACE INTO deferred VALUES (?, ?)", (key, _encode(notification)))

    def deferred(self) -> list[Notification]:
        return [_notification(body) for (body,) in self._run("SELECT body FROM deferred")]

    def last_seq(self) -> int:
        rows = self._run(
            "SELECT max(seq) FROM events UNION ALL SELECT max(seq) FROM notifications UNION ALL"
            " SELECT max(cleared_seq) FROM notifications WHERE cleared_seq IS NOT NULL"
        )
        return max(int(seq or 0) for (seq,) in rows)

    def first_seq(self) -> int:
        """Where the history that has not been pruned begins."""
        return int(self._run("SELECT coalesce(min(seq), 0) FROM events").fetchone()[0])

    def event_count(self) -> int:
        return int(self._run("SELECT count(*) FROM events").fetchone()[0])

    def event(self, id: str) -> Event | None:
        row = self._run("SELECT body FROM events WHERE id = ?", (id,)).fetchone()
        return _event(row[0]) if row else None

    def notification(self, id: str) -> Notification | None:
        row = self._run("SELECT body FROM notifications WHERE id = ?", (id,)).fetchone()
        return _notification(row[0]) if row else None

    def cleared_reason(self, id: str) -> Reason | None:
        row = self._run("SELECT cleared_reason FROM notifications WHERE id = ?", (id,)).fetchone()
        return row[0] if row else None

    def last_events(self, count: int) -> list[Event]:
        """Oldest first."""
        rows = self._run("SELECT body FROM events ORDER BY seq DESC LIMIT ?", (count,))
        return [_event(body) for (body,) in rows][::-1]

    def last_notifications(self, count: int) -> list[Notification]:
        """Read or not, newest first."""
        rows = self._run("SELECT body FROM notifications ORDER BY seq DESC LIMIT ?", (count,))
        return [_notification(body) for (body,) in rows]

    def unread(self) -> list[Notification]:
        rows = self._run("SELECT body FROM notifications WHERE cleared_seq IS NULL ORDER BY seq")
        return [_notification(body) for (body,) in rows]

    def agents(self) -> list[Agent]:
        return [_agent(body) for (body,) in self._run("SELECT body FROM agents")]

    def feed_after(self, seq: int, count: int) -> list[tuple[int, Item]]:
        def page(table: str, column: str, more: str = "") -> list[sqlite3.Row]:
            query = f"SELECT {column}, body{more} FROM {table} WHERE {column} > ? ORDER BY {column}"
            return self._run(f"{query} LIMIT ?", (seq, count)).fetchall()

        cleared = page("notifications", "cleared_seq", ", cleared_reason")
        parts: list[list[tuple[int, Item]]] = [
            [(n, _event(body)) for n, body in page("events", "seq")],
            [(n, _notification(body)) for n, body in page("notifications", "seq")],
            [(n, Cleared(_notification(body), reason)) for n, body, reason in cleared],
        ]
        return list(islice(heapq.merge(*parts, key=lambda entry: entry[0]), count))

    def timeline(self, since: float) -> dict[str, list[tuple[float, State | None]]]:
        """Each agent's changes of state, oldest first, led by the last one before `since`."""
        changes: dict[str, list[tuple[float, State | None]]] = {}
        query = "SELECT at, agent, state FROM timeline ORDER BY rowid DESC LIMIT ?"
        for at, key, state in self._run(query, (MAX_TIMELINE_ROWS,)):
            newer = changes.setdefault(key, [])
            if not newer or newer[-1][0] >= since:
                newer.append((at, State(state) if state else None))
        return {key: newest_first[::-1] for key, newest_first in changes.items()}

    def prune(self, excess: int, before: float, most: int) -> int:
        """Deletes up to `most` events: the `excess` oldest, and any received earlier than `before`.

        The newest always stays, since sequence numbers continue from it. Returns the number
        deleted.
        """
        rows = self._run("SELECT seq, received FROM events ORDER BY seq LIMIT ?", (most + 1,))
        oldest = rows.fetchall()
        kept = (n for n, (_, received) in enumerate(oldest) if n >= excess and received >= before)
        gone = next(kept, len(oldest) - 1)
        if gone > 0:
            self._run("DELETE FROM events WHERE seq < ?", (oldest[gone][0],))
            self._run("DELETE FROM notifications WHERE cleared_seq < ?", (oldest[gone][0],))
        self._run(
            "DELETE FROM timeline WHERE rowid <= (SELECT max(rowid) FROM timeline) - ?",
            (MAX_TIMELINE_ROWS,),
        )
        return max(gone, 0)

    def prune_cleared(self, age: int) -> None:
        """Delete notifications that were cleared more than `age` sequence numbers ago."""
        self._run("DELETE FROM notifications WHERE cleared_seq < ?", (self.last_seq() - age,))
