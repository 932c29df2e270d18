"""The running agents' records: saving each change, and publishing it to the board."""

from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from petbridge.core import causes
from petbridge.core.agents import (
    State,
)
from petbridge.core.requests import Move
from petbridge.core.updates import Update
from petbridge.core.witnesses import Evidence
from petbridge.flow.board import Board
from petbridge.flow.change import Change
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.store.database import StorageError
from petbridge.witness import turns
from petbridge.witness.arrival import Origin
from petbridge.witness.record import AgentRecord

# Beyond this many agents, the one outside a session that has been silent longest is unlisted.
MAX_AGENTS = 500
# Beyond this many changes that cannot be committed, only each agent's latest is kept.
MAX_PENDING = 5000


class _Pending(NamedTuple):
    key: str
    # None if the agent has left.
    record: AgentRecord | None
    cause: str
    status: str
    at: float


class Roster:
    """`records` is the truth, and the board follows it. While nothing can be committed, as on a
    full disk, the changes wait here in order.
    """

    def __init__(self, context: Context) -> None:
        # By key. They are the board's `session:` and `hook:` agents.
        self.records: dict[str, AgentRecord] = {}
        self.changed = Signal()
        # By session: the id of the agent that is being resumed in it.
        self.returning: dict[str, str] = {}
        self._db, self._intake = context.db, context.intake
        self._worktrees, self._turns = context.worktrees, context.turns
        self._pending: deque[_Pending] = deque()
        for key, body in self._db.execute("SELECT key, body FROM witnesses"):
            with suppress(msgspec.DecodeError):
                self.records[key] = msgspec.json.decode(body, type=AgentRecord)
        self._list_requests_again(context.board)
        # Each record as it was last committed.
        self._written = dict(self.records)

    @property
    def is_behind(self) -> bool:
        return bool(self._pending)

    def now(self) -> float:
        return self._intake.clock()

    def news_for(self, record: AgentRecord) -> str:
        return turns.news_for_a_typed_turn(self._turns, record.id)

    def running(self, id: str) -> AgentRecord | None:
        return next((r for r in self.records.values() if r.id == id and not r.case.exit), None)

    def running_here(self) -> list[AgentRecord]:
        """Leaves out the agents whose hooks come from another machine."""
        return [r for r in self.records.values() if not (r.case.exit or r.origin.machine)]

    def newcomer(self, key: str, name: str, source: str, origin: Origin, at: float) -> AgentRecord:
        """Returns a record for a new agent, without listing it."""
        record = AgentRecord(key=key, name=name, source=source, first=at, seen=0, origin=origin)
        return replace(record, id=self.returning.get(origin.session, record.id))

    def in_conversation(self, source: str, conversation: str) -> AgentRecord | None:
        """Returns the running local agent whose main conversation this is, or None."""
        own = (r for r in self.running_here() if (r.source, r.session_id) == (source, conversation))
        return next(own, None) if conversation else None

    def amend(self, key: str, **fields: Any) -> None:
        """Updates fields of an agent's record that do not affect its state."""
        if record := self.records.get(key):
            self.save(replace(record, **fields), "")

    def add_evidence(self, key: str, new_evidence: Evidence, cause: str) -> None:
        if record := self.records.get(key):
            self.save(record.after(new_evidence, self.now()), cause)

    def save(
        self, record: AgentRecord, cause: str, status: str = "", at: float | None = None
    ) -> None:
        """`cause` and `status` are for the feed, as in `Change.observe`. `at` dates the change."""
        if record.case.gone:
            return self.remove(record.key, cause, at)
        if record == self.records.get(record.key):
            return None
        if record.key not in self.records and len(self.records) >= MAX_AGENTS:
            outside = (other for other in self.records.values() if not other.origin.session)
            if oldest := min(outside, key=lambda other: other.seen, default=None):
                self.remove(oldest.key)
        self.records[record.key] = record
        return self._add(_Pending(record.key, record, cause, status, at or self.now()))

    def remove(self, key: str, cause: str = "", at: float | None = None) -> None:
        self.records.pop(key, None)
        self._add(_Pending(key, None, cause, "", at or self.now()))

    def commit(self) -> bool:
        """Commits the pending changes in order. Returns False if some could not be committed."""
        while self._pending:
            pending = self._pending.popleft()
            try:
                with self._intake.change(pending.at) as change:
                    self._write(pending, change)
            except StorageError:
                self._pending.appendleft(pending)
                return False
            if pending.record:
                self._written[pending.key] = pending.record
            else:
                self._written.pop(pending.key, None)
            self.changed.fire()
        return True

    def _add(self, pending: _Pending) -> None:
        self._pending.append(pending)
        if len(self._pending) > MAX_PENDING:
            latest = {change.key: change for change in self._pending}
            self._pending = deque(latest.values(), MAX_PENDING + 1)
        if not self.commit():
            self.changed.fire()

    def _write(self, pending: _Pending, change: Change) -> None:
        key, record, cause, status, at = pending
        ended = turns.follow(self._turns, self._written.get(key), record, at)
        if record is None:
            change.remove(key, cause)
            self._db.execute("DELETE FROM witnesses WHERE key = ?", (key,))
            return
        requests = record.listed_requests()
        agent = record.as_agent()
        if worktree := self._worktrees.containing(agent.workspace):
            agent = replace(agent, project=worktree.project, branch=worktree.branch)
        # Notified elsewhere: a limit once per account, and a checked turn after its check.
        is_told_later = (
            ended and ended.source and (ended.awaits_check or ended.cause == causes.LIMIT)
        )
        quiet = record.case.quiet or bool(is_told_later)
        is_loading = record.case.winner is None and not record.case.ready
        change.observe(agent, cause, status, quiet=quiet, is_loading=is_loading, requests=requests)
        row = (key, msgspec.json.encode(record))
        self._db.execute("INSERT OR REPLACE INTO witnesses VALUES (?, ?)", row)

    def _list_requests_again(self, board: Board) -> None:
        """Lists stored requests after a restart, with no new notification and no hook held."""
        update = Update()
        for key, stored in self.records.items():
            record = stored.with_case(replace(stored.case, held=()), stored.seen)
            self.records[key] = record = replace(record, is_being_stopped=False)
            move = Move.AGENT_WAITS if record.case.state is State.WAITING else Move.AGENT_WORKS
            update.requests |= {asked.id: asked.after(move) for asked in record.listed_requests()}
        board.publish(update)
