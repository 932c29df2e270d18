"""The Turn records in the database."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from petbridge.core.turns import Origin, Stage, Turn
from petbridge.flow.signals import Signal
from petbridge.store.connection import Database

KEEP_SECONDS = 400 * 86400
# Per agent, so that a program which floods the hub with turns cannot fill the disk.
KEEP_TURNS = 20_000
LONGEST_TURN = 86400

_COLUMNS = "agent, number, stage, origin, began, checkout, is_open, body"
_SAVE = f"""
    INSERT INTO turns (id, {_COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
    ON CONFLICT (id) DO UPDATE SET ({_COLUMNS}) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
"""
_decode = msgspec.json.Decoder(Turn).decode


class TurnTable:
    """Each write joins the open transaction, or else starts its own. Writes raise StorageError."""

    def __init__(self, db: Database) -> None:
        self.changed = Signal()
        self._touched: set[str] = set()
        self._db = db

    def take_touched(self) -> set[str]:
        """Returns the ids of the agents whose turns have changed since the last call."""
        touched, self._touched = self._touched, set()
        return touched

    def get(self, id: str) -> Turn | None:
        return self._one("id = ?", id)

    def numbered(self, agent: str, number: int) -> Turn | None:
        return self._one("agent = ? AND number = ?", agent, number) if number else None

    def latest(self, agent: str) -> Turn | None:
        """Returns the agent's last turn that began, or None."""
        return self._one("agent = ? AND number > 0 ORDER BY number DESC LIMIT 1", agent)

    def last_unseen(self, agent: str) -> Turn | None:
        """Returns the agent's last prompt that was taken, and ended with no sign that it began."""
        where = "agent = ? AND number = 0 AND origin = ? AND stage NOT IN (?, ?, ?, ?)"
        others = (Stage.QUEUED, Stage.SENT, Stage.TAKEN, Stage.WITHDRAWN)
        return self._one(f"{where} ORDER BY place DESC LIMIT 1", agent, Origin.PROMPT, *others)

    def last_work(self, agent: str) -> Turn | None:
        """Returns the latest turn. A mail notice counts only if the agent has had no other."""
        order = "ORDER BY origin = ?, number DESC LIMIT 1"
        return self._one(f"agent = ? AND number > 0 {order}", agent, Origin.NOTICE)

    def last_result(self, agent: str) -> Turn | None:
        """Returns the last turn that failed or succeeded, not counting a successful mail notice."""
        return self._one(
            "agent = ? AND number > 0 AND (stage = 'error' OR stage = 'done' AND origin != ?) "
            "ORDER BY number DESC LIMIT 1",
            *(agent, Origin.NOTICE),
        )

    def begun(self, agent: str, after_number: int = 0) -> list[Turn]:
        """Returns the agent's turns numbered above `after_number`, oldest first."""
        return self._all("agent = ? AND number > ? ORDER BY number", agent, after_number)

    def since(self, time: float, most: int = -1) -> list[Turn]:
        """Returns the newest `most` turns of all agents that began since `time`, oldest first."""
        return self._all("began >= ? AND number > 0 ORDER BY began DESC LIMIT ?", time, most)[::-1]

    def with_checkpoints(self) -> list[Turn]:
        return self._all("checkout != ''")

    def in_checkout(self, top: str, time: float) -> list[Turn]:
        """Returns the turns with checkpoints of `top` that may have run at or after `time`."""
        return self._all("checkout = ? AND checkout != '' AND began >= ?", top, time - LONGEST_TURN)

    def failed_since(self, time: float) -> list[Turn]:
        return self._all("stage = 'error' AND began >= ?", time, index="failed_turns")

    def typed_since(self, agent: str, time: float) -> list[Turn]:
        where = "began >= ? AND +agent = ? AND origin = ? ORDER BY began"
        return self._all(where, time, agent, Origin.TYPED)

    def open(self, agent: str = "", *stages: Stage, host: str = "") -> list[Turn]:
        """Returns the open turns of one agent, or of all if `agent` is empty, in delivery order.

        Those are this machine's agents, unless `host` names a linked one.
        """
        where = "is_open" + " AND agent = ?" * bool(agent)
        if stages:
            where += f" AND stage IN ({', '.join('?' * len(stages))})"
        found = self._all(where, *filter(None, [agent]), *stages, index="open_turns")
        return sorted(
            (turn for turn in found if turn.host == host), key=lambda turn: not turn.is_urgent
        )

    def save(self, *turns: Turn) -> None:
        with self._writing():
            for turn in turns:
                self._touched.add(turn.agent)
                began, checkout = turn.began or turn.at, turn.checkout if turn.before else ""
                row = (turn.id, turn.agent, turn.number, turn.stage, turn.origin, began, checkout)
                self._db.execute(_SAVE, (*row, turn.is_open, msgspec.json.encode(turn)))
                if turn.number > KEEP_TURNS:
                    query = "DELETE FROM turns WHERE agent = ? AND number BETWEEN 1 AND ?"
                    self._db.execute(query, (turn.agent, turn.number - KEEP_TURNS))

    def amend(self, turn: Turn, **fields: Any) -> Turn | None:
        """Updates the stored turn, even if a receipt has changed its id. None if it is gone."""
        now = self.get(turn.id) or self.numbered(turn.agent, turn.number)
        if now and now.began == turn.began:
            self.save(now := replace(now, **fields))
            return now
        return None

    def delete(self, turn: Turn, *, in_its_place: Turn | None = None) -> None:
        with self._writing():
            self._touched.add(turn.agent)
            self._db.execute("DELETE FROM turns WHERE id = ?", (turn.id,))
            self.save(*filter(None, [in_its_place]))
            earlier = self.numbered(turn.agent, turn.number - 1)
            if earlier and earlier.sequel == turn.id:
                self.save(replace(earlier, sequel=in_its_place.id if in_its_place else ""))

    def forget(self, agent: str) -> None:
        with self._writing():
            self._db.execute("DELETE FROM turns WHERE agent = ?", (agent,))

    def forget_old(self, now: float) -> None:
        with self._writing():
            self._db.execute("DELETE FROM turns WHERE began < ?", (now - KEEP_SECONDS,))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self._db.in_transaction:
            yield
        else:
            with self._db.transaction():
                yield
        self.changed.fire()

    def _one(self, where: str, *values: object) -> Turn | None:
        row = self._db.execute(f"SELECT body FROM turns WHERE {where}", values).fetchone()
        return _decode(row[0]) if row else None

    def _all(self, where: str, *values: object, index: str = "") -> list[Turn]:
        source = f"turns INDEXED BY {index}" if index else "turns"
        order = " ORDER BY place" if index else ""
        rows = self._db.execute(f"SELECT body FROM {source} WHERE {where}{order}", values)
        return [_decode(body) for (body,) in rows]
