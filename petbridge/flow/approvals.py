"""Open approvals: held in memory for as long as whoever asked is waiting."""

import secrets
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from petbridge.core.agents import Agent
from petbridge.core.approvals import Approval, Decided, Decision
from petbridge.core.times import iso
from petbridge.core.updates import Update
from petbridge.flow.board import Board
from petbridge.flow.intake import Intake
from petbridge.flow.signals import Signal

MAX_OPEN = 200
KEPT_DECISIONS = 10_000
_ID_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"


class Request:
    """The asker's side of one approval."""

    def __init__(self, approval: Approval, detail: str) -> None:
        self.approval = approval
        self.detail = detail
        self.decision: Decision | None = None
        self.closed = trio.Event()

    async def wait(self) -> Decision | None:
        """The first answer, or None if the approval was withdrawn."""
        await self.closed.wait()
        return self.decision


class Approvals:
    def __init__(self, db: sqlite3.Connection, board: Board, intake: Intake) -> None:
        # How many approvers of each kind are present.
        self.approvers: Counter[str] = Counter()
        self.approvers_changed = Signal()
        self._db = db
        self._board = board
        self._intake = intake
        self._open: dict[str, Request] = {}

    @contextmanager
    def approver(self, surface: str) -> Iterator[None]:
        """Someone can answer from `surface` for the length of this block."""
        self.approvers += Counter([surface])
        self.approvers_changed.fire()
        try:
            yield
        finally:
            self.approvers -= Counter([surface])
            self.approvers_changed.fire()

    @contextmanager
    def ask(self, agent: Agent, tool: str, detail: str) -> Iterator[Request]:
        """Open an approval for the length of this block."""
        request = self.open(agent, tool, detail)
        try:
            yield request
        finally:
            self.withdraw(request.approval.id)

    def open(self, agent: Agent, tool: str, detail: str) -> Request:
        """The caller must withdraw it in the end. Beyond MAX_OPEN it is born withdrawn."""
        approval = Approval(
            id="".join(secrets.choice(_ID_LETTERS) for _ in range(8)),
            time=iso(self._intake.clock()),
            agent=agent.key,
            name=agent.name,
            source=agent.source,
            tool=tool,
        )
        request = Request(approval, detail)
        if len(self._open) < MAX_OPEN:
            self._open[approval.id] = request
            self._board.publish(Update(approvals={approval.id: approval}))
        else:
            request.closed.set()
        return request

    def withdraw(self, id: str) -> None:
        """Take an approval off every surface, with no decision."""
        if request := self._open.pop(id, None):
            request.closed.set()
            self._board.publish(Update(approvals={id: None}))

    def answer(self, id: str, decision: Decision) -> bool:
        """False if no such approval is open. Raises StorageError if it cannot be recorded."""
        request = self._open.get(id)
        if request is None:
            return False
        asked = request.approval
        with self._intake.change() as change:
            row = (id, iso(change.now), asked.name, asked.source, asked.tool)
            added = self._db.execute(
                "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)",
                (*row, decision.verdict, decision.surface),
            )
            oldest_kept = (added.lastrowid or 0) - KEPT_DECISIONS
            self._db.execute("DELETE FROM decisions WHERE rowid <= ?", (oldest_kept,))
        request.decision = decision
        self.withdraw(id)
        return True

    def detail(self, id: str) -> str | None:
        """What is asked, for the operator alone."""
        return self._open[id].detail if id in self._open else None

    def decided(self, count: int) -> list[Decided]:
        """The record of decisions, newest first."""
        rows = self._db.execute("SELECT * FROM decisions ORDER BY rowid DESC LIMIT ?", (count,))
        return [Decided(*row) for row in rows]
